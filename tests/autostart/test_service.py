"""`service`, against stand-ins for systemd and launchd that really run it."""

import json
import os
import shlex
import signal

import httpx
import psutil
import pytest

from interrupt_bridge.autostart import env_file
from tests.agents.acp.support import is_running, scripted
from tests.link.support import add_token, machine_token
from tests.support.a2a import start_gateway
from tests.support.ports import LOCAL, NOWHERE
from tests.support.waiting import until

live = pytest.mark.live


def up(home, *flags):
    return "up", "--http-port", 0, "--gateway-port", home.port, *flags


def waiting(home):
    return [json.loads(line) for line in home.run("pending", "--json").stdout.splitlines()]


def is_connected(run):
    return '"connected": true' in run("status", "--json").stdout


@live
@pytest.mark.parametrize("home", ["systemd", "launchd"], indirect=True)
def test_it_runs_keeps_secrets_survives_a_crash_and_leaves_only_the_data(home, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "secrets.py").write_text("raise SystemExit('imported from the directory')")
    home.program("agent", "/usr/bin/env", f"PATH={os.defpath}", *scripted(tmp_path))
    secret = "s3cret" * 6
    flags = "--acp", "agent", "--log-level", "debug", "--notify-url", f"json://{NOWHERE}/{secret}"
    env = {"MODEL_KEY": f"key-{secret}", "OTHER_KEY": "not named"}
    arguments = "service", "install", "--env", "MODEL_KEY", "--", *up(home, *flags)
    installed = home.run(*arguments, directory=project, **env)
    until(lambda: is_connected(home.run))

    seen = home.run("send", json.dumps([["environment"]])).stdout.split()
    assert ("MODEL_KEY" in seen, "OTHER_KEY" in seen) == (True, False)
    home.run("send", "--no-wait", json.dumps([["touch", "canary-file"]]))
    until(lambda: waiting(home))
    home.run("answer", home.run("pending").stdout.split()[0], "once")
    until((project / "canary-file").exists)
    home.run("send", json.dumps([["complain", "canary-words"], ["crash"]]), code=1)

    link = home.run("service", "status", "--link").stdout.strip()
    address, _, token = link.partition("/inbox#token=")
    bearer = {"Authorization": f"Bearer {token}"}
    assert httpx.get(f"{address}/api/v1/me", headers=bearer, **LOCAL).is_success
    first = psutil.Process(home.status()["pid"])
    password = (home.state / "redis.url").read_text().split(":")[2].partition("@")[0]
    shown = home.log() + installed.stdout + home.run("service", "status").stdout
    shown += " ".join(first.cmdline())
    assert "listening" in shown
    assert [each for each in (token, secret, password, "canary") if each in shown] == []
    assert [file for file, text in home.files().items() if b"s3cret" in text] == [home.env_file]
    for private in (home.env_file, home.state / "service.log"):
        assert private.stat().st_mode & 0o777 == 0o600

    os.kill(first.pid, signal.SIGKILL)
    until(lambda: (now := home.status())["state"] == "running" and now["pid"] != first.pid)
    assert "canary-file" in home.run("history").stdout
    assert home.run("service", "status", "--link").stdout.strip() == link

    second = psutil.Process(home.status()["pid"])
    pids = [each.pid for each in (second, *second.children(recursive=True))]
    home.run("service", "remove")
    until(lambda: not any(map(is_running, pids)))
    assert home.files() == {}
    assert not {"enabled", "linger", "pid"} & {each.name for each in home.manager.iterdir()}
    assert list(home.state.glob("service*")) == []
    assert (home.state / "appendonlydir").is_dir()
    assert home.run("service", "remove").stdout == "No service is installed.\n"


