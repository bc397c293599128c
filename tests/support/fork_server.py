"""Starts `interrupt-bridge`, or a script, by forking a process that has already imported it.

The imports take over a second, which is longer than most tests. A fork is still a process of its
own, with its own arguments, environment, standard streams, signals and exit code. One server does
for all of pytest's processes.

    pytest --request--> server --fork--> template --fork--> watcher --fork--> the command

Periods are read on import, so each set of them has a template, which shares the server's libraries.
Only a parent learns how a process ended, so the watcher waits for the command and tells pytest.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from itertools import count
from pathlib import Path

PACKAGE = "interrupt_bridge"
PERIOD_PREFIX = "BRIDGE_TEST_"
PERIODS_BYTES = 512
# What libraries import only when they first need it.
LATE_IMPORTS = [
    "anyio._backends._asyncio",
    "httpcore",
    "uvicorn.lifespan.off",
    "uvicorn.protocols.http.auto",
]


@contextmanager
def serving(env):
    """Yields the server's address. `env` is what modules see as they are imported."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := str(Path(folder, "forks")))
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        # The server ends when its standard input closes, so it cannot outlive pytest.
        with subprocess.Popen(
            command,
            env=env | {"XDG_STATE_HOME": folder},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        ):
            listener.close()
            yield address


class Fork:
    """The part of `subprocess.Popen` that tests use. The three streams are open files."""

    def __init__(self, address, script, arguments, env, *, stdin, stdout, stderr):
        self.args, self.returncode = arguments, None
        self._watcher = socket.socket(socket.AF_UNIX)
        self._watcher.connect(address)
        periods = json.dumps(_periods(env), sort_keys=True).ljust(PERIODS_BYTES).encode()
        socket.send_fds(self._watcher, [periods], [f.fileno() for f in (stdin, stdout, stderr)])
        request = {"script": script, "arguments": arguments, "env": env, "cwd": str(Path.cwd())}
        self._watcher.sendall(json.dumps(request).encode())
        self._watcher.shutdown(socket.SHUT_WR)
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
        assert data, "the fork server has died: its traceback is on pytest's standard error"
        return int.from_bytes(data, signed=True)


def _preload():
    """Import every module, since each command imports its own only when it runs."""
    for module in pkgutil.walk_packages(import_module(PACKAGE).__path__, f"{PACKAGE}."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    for name in LATE_IMPORTS:
        import_module(name)
    import_module("apprise").Apprise("json://127.0.0.1")  # The first URL loads every plugin.
    # A model may leave its validator to be built at its first use.
    models = [import_module("pydantic").BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("interrupt_"):
            model.model_rebuild(raise_errors=False)
    gc.freeze()  # A collection in a fork would copy every page.


def _reap(*_, options=os.WNOHANG):
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _serve():
    """Returns only in a new template, with its periods and the socket of its requests."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for pytest, which ends the server.
    with socket.socket(fileno=int(sys.argv[1])) as listener, ExitStack() as sockets:
        templates = {}
        while 0 not in select.select([listener, 0], [], [])[0]:
            if not templates:  # Not sooner, since some runs start no command.
                _preload()
            with listener.accept()[0] as pytest, ExitStack() as files:
                periods, streams, *_ = socket.recv_fds(pytest, PERIODS_BYTES, 3)
                for stream in streams:
                    files.callback(os.close, stream)
                if periods not in templates:
                    ours, theirs = socket.socketpair()
                    templates[periods] = sockets.enter_context(ours)
                    if os.fork() == 0:
                        return json.loads(periods), theirs
                    theirs.close()
                socket.send_fds(templates[periods], [b"!"], [pytest.fileno(), *streams])
    _reap(options=0)
    os._exit(0)


def _be_template(periods, requests):
    """Returns only in a fork, with its connection to pytest and its three streams."""
    if periods != _periods(os.environ):
        os.environ.update(periods)
        for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
            del sys.modules[name]
    signal.signal(signal.SIGCHLD, _reap)
    served = count(1)
    with requests:
        while files := socket.recv_fds(requests, 1, 4)[1]:
            if next(served) == 3:  # For one or two commands, their own imports cost less.
                _preload()
            if os.fork() == 0:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return files
            for file in files:
                os.close(file)
    os._exit(0)


def _fork_and_watch(pytest):
    """Returns only in the fork."""
    if pid := os.fork():
        try:
            pytest.sendall(pid.to_bytes(4, signed=True))
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            pytest.sendall(code.to_bytes(4, signed=True))
        finally:
            os._exit(0)


def _periods(env):
    return {name: value for name, value in env.items() if name.startswith(PERIOD_PREFIX)}


def _exit_at_once():
    """Skip the freeing of each object, which would copy every page of the server's."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(_exit_code)


def _main():
    global _exit_code
    atexit.register(_exit_at_once)  # Registered first, so it runs last.
    channel, *streams = _be_template(*_serve())
    with socket.socket(fileno=channel) as pytest, pytest.makefile("rb") as incoming:
        request = json.load(incoming)
        _fork_and_watch(pytest)
    for number, file in enumerate(streams):
        os.dup2(file, number)
        os.close(file)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["arguments"]
    try:
        if request["script"]:
            runpy.run_path(request["script"], run_name="__main__")
        else:
            runpy.run_module(PACKAGE, run_name="__main__", alter_sys=True)
        _exit_code = 0
    except SystemExit as end:
        _exit_code = 1 if isinstance(end.code, str) else end.code or 0
        raise


_exit_code = 1
if __name__ == "__main__":
    _main()
