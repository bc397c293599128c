import json
import shlex
import signal
import socket
import stat
from urllib.parse import urlsplit

import pytest

from interrupt_bridge.cli import commands, load
from tests.support import events as e
from tests.support.processes import run
from tests.support.waiting import until

HOSTILE = "echo \x1b[2J\x1b]0;x\x07 [bold red]hi[/] \u202eevil\nrm -rf :smile: \x9b"
SHOWN = r"echo \x1b[2J\x1b]0;x\x07 [bold red]hi[/] \u202eevil\nrm -rf :smile: \x9b"


def lines(*bodies):
    return "".join(json.dumps(body) + "\n" for body in bodies).encode()


@pytest.mark.parametrize("name", commands.commands)
def test_every_command_and_flag_has_help(name):
    command = load(name)
    for each in (command, *getattr(command, "commands", {}).values()):
        assert each.help
        assert all(p.help for p in each.params if p.param_type_name == "option")


def test_feed_then_pending_says_what_waits_for_how_long_and_from_whom(rig):
    rig.worker()
    assert rig.run("pending").stdout == "Nothing is waiting.\n"
    events = lines(e.created("child", e.ROOT, "Helper"), e.asked("p1", "child"))
    fed = rig.run("feed", "-", "--runtime", "laptop", "--json", stdin=events)
    assert json.loads(fed.stdout) == {"stream": rig.stream, "sent": 2, "skipped": 0}
    rig.settle()
    heading, subject = rig.run("pending").stdout.splitlines()
    assert heading.startswith("p1  permission, waiting 0:00:")
    assert heading.endswith("from laptop/ses_1 > Helper")
    assert subject.strip() == "Allow bash: ls"
    assert [json.loads(rig.run("pending", "--json").stdout)] == rig.log()


def test_watch_shows_a_timeline_or_the_updates_themselves(rig):
    rig.worker()
    timeline, raw = rig.start("watch", "--after", "0"), rig.start("watch", "--after", "0", "--json")
    rig.send(e.asked("p1"), e.replied("p1", reply="reject"), e.error(message="No credit"), e.idle())
    until(lambda: timeline.stdout.count("\n") == raw.stdout.count("\n") == 3)
    assert [line.split(None, 2)[2] for line in timeline.stdout.splitlines()] == [
        "input-required  ses_1  asked p1: Allow bash: ls",
        "working         ses_1  resolved p1: replied reject",
        "failed          ses_1  No credit",
    ]
    assert [json.loads(line) for line in raw.stdout.splitlines()] == rig.log()
    assert timeline.stop(signal.SIGINT) == 0


def test_an_agents_text_stays_text(rig):
    worker = rig.worker()
    rig.send(e.asked("p\x1b[1m", metadata={"command": HOSTILE}), e.event("permission.\x1b[2J"))
    rig.settle()
    watch = rig.start("watch", "--after", "0")
    until(lambda: watch.stdout)
    listed = rig.run("pending").stdout
    assert SHOWN in watch.stdout
    assert SHOWN in listed
    as_json, dead = rig.run("pending", "--json").stdout, rig.run("dead-letters", "list").stdout
    for output in (watch.stdout, listed, as_json, dead, worker.stderr):
        assert output.replace("\n", "").isprintable()
    assert "rm -rf" not in worker.stderr


def test_up_runs_a_private_redis_that_others_find_and_that_keeps_its_data(rig, tmp_path):
    env = {"BRIDGE_STATE_DIR": tmp_path / "state", "BRIDGE_GATEWAY_PORT": 0}
    rig.env = env
    up = rig.start("up").wait_ready()
    until(lambda: "permission.asked" in up.stdout)
    printed = next(line for line in up.stdout.splitlines() if "permission.asked" in line)
    assert run("feed", "-", env=env, stdin=shlex.split(printed)[1].encode()).returncode == 0
    until(lambda: "asked per_1" in up.stdout)
    assert "already runs" in run("up", "--http-port", 0, env=env).stderr

    url_file = tmp_path / "state/redis.url"
    url = urlsplit(url_file.read_text())
    assert stat.S_IMODE(url_file.stat().st_mode) == 0o600
    assert url.password not in up.stdout + up.stderr
    assert up.stop(signal.SIGINT) == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", url.port))

    rig.start("up").wait_ready().kill()
    rig.start("up").wait_ready()
    assert "per_1" in run("pending", env=env).stdout


def test_up_without_redis_server_says_what_to_do(tmp_path):
    done = run("up", "--http-port", 0, env={"BRIDGE_STATE_DIR": tmp_path, "PATH": tmp_path})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "install Redis" in done.stderr
