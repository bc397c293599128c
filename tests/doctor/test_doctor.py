"""`doctor` passes a sound set-up, and names each fault with its remedy."""

import json
from contextlib import closing

import pytest

from tests.notify.receiver import Receiver
from tests.support import events as e
from tests.support.a2a import start_gateway
from tests.support.ports import free_port
from tests.support.rig import Rig
from tests.support.waiting import until


@pytest.fixture
def rig(server):
    """`doctor` looks at the other streams of its Redis, so that is not shared."""
    with Rig(server.url, stream="runtime-events") as rig:
        yield rig


def findings(rig, *flags):
    done = rig.run("doctor", "--json", *flags)
    found = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == any(not each["ok"] for each in found), done.stderr
    assert all(each["ok"] or each["remedy"] for each in found)
    return found


def failures(rig, *flags):
    failed = (each for each in findings(rig, *flags) if not each["ok"])
    return "\n".join("{check}: {text} {remedy}".format(**each) for each in failed)


def test_it_follows_up_from_running_to_stopped(rig, state):
    up = rig.start("up", "--demo").wait_ready()
    done = rig.run("doctor")
    assert done.returncode == 0, done.stdout
    marks = [line.partition(":")[0].split() for line in done.stdout.splitlines()]
    assert marks == [["ok", check] for check in ("Redis", "worker", "up", "runtime")]
    assert "FAIL" not in up.stdout
    up.stop()
    assert "`up` is not running" in failures(rig)


def test_it_knows_the_public_url_of_up_and_an_agent_that_never_connected(rig, state):
    url = f"http://127.0.0.1:{free_port()}"
    up = rig.start("up", "--acp", "broken=false", "--public-url", url)
    until(lambda: "The bridge is up" in up.stdout)
    failed = failures(rig)
    assert "up: runtime broken" in failed
    assert f"public URL: {url} cannot be reached" in failed


def test_a_missing_worker_dead_letters_and_a_fragile_redis(rig):
    assert "Start `up` or `worker` with --stream runtime-events" in failures(rig)
    rig.worker()
    assert failures(rig) == ""
    assert "In Redis, set appendonly yes." in [each["remedy"] for each in findings(rig)]
    rig.add([{"event": "{"}])
    assert "dead-letters list" in failures(rig)
    rig.run("dead-letters", "drop", "--all")
    assert failures(rig) == ""


def test_other_checks_go_on_without_redis(rig, server):
    server.kill()
    failed = failures(rig, "--acp", "no-such-agent --acp")
    assert failed.startswith("Redis: ")
    assert "acp: cannot run 'no-such-agent'" in failed


def test_a_stream_that_is_misspelt_here_is_named_with_the_right_one(rig):
    rig.worker()
    assert rig.run("status").stderr == ""
    flags = "--stream", "runtime-event"
    for said in (failures(rig, *flags), rig.run("status", *flags).stderr):
        assert "'runtime-event' does not exist" in said
        assert "misspelt? Workers read 'runtime-events'" in said


@pytest.mark.parametrize("sign", ["events", "connector"])
def test_a_stream_that_is_misspelt_elsewhere_is_named(rig, server, tmp_path, sign):
    rig.redis.xadd("orders", {"of": "another application"})
    with Rig(server.url, stream="runtime_events") as other:
        other.send(e.asked("p1")) if sign == "events" else other.connect_by_hand()
        up = rig.start("up", "--gateway-port", 0, "--state-dir", tmp_path).wait_ready()
        until(lambda: "FAIL  stream: stream 'runtime_events' has" in up.stdout)
        for said in (failures(rig), rig.run("status").stderr):
            assert "'runtime_events' and 'runtime-events'" in said
            assert "orders" not in said
        other.worker()
        assert failures(rig) == rig.run("status").stderr == ""


def test_a_runtimes_mode_problem_and_absence(rig):
    rig.worker()
    rig.connect_by_hand("laptop", options={"mode": "default"})
    assert "'laptop' is connected, mode=default" in [each["text"] for each in findings(rig)]
    rig.connect_by_hand("laptop", problems=["is not signed in"])
    assert "'laptop' is not signed in" in failures(rig)
    just_now = rig.redis.time()[0] * 1000 - 1000
    rig.connect_by_hand("laptop", until=just_now)
    assert "dismiss laptop" in failures(rig)
    rig.connect_by_hand("laptop", until=just_now, stopped=True)
    assert failures(rig) == ""


@pytest.mark.live
def test_the_public_url_must_lead_to_a_gateway_that_goes_by_it(rig):
    worker, gateway = rig.worker(), start_gateway(rig)
    assert failures(rig, "--public-url", gateway.url + "/") == ""
    assert "not as the gateway does" in failures(rig, "--public-url", worker.url)
    token = {"BRIDGE_GATEWAY_TOKEN": "x" * 20}
    renamed = rig.start("gateway", "--public-url", gateway.url, env=token).wait_ready()
    assert f"calls itself {gateway.url}" in failures(rig, "--public-url", renamed.url)
    rig.env["all_proxy"] = f"socks://ada:hunter2@{worker.url.removeprefix('http://')}"
    told = failures(rig, "--public-url", gateway.url)
    assert ("ALL_PROXY" in told, "hunter2" in told) == (True, False)


@pytest.mark.live
def test_a_target_is_sent_something_only_on_request_and_its_failures_are_named(rig):
    rig.worker()
    assert "no target" in failures(rig, "--send-test")
    with closing(Receiver()) as receiver:
        flags = "--notify-url", f"ntfy://{receiver.address}/hunter2"
        assert (failures(rig, *flags), receiver.attempts) == ("", [])
        assert (failures(rig, *flags, "--send-test"), len(receiver.taken)) == ("", 1)
        receiver.down = 403, {}
        rig.start("notify", *flags, "--notify-after", 0).wait_ready()
        rig.send(e.asked("p1"))
        assert "403" in until(lambda: failures(rig))
    failed = failures(rig, *flags)
    assert "no connection" in failed
    assert "hunter2" not in failed


@pytest.mark.live
def test_the_hooks_from_missing_to_working(rig, state, tmp_path):
    rig.env["CLAUDE_CONFIG_DIR"] = tmp_path / "claude"
    up = rig.start("up", "--claude-code").wait_ready()
    until(lambda: "has none of our hooks" in up.stdout)
    assert failures(rig).count("has none of our hooks") == 1
    rig.run("install-claude-code-hooks", "--state-dir", tmp_path / "other")
    assert f"has hooks for --state-dir {tmp_path / 'other'}" in failures(rig)
    rig.run("install-claude-code-hooks")
    until(lambda: not failures(rig))
    said = "\n".join(each["text"] for each in findings(rig))
    assert "they reach the connector" in said
    assert "/claude is signed in" in said
    (off := tmp_path / "off.json").write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in failures(rig, "--settings", off)


def test_an_agent_in_terminals_needs_its_connector(rig):
    rig.worker()
    assert failures(rig) == ""
    assert "no connector serves codex here" in failures(rig, "--codex")
    rig.start("codex").wait_ready()
    assert failures(rig, "--codex") == ""
