"""What `doctor` says of a real OpenCode."""

from contextlib import closing

from interrupt_bridge.agents.opencode import launch
from tests.agents.opencode.server import PASSWORD, OpenCode
from tests.support.ports import free_port


async def failures(url, **options):
    findings = await launch.check(launch.Options(**options), [url])
    return [f"{each.text} {each.remedy}" for each in findings if not each.ok]


async def test_each_failure_comes_with_its_remedy(opencode, monkeypatch):
    (closed,) = await failures(f"http://127.0.0.1:{free_port()}")
    assert "Start `opencode serve`" in closed
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", "wrong")
    (refused,) = await failures(opencode.url)
    assert "refuses the password" in refused
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", PASSWORD)
    (plugin,) = await failures(opencode.url)
    assert ("may see skill" in plugin, "install-opencode-plugin" in plugin) == (True, True)
    assert await failures(opencode.url, subagent_policy=False) == []


async def test_a_server_with_no_model_that_runs_commands_unasked(model, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", PASSWORD)
    config = {"enabled_providers": [], "permission": {"edit": "ask"}}
    with closing(OpenCode(tmp_path, model, **config).start()) as server:
        findings = await launch.check(launch.Options(subagent_policy=False), [server.url])
    assert [each.text for each in findings if not each.ok] == ["it has no model"]
    assert "runs bash unasked" in findings[-1].text
