"""`setup`, in a home of its own, with stand-ins for the agents and the service manager."""

import json
import re
import subprocess

import httpx
import pytest

from interrupt_bridge.autostart import discovery, env_file
from interrupt_bridge.errors import SettingError
from interrupt_bridge.serve import redis_program
from tests.agents.acp.support import scripted
from tests.agents.claude_code.hooks import end
from tests.link.support import machine_token
from tests.support.a2a import start_gateway
from tests.support.ports import LOCAL, NOWHERE
from tests.support.waiting import until

live = pytest.mark.live
OWN_SETTINGS = '{\n\t"model": "opus",\n\t"permissions": {"defaultMode": "default"}\n}'
QR_CODE = "\u2588\u2580\u2580\u2580\u2580\u2580\u2588"


@pytest.fixture
def claude(home):
    home.printing("claude", "")
    home.claude_settings.parent.mkdir()
    home.claude_settings.write_text(OWN_SETTINGS)


def served(port, place="laptop.example.invalid:443", https=True):
    """As `tailscale serve status --json` prints it."""
    site = {"Handlers": {"/": {"Proxy": f"http://127.0.0.1:{port}"}}}
    return json.dumps({"TCP": {place.partition(":")[2]: {"HTTPS": https}}, "Web": {place: site}})


def pair_with(output):
    address, code = re.search(r"(\S+)/inbox#pair=(\S+)\n$", output).groups()
    reply = httpx.post(f"{address}/api/v1/sign-in", json={"token": code}, **LOCAL)
    assert reply.is_success, reply.text


@live
@pytest.mark.usefixtures("claude")
def test_it_ends_with_a_qr_code_twice_and_without_questions(home, tmp_path):
    home.program("reasonix", *scripted(tmp_path))
    before = home.files()
    first = home.run("setup", "--yes", "--gateway-port", home.port).stdout
    assert "ok    Claude Code's hooks: they reach the connector" in first
    assert re.search(r"runtime: 'ada-\S+-reasonix' is connected", first)
    assert QR_CODE in first
    pair_with(first)

    hooks = json.loads(home.claude_settings.read_text())["hooks"]["PermissionRequest"]
    event = {"hook_event_name": "PermissionRequest", "session_id": "s", "tool_name": "Bash"}
    command, pipe = hooks[0]["hooks"][0]["command"], subprocess.PIPE
    hook = subprocess.Popen(command, shell=True, env={}, stdin=pipe, start_new_session=True)
    with hook.stdin:
        hook.stdin.write(json.dumps(event | {"tool_input": {"command": "touch canary"}}).encode())
    try:
        until(lambda: "canary" in home.run("pending").stdout)
    finally:
        end(hook)
    assert "canary" not in home.log()

    files, pid = home.files(), home.status()["pid"]
    second = home.run("setup", directory=tmp_path, typed="\n").stdout
    assert "up to date" in second
    assert (home.files(), home.status()["pid"]) == (files, pid)
    pair_with(second)

    home.run("service", "remove")
    assert home.files() == before


@live
@pytest.mark.usefixtures("claude")
def test_answers_and_edits_last_and_a_failed_check_still_ends_with_the_code(home):
    home.run("install-claude-code-hooks")
    before = home.files()
    for agent in ("gemini", "codex"):
        home.printing(agent, "")
    answers = "", "n", "y", "n", "not an address", f"https://{NOWHERE}", "y"
    typed = "".join(f"{answer}\n" for answer in answers)
    first = home.run("setup", "--gateway-port", home.port, "--name", "Zoë", typed=typed, code=1)
    assert "FAIL  public URL" in first.stdout
    assert f"sign in as Zoë. It works once, for ten minutes.\nhttps://{NOWHERE}" in first.stdout

    with home.env_file.open("a") as file:
        file.write("# Mine\nBRIDGE_NOTIFY_AFTER=1m\nGEMINI_API_KEY=s3cret\n")
    second = home.run("setup", "-y", "--public-url", f"http://127.0.0.1:{home.port}").stdout
    assert "Restart the service" in second
    pair_with(second)
    saved = env_file.read(home.env_file)
    assert [saved[f"BRIDGE_{name}"] for name in ("ACP", "CODEX", "NOTIFY_AFTER")] == [
        "",
        "false",
        "1m",
    ]
    assert "# Mine\nBRIDGE_NOTIFY_AFTER=1m\nGEMINI_API_KEY=s3cret\n" in home.env_file.read_text()
    home.run("service", "remove")
    assert home.files() == before  # The hooks were there before.


