"""The private Redis of `up`: who gets its password, who follows it, and what it keeps."""

import asyncio
import os
import shutil
import signal
import socket
import stat
import subprocess
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from interrupt_bridge import Agent, Client
from interrupt_bridge.errors import RedisUnavailable
from tests.support import events as e
from tests.support.processes import COMMAND
from tests.support.redis_server import client_for
from tests.support.waiting import until


class OtherProgram:
    """Takes a port, and keeps all that it is sent."""

    def __init__(self, port):
        self.heard = b""
        self._listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as peer:
                    self.heard += peer.recv(4096)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def url_in(state):
    return (state / "redis.url").read_text()


def ask(state, up, request_id):
    with client_for(url_in(state)) as redis:
        redis.xadd("runtime-events", e.entry(e.asked(request_id)))
    until(lambda: f"asked {request_id}" in up.stdout)


def waiting(rig, *flags):
    lines = rig.run("pending", *flags).stdout.splitlines()
    return [line.split()[0] for line in lines if "permission," in line]


def test_a_backup_opens_beside_the_live_one_and_leaves_it_alone(rig, state, tmp_path):
    live = rig.start("up").wait_ready()
    ask(state, live, "before")
    copy = shutil.copytree(state, tmp_path / "copy", copy_function=shutil.copyfile)
    ask(state, live, "after")
    assert "not running" in rig.run("pending", "--state-dir", copy).stderr

    rig.start("up", "--state-dir", copy).wait_ready()
    assert waiting(rig, "--state-dir", copy) == ["before"]
    assert waiting(rig) == ["before", "after"]
    assert not live.logged("restarting")
    assert urlsplit(url_in(copy)).password != urlsplit(url_in(state)).password
    for name in ("redis.url", "gateway.token", "appendonlydir"):
        assert stat.S_IMODE((copy / name).stat().st_mode) & 0o077 == 0


async def test_a_program_that_takes_the_port_never_gets_the_password(rig, state, monkeypatch):
    monkeypatch.setenv("BRIDGE_STATE_DIR", str(state))
    up = rig.start("up").wait_ready()
    old = urlsplit(url_in(state))
    async with Agent("bot") as agent, agent.turn() as turn, Client() as bridge:
        up.stop()
        with closing(OtherProgram(old.port)) as other:
            done = rig.run("pending")
            assert (done.returncode, done.stderr.count("\n")) == (1, 1)
            assert "`up` is not running" in done.stderr
            with pytest.raises(RedisUnavailable, match="`up` is not running"):
                await bridge.offsets()

            rig.start("up").wait_ready()
            assert urlsplit(url_in(state)).password != old.password
            # Both were connected to the first `up`, and follow the second to its new port.
            decision = asyncio.create_task(turn.permission("deploy"))
            while not (prompts := [each async for each in bridge.pending()]):
                await asyncio.sleep(0.05)
            await bridge.answer(prompts[0].interrupt.request_id, "once", timeout=30)
            assert (await decision).approved
    assert other.heard == b""


def test_a_port_that_is_taken_while_redis_restarts_is_left_too(rig, state):
    up = rig.start("up").wait_ready()
    ask(state, up, "p1")
    old = urlsplit(url_in(state))
    with client_for(url_in(state)) as redis:
        assert redis.config_get("appendfsync") == {"appendfsync": "always"}
        pid = redis.info()["process_id"]
    up.pause()
    os.kill(pid, signal.SIGKILL)

    def take_port():
        with suppress(OSError):
            return OtherProgram(old.port)

    with closing(until(take_port)) as other:
        assert rig.run("pending").returncode == 1
        up.resume()
        until(lambda: waiting(rig) == ["p1"])
    assert other.heard == b""
    assert urlsplit(url_in(state)).password != old.password


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["dump.rdb"], "name it appendonly.aof"),
        (["appendonly.aof", "appendonlydir/appendonly.aof.manifest"], "would ignore"),
        (["appendonlydir/appendonly.aof.2.base.rdb"], "lost its manifest"),
    ],
)
def test_a_backup_that_redis_would_ignore_is_refused(rig, state, files, words):
    for name in files:
        (state / name).parent.mkdir(exist_ok=True)
        (state / name).write_text("kept")
    done = rig.run("up", "--http-port", 0)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr
    assert {(state / name).read_text() for name in files} == {"kept"}


@pytest.mark.live
def test_a_copy_that_was_cut_short_is_not_passed_over_in_silence(rig, state):
    ask(state, up := rig.start("up").wait_ready(), "p1")
    up.stop()
    assert not up.logged("cut off")
    (file,) = state.glob("appendonlydir/*.incr.aof")
    os.truncate(file, file.stat().st_size - 3)
    assert rig.start("up").wait_ready().logged("cut off")


@pytest.mark.live
def test_a_snapshot_restores_into_a_state_directory(rig, state, tmp_path):
    ask(state, rig.start("up").wait_ready(), "p1")
    (restored := tmp_path / "restored").mkdir()
    url = urlsplit(url_in(state))
    backup = ["redis-cli", "-p", str(url.port), "--rdb", restored / "appendonly.aof"]
    subprocess.run(backup, env=os.environ | {"REDISCLI_AUTH": url.password}, check=True)
    for _ in range(2):
        up = rig.start("up", "--state-dir", restored).wait_ready()
        assert waiting(rig, "--state-dir", restored) == ["p1"]
        up.stop()


def test_a_restore_replaces_the_secrets_that_a_restart_keeps(rig, state):
    def secrets_of(*flags):
        rig.start("up", *flags).wait_ready().stop()
        return {urlsplit(url_in(state)).password, (state / "gateway.token").read_text()}

    first = secrets_of()
    assert secrets_of() == first
    assert secrets_of("--restored").isdisjoint(first)


def test_the_gateways_metrics_are_not_on_the_health_port(rig, state):
    up = rig.start("up").wait_ready()
    health = up.get("/metrics").text
    assert "bridge_pending" in health
    assert "bridge_gateway" not in health
    up.url = until(lambda: up.stdout.partition("  Inbox")[2].partition("/inbox")[0].strip())
    assert up.get("/metrics").status_code == 401
    bearer = {"Authorization": f"Bearer {(state / 'gateway.token').read_text()}"}
    whole = up.get("/metrics", headers=bearer).text
    assert "bridge_pending" in whole
    assert "bridge_gateway_streams" in whole


def test_secrets_that_are_given_as_flags_leave_the_process_list(rig, start_redis):
    url = start_redis().url + "?client_name=s3cret"
    token = "--gateway-token=s3cret-s3cret"
    gateway = rig.start("gateway", "--redis-url", url, token, command=COMMAND).wait_ready()
    shown = " ".join((process := psutil.Process(gateway.process.pid)).cmdline())
    assert "--redis-url *** --gateway-token=***" in shown
    assert process.environ()["BRIDGE_STREAM"] == rig.stream
    assert "s3cret" not in shown
    assert gateway.get("/metrics", headers={"Authorization": "Bearer s3cret-s3cret"}).is_success
