import json
import signal
import socket

import pytest

from tests.support import events as e
from tests.support.model import check_promise, expected_updates, normalize
from tests.support.ports import free_port
from tests.support.processes import COMMAND
from tests.support.rig import Rig
from tests.support.tiers import short_and_full
from tests.support.waiting import until
from tests.support.workload import workload


def test_events_added_before_the_first_start_are_processed(rig):
    entries = workload(1, 3000)
    rig.add(entries)
    rig.worker()
    rig.settle()
    assert normalize(rig.log()) == expected_updates(entries)
    check_promise(rig.log())
    until(lambda: rig.redis.xpending(rig.stream, "interrupt-bridge")["pending"] == 0)


def test_a_restarted_worker_remembers_what_it_has_shown(rig):
    worker = rig.worker()
    rig.send(e.asked("p1"))
    rig.settle()
    assert worker.stop() == 0
    rig.send(e.asked("p1"), e.replied("p1"))
    rig.worker()
    rig.settle()
    assert rig.briefs() == ["input-required asked p1", "working resolved p1 replied once"]


def test_an_unusable_entry_is_a_dead_letter_and_those_behind_it_flow(rig):
    rig.worker()
    nameless = e.entry(e.event("permission.asked", sessionID="s"))
    rig.add([nameless, {"event": b"\xff{", "reason": "mine"}, e.entry(e.asked("p1"))])
    rig.settle()
    first, second = rig.dead()
    assert first[b"reason"] == b"properties.id: Field required"
    assert first[b"event"] == nameless["event"].encode()
    assert second[b"reason"] == b"event: invalid UTF-8 at byte 0"
    assert (second[b"event"], second[b"original.reason"]) == (b"\xff{", b"mine")
    assert rig.briefs() == ["input-required asked p1"]


@pytest.mark.parametrize("count", short_and_full(2100, 9000))
def test_one_event_can_expire_thousands_of_prompts(rig, count):
    rig.send(e.busy(), *(e.asked(f"p{n}") for n in range(count)), e.abort())
    rig.worker()
    rig.settle()
    briefs = rig.briefs()
    assert (len(briefs), briefs[-1]) == (2 * count + 2, "canceled")
    check_promise(rig.log())


def test_a_stream_with_a_hash_tag_is_its_own_prefix(redis_url):
    with Rig(redis_url, stream=f"{{team}}-{free_port()}") as rig:
        rig.worker()
        rig.send(e.asked("p1"))
        until(lambda: rig.redis.xlen(f"{rig.stream}:updates") == 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_it_serves_health_and_stops_cleanly(rig, number):
    # Under nohup, the worker would inherit an order to ignore hangups.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        worker = rig.worker(command=COMMAND)
    finally:
        signal.signal(signal.SIGHUP, inherited)
    assert worker.get("/healthz").status_code == 200
    assert worker.get("/readyz").json() == {"ready": True, "problems": []}
    assert worker.stop(number) == 0
    assert all(json.loads(line)["level"] != "error" for line in worker.stderr.splitlines())


def one_line(done):
    assert done.returncode != 0
    assert "hunter2" not in done.stderr + done.stdout
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["--interrupt-ttl", "soon"], {}, "--interrupt-ttl"),
        ([], {"BRIDGE_DEDUP_WINDOW": "-1"}, "BRIDGE_DEDUP_WINDOW"),
        (["--a2a-version", "2"], {}, "'1.0' or '0.3'"),
        (["--stream", "caf\udce9"], {}, "not UTF-8"),
        (["--redis-url", "redis://127.0.0.1:1?decode_responses=true"], {}, "decode_responses"),
        (["--stream", "a{b"], {}, "braces"),
        (["--stream", "a", "--stream", "{a}"], {}, "share their keys"),
        (["--redis-url", "http://:hunter2@127.0.0.1"], {}, "expected redis://"),
        (["--redis-url", "redis://:hunter2/x@127.0.0.1:1"], {}, "percent-encoded"),
        (["--redis-url", "redis://:hunter2@127.0.0.1:1?colour=red"], {}, "--redis-url"),
        (["--redis-url", "redis+sentinel://:hunter2@127.0.0.1:1"], {}, "expected redis://"),
    ],
)
def test_a_wrong_setting_gives_one_clear_line(rig, arguments, env, words):
    assert words in one_line(rig.run("worker", *arguments, env=env))


@pytest.mark.parametrize("scheme", ["redis://{}", "redis+sentinel://{}/master"])
@pytest.mark.parametrize("command", ["worker", "pending"])
def test_an_unreachable_redis_gives_one_clear_line(rig, command, scheme):
    address = f"127.0.0.1:{free_port()}"
    done = rig.run(command, "--redis-url", scheme.format(f":hunter2@{address}"))
    assert f"Redis at {address}" in one_line(done)


def test_a_wrong_password_gives_one_clear_line(rig, start_redis):
    server = start_redis()
    server.client.config_set("requirepass", "right")
    done = rig.run("worker", "--redis-url", f"redis://:hunter2@127.0.0.1:{server.port}")
    assert "password" in one_line(done)


def test_a_port_in_use_gives_one_clear_line(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--http-port" in one_line(rig.run("worker", "--http-port", taken.getsockname()[1]))