@live
@pytest.mark.usefixtures("claude")
def test_a_teams_machine_needs_no_redis_and_gets_the_servers_address(home, rig):
    rig.worker()
    (home.bin / "redis-server").unlink()
    gateway, token = start_gateway(rig), machine_token(rig, runtime="ada-*")
    done = home.run("setup", typed=f"{gateway.url}/inbox\n{token}\ny\ny\n").stdout
    assert "ok    link" in done
    assert QR_CODE in done
    assert done.endswith(f"{gateway.url}/inbox\n")
    assert token not in done
    until(lambda: '"connected": true' in rig.run("status", "--json").stdout)
    assert "up to date" in home.run("setup", "--yes").stdout


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize("last_answer", ["n\n", ""])
def test_it_says_what_it_would_change_and_changes_nothing_unless_told_to(home, last_answer):
    home.printing("tailscale", served(home.port))
    home.printing("opencode", "")
    before, typed = home.files(), f"\nhttp://{NOWHERE}\ny\ns3cret\n{last_answer}"
    done = home.run("setup", "--gateway-port", home.port, typed=typed, code=1)
    for words in (
        f"hooks to {home.claude_settings.resolve()}",
        "OpenCode's plugin",
        "OPENCODE_SERVER_PASSWORD, ",
        "interrupt-bridge.service",
        "lingering",
        "Inbox:   https://laptop.example.invalid\n",
    ):
        assert words in done.stdout
    assert "s3cret" not in done.stdout
    assert "nothing was changed" in done.stderr
    assert (home.files(), home.state.exists()) == (before, False)
    assert set((home.manager / "calls").read_text().split()[1::2]) == {"show", "show-user"}


@pytest.mark.usefixtures("claude")
def test_settings_that_cannot_be_read_stop_it_before_any_change(home):
    home.claude_settings.write_text('{"model": "opus",}')
    before = home.files()
    refused = home.run("setup", "--yes", "--gateway-port", home.port, code=2)
    assert "is left as it is: line 1" in refused.stderr
    assert (home.files(), home.state.exists()) == (before, False)


@pytest.mark.parametrize("tool", ["brew", "apt-get", "dnf", "none"])
def test_a_missing_redis_gets_this_systems_command(home, monkeypatch, tool):
    monkeypatch.setenv("PATH", str(home.bin))
    assert redis_program.find() == home.bin / "redis-server"
    (home.bin / "redis-server").unlink()
    home.printing(tool, "")
    with pytest.raises(SettingError, match=f"`(sudo )?{tool.replace('none', 'conda')} install"):
        redis_program.find()


def test_an_old_redis_stops_it_before_the_questions(home):
    home.printing("redis-server", "Redis server v=6.0.16 sha=00000000:0")
    assert "older than 7.0: run `" in home.run("setup", typed="\n", code=2).stderr


@pytest.mark.parametrize(
    ("printed", "address"),
    [
        (served(8470), "https://laptop.example.invalid"),
        (served(8470, "laptop.example.invalid:8443"), "https://laptop.example.invalid:8443"),
        (served(3000), None),
        (served(8470, "laptop.example.invalid:80", https=False), None),
        ("{}", None),
        ("null", None),
        ("Tailscale is stopped.", None),
    ],
)
def test_only_an_https_address_that_leads_to_our_port_is_taken(home, monkeypatch, printed, address):
    monkeypatch.setenv("PATH", str(home.bin))
    home.printing("tailscale", printed)
    assert discovery.tailscale_address(8470) == address


@pytest.mark.live
def test_a_directory_that_is_gone_stops_no_service_and_setup_mends_it(home, tmp_path):
    home.program("reasonix", *scripted(tmp_path))
    (clone := tmp_path / "clone").mkdir()
    home.run("setup", "--yes", "--gateway-port", home.port, directory=clone)
    clone.rmdir()
    assert "is gone: run `setup`" in home.run("service", "restart", code=2).stderr
    assert home.status()["state"] == "running"
    assert f"in {tmp_path}" in home.run("setup", "--yes", directory=tmp_path).stdout


@pytest.mark.live
def test_the_hooks_follow_a_move_and_are_removed_from_every_file(home):
    home.printing("claude", "")
    files = [home.claude_settings, home.path / "work/settings.json"]
    for file in files:
        file.parent.mkdir()
        file.write_text('{"permissions": {"defaultMode": "default"}}')
    home.run("setup", "--yes", "--gateway-port", home.port)
    with home.env_file.open("a") as saved:
        saved.write(f"BRIDGE_STATE_DIR={home.path}/moved\n")
    assert "run `setup`" in home.run("service", "restart", code=2).stderr
    home.run("setup", "--yes")
    home.run("setup", "--yes", CLAUDE_CONFIG_DIR=files[1].parent)
    assert ["/moved/" in file.read_text() for file in files] == [True, True]
    home.run("service", "remove")
    assert ["hooks" in file.read_text() for file in files] == [False, False]
