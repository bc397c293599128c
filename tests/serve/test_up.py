"""`up` survives, or explains in one line, what happens to its output, its Redis and its files."""

import fcntl
import os
import re
import shutil
import signal
import socket
import sys
from contextlib import contextmanager, suppress
from subprocess import PIPE, Popen

import pytest

from tests.support import events as e
from tests.support.processes import COMMAND
from tests.support.redis_server import client_for
from tests.support.waiting import until

live = pytest.mark.live


def start_redirected(rig, state, how):
    shell = ["/bin/sh", "-c", f'exec "$@" {how}', "sh", *COMMAND]
    return rig.start("up", "--gateway-port", 0, "--state-dir", state, command=shell).wait_ready()


@contextmanager
def full_pipe(path):
    """Yields the end of a reader that has stopped reading."""
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        if sys.platform == "linux":
            fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as writer:
            while writer.write(b"\n" * 4096):
                pass
        yield reader


def redis_pid(state):
    with client_for((state / "redis.url").read_text()) as redis:
        return redis.info()["process_id"]


def one_line(text):
    (line,) = [line for line in text.splitlines() if not line.startswith("{")]
    return line


def test_a_file_that_gets_its_token_is_closed_to_other_accounts(rig, tmp_path):
    (output := tmp_path / "output").touch()
    output.chmod(0o644)
    start_redirected(rig, tmp_path, f">{output}")
    assert (tmp_path / "gateway.token").read_text() in output.read_text()
    assert output.stat().st_mode & 0o777 == 0o600


def test_it_goes_on_and_stops_while_nothing_reads_its_output(rig, tmp_path):
    with full_pipe(pipe := tmp_path / "pipe"):
        up = start_redirected(rig, tmp_path, f">{pipe} 2>&1")
        rig.send(*(e.asked(f"p{n}") for n in range(100)))
        rig.settle()
        assert up.ready()
        assert up.stop() == 0


def reads(reader, heard, words):
    while more := reader.read(65536):
        heard.extend(more)
    return words in heard


def test_a_reader_that_returns_gets_the_whole_timeline(rig, tmp_path):
    with full_pipe(pipe := tmp_path / "pipe") as reader:
        start_redirected(rig, tmp_path, f">{pipe}")
        rig.send(*(e.asked(f"p{n}", patterns=["x" * 10_000]) for n in range(20)))
        rig.settle()
        heard = bytearray()
        until(lambda: reads(reader, heard, b"asked p19"))
    assert heard.count(b"  asked p") == 20


def test_a_log_that_nobody_reads_is_cut_and_says_so(tmp_path):
    program = """if True:
        import logging, sys
        from interrupt_bridge.serve import logs
        log = logging.getLogger("interrupt_bridge")
        with logs.written("info"):
            for number in range(logs.MAX_WAITING_LINES + 500):
                log.info("line %s", number)
            print("not held up", flush=True)
            sys.stdin.readline()
            log.info("the last")
    """
    with full_pipe(pipe := tmp_path / "pipe") as reader, pipe.open("wb") as stderr:
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": stderr}
        with Popen([sys.executable, "-c", program], **streams) as process:
            assert process.stdout.readline() == b"not held up\n"
            heard = bytearray()
            fcntl.fcntl(reader, fcntl.F_SETFL, 0)
            while b'"line 9999"' not in heard[-5000:]:
                heard.extend(reader.read(4096))
            process.stdin.close()
            while b"the last" not in heard[-5000:]:
                heard.extend(reader.read(4096))
    left_out = int(re.search(rb"(\d+) lines are left out", heard)[1])
    assert heard.count(b'"line ') + left_out == 10_500


@live
def test_it_goes_on_when_the_reader_has_gone(rig, tmp_path):
    with full_pipe(pipe := tmp_path / "pipe"):
        up = start_redirected(rig, tmp_path, f">{pipe}")
    rig.send(e.asked("p1"), e.asked("p2"))
    rig.settle()
    until(lambda: up.logged("going on without standard output"))
    assert up.stop() == 0
    assert len(up.logged("going on without")) == 1


@live
@pytest.mark.parametrize("how", [">&-", "2>&-", "<&- >&- 2>&-", ">/dev/full 2>&1"])
def test_it_runs_without_an_output(rig, state, how):
    up = start_redirected(rig, state, how)
    assert rig.run("status").returncode == 0
    assert up.stop() == 0