@live
@pytest.mark.parametrize("home", ["launchd"], indirect=True)  # Its stop returns early.
def test_an_edited_file_takes_effect_at_a_restart_unless_it_is_wrong(home):
    home.run("service", "install", "--", *up(home))
    before, text = home.status()["pid"], home.env_file.read_text()
    home.env_file.write_text(text + "BRIDGE_PUBLIC_ULR=https://inbox.invalid\n")
    assert "is it BRIDGE_PUBLIC_URL?" in home.run("service", "restart", code=2).stderr
    assert home.status()["pid"] == before

    home.env_file.write_text(text + "export BRIDGE_PUBLIC_URL=https://inbox.invalid\r\n")
    home.env_file.chmod(0o644)
    assert "run `service restart`" in home.run("service", "status").stdout
    home.run("service", "restart")
    assert home.status()["inbox"] == "https://inbox.invalid/inbox"
    assert home.env_file.stat().st_mode & 0o777 == 0o600

    home.env_file.write_text("not a setting")
    home.run("service", "remove")
    assert home.files() == {}


@live
def test_a_service_that_cannot_start_says_why_and_can_be_replaced(home):
    (home.manager / "refuse-enable-linger").touch()
    taken = "up", "--http-port", 0, "--gateway-port", 0, "--webhook-url", f"http://{NOWHERE}"
    failed = home.run("service", "install", "--", *taken, code=1)
    assert "only while you are logged in" in failed.stderr
    for text in (failed.stderr, home.run("service", "status", code=1).stdout, home.log()):
        assert "secret" in text.lower()
    home.run("service", "install", "--", *up(home, "--claude-code"))
    assert "BRIDGE_WEBHOOK_URL" not in env_file.read(home.env_file)
    for command in ("status --link", "remove", "restart", "install -- up"):
        refused = home.run("service", *command.split(), code=2, CLAUDE_PID=1)
        assert "belongs to an agent" in refused.stderr
    assert home.status()["state"] == "running"


@live
def test_connect_takes_only_a_machines_token_and_reports_its_end(home, rig, tmp_path):
    rig.worker()
    agent = f"laptop={shlex.join(scripted(tmp_path))}"
    install = "service", "install", "connect", "--server", start_gateway(rig).url, "--acp", agent
    for token, words in (
        (add_token(rig, "ada"), "not a machine's token"),
        (machine_token(rig, "other", "other*"), "may not be the runtime"),
        ("ibt_wrong", "token"),
    ):
        assert words in home.run(*install, code=2, BRIDGE_TOKEN=token).stderr
        assert home.files() == {}
    home.run(*install, BRIDGE_TOKEN=(token := machine_token(rig)))
    until(lambda: is_connected(rig.run))
    rig.run("tokens", "revoke", "laptop")
    until(lambda: "revoked" in (home.status()["error"] or ""))
    assert token not in home.log()


@live
def test_an_up_in_a_terminal_must_be_stopped_first(home, rig):
    rig.env = home.env
    (home.manager / "linger").touch()
    by_hand = rig.start("up", "--gateway-port", 0).wait_ready()
    token = home.run("tokens", "add", "ada").stdout
    assert "stop it" in home.run("service", "install", *up(home), code=2).stderr
    by_hand.stop()
    home.run("service", "install", *up(home))
    bearer = {"Authorization": f"Bearer {token.strip()}"}
    assert httpx.get(f"http://127.0.0.1:{home.port}/api/v1/me", headers=bearer, **LOCAL).is_success
    home.run("service", "remove")
    assert (home.manager / "linger").exists()  # It was on before.


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-- worker", "'worker' is not one of"),
        ("-- up --restored", "for a single run"),
        ("-- up --nonsense", "No such option"),
        ("-- up --acp missing", "no such program"),
        ("-- up --directory /a,/b", "cannot keep a comma"),
        ("-- connect --codex", "--server"),
        ("--env KEY=s3cret -- up", "only the name"),
        ("--env NOT_SET -- up", "does not export NOT_SET"),
    ],
)
def test_a_refusal_changes_nothing(home, arguments, words):
    refused = home.run("service", "install", *arguments.split(), code=2).stderr
    assert words in refused
    assert "s3cret" not in refused
    assert list(home.path.iterdir()) == []


@pytest.mark.parametrize("home", ["systemd", "launchd", "none"], indirect=True)
def test_without_a_service_manager_it_says_so(home):
    for verb in ("show", "print"):
        (home.manager / f"refuse-{verb}").touch()
    refused = home.run("service", "install", "--", "up", code=2).stderr
    assert "tmux" in refused or "logged in at the Mac" in refused
    assert list(home.path.iterdir()) == []
