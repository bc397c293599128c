"""Starts `interrupt-bridge` by forking a process that has already imported it.

The imports take over a second, which is longer than most tests. A fork is still a process of its
own, with its own arguments, environment, standard streams, signals and exit code.

    pytest --request--> server --fork--> watcher --fork--> the command

Only a parent learns how a process ended, so the watcher waits for the command and tells pytest.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

PRELOADED = ["interrupt_bridge.cli.startup", "interrupt_bridge.gateway.app"]


class ForkServer:
    def __init__(self, env):
        """`env` is what modules see as they are imported."""
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", __file__], env=env, stdin=theirs, stdout=subprocess.DEVNULL
            )

    def start(self, arguments, env, stdin, stdout, stderr):
        """The last three are open files."""
        ours, theirs = socket.socketpair()
        with theirs:
            files = [file.fileno() for file in (theirs, stdin, stdout, stderr)]
            socket.send_fds(self._requests, [b"!"], files)
        request = {"arguments": arguments, "env": env, "directory": os.getcwd()}  # noqa: PTH109
        ours.sendall(json.dumps(request).encode())
        ours.shutdown(socket.SHUT_WR)
        return Fork(arguments, ours)

    def close(self):
        self._requests.close()
        self._server.wait()


class Fork:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, arguments, watcher):
        self.args, self.returncode = arguments, None
        self._watcher = watcher
        self.pid = self._next_number()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._watcher], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._next_number()
            self._watcher.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _next_number(self):
        data = self._watcher.recv(4, socket.MSG_WAITALL)
        assert data, "the fork server has died: the first test that used it shows its traceback"
        return int.from_bytes(data, signed=True)


def _serve():
    """Returns only in a fork that is to run the command."""
    for name in PRELOADED:
        import_module(name)
    gc.freeze()  # A collection in a fork would copy every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies of the watchers.
    with socket.socket(fileno=os.dup(0)) as requests:
        while files := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                return files
            for file in files:
                os.close(file)
    os._exit(0)


def _fork_and_watch(pytest):
    """Returns only in the fork."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        try:
            pytest.sendall(pid.to_bytes(4, signed=True))
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            pytest.sendall(code.to_bytes(4, signed=True))
        finally:
            os._exit(0)


def _main():
    channel, *streams = _serve()
    with socket.socket(fileno=channel) as pytest, pytest.makefile("rb") as incoming:
        request = json.load(incoming)
        _fork_and_watch(pytest)
    for number, file in enumerate(streams):
        os.dup2(file, number)
        os.close(file)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["arguments"]
    runpy.run_module("interrupt_bridge", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main()