def test_it_mends_garbled_files_restarts_its_redis_and_ends_with_its_directory(rig, state):
    for name in ("redis.url", "gateway.token"):
        (state / name).write_bytes(b"redis://[\xff\x00:x\n y")
    up = rig.start("up").wait_ready()
    assert (state / "gateway.token").read_text() in up.stdout
    assert up.logged("no usable token")

    url = (state / "redis.url").read_text()
    os.kill(redis_pid(state), signal.SIGKILL)
    (state / "redis.url").write_bytes(b"\xff")
    until(lambda: up.logged("restarting it"))
    until(lambda: (state / "redis.url").read_bytes() == url.encode())
    up.wait_ready()
    with client_for(url) as redis:
        until(lambda: rig.run("status").returncode == 0)  # `up` may not have missed it yet.
        redis.xadd("runtime-events", e.entry(e.asked("p1")))
        until(lambda: "asked p1" in up.stdout)
        pid = redis.info()["process_id"]

    shutil.rmtree(state)
    assert up.process.wait(timeout=30) == 1
    assert "was removed" in one_line(up.stderr)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@live
def test_a_url_that_it_did_not_write_is_not_shut_down(rig, state, start_redis):
    other = start_redis()
    (state / "redis.url").write_text(other.url)
    rig.start("up").wait_ready()
    assert other.client.ping()


@live
@pytest.mark.parametrize("how", ["paused", "busy"])
def test_it_stops_although_its_redis_hangs(rig, state, how):
    up = rig.start("up").wait_ready()
    pid = redis_pid(state)
    with client_for((state / "redis.url").read_text()) as redis:
        if how == "paused":
            os.kill(pid, signal.SIGSTOP)
        else:
            redis.config_set("busy-reply-threshold", 600_000)
            redis.connection_pool.get_connection().send_command("EVAL", "while true do end", 0)
        until(lambda: not up.ready())
        up.send(signal.SIGTERM)
        assert up.process.wait(timeout=60) == 0
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@live
def test_an_orphan_that_cannot_be_reached_is_named_and_keeps_its_data_to_itself(rig, state):
    up = rig.start("up").wait_ready()
    pid = redis_pid(state)
    try:
        up.kill()
        (state / "redis.url").write_text("garbage")
        assert f"(process {pid})" in one_line(rig.run("up", "--http-port", 0).stderr)
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_corrupt_data_is_explained(rig, state):
    (data := state / "appendonlydir").mkdir()
    (data / "appendonly.aof.manifest").write_text("file appendonly.aof.1.incr.aof seq 1 type i\n")
    (data / "appendonly.aof.1.incr.aof").write_text("garbage\r\n")
    done = rig.run("up", "--http-port", 0)
    assert done.returncode == 1
    assert "redis-check-aof" in one_line(done.stderr)
    assert f"remove {data}" in done.stderr


@pytest.mark.parametrize("taken", ["redis.url", "gateway.token"])
def test_a_file_that_cannot_be_written_is_named(rig, state, taken):
    (state / taken).mkdir()
    done = rig.run("up", "--http-port", 0)
    assert done.returncode == 2
    assert f"cannot write {state / taken}" in one_line(done.stderr)


@pytest.mark.parametrize("directory", ["/dev/null/state", "~nobody-at-all/state"])
def test_a_state_directory_that_cannot_be_made_is_named(rig, state, directory):
    done = rig.run("up", "--http-port", 0, "--state-dir", directory)
    assert done.returncode == 2
    assert directory in one_line(done.stderr)


@live
def test_behind_a_public_address_it_does_not_leave_a_default_port_that_is_taken(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with_that_default = (
            "from interrupt_bridge.settings.services import UpSettings;"
            f"UpSettings.model_fields['gateway_port'].default = {taken.getsockname()[1]};"
            "from interrupt_bridge.cli import main; main()"
        )
        command = [sys.executable, "-c", with_that_default]
        rig.env.pop("BRIDGE_GATEWAY_PORT", None)
        done = rig.run("up", "--public-url", "https://inbox.example.com", command=command)
        assert (done.returncode, "--gateway-port" in done.stderr, done.stdout) == (2, True, "")
        moved = rig.start("up", command=command).wait_ready()
        until(lambda: "Inbox" in moved.stdout)
