"""The connector's end of the hooks: a Unix socket that only this user can reach.

A hook sends its event's length and the values of `hook.VARIABLES`, each ended by a NUL, and then
the event. While it waits, it gets line feeds as a sign of life. A decision is JSON and a NUL, and
the hook sends one byte when it has printed that. Closing the connection lets the hook go.
"""

import asyncio
import fcntl
import json
import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from pathlib import Path

from interrupt_bridge.errors import SettingError
from interrupt_bridge.runtimes.claude_code.hook import SOCKET, VARIABLES
from interrupt_bridge.runtimes.json_fields import Json

log = logging.getLogger(__name__)

MAX_BYTES = 64 * 1024 * 1024
READ_SECONDS = 2.0
BEAT_SECONDS = 0.25


def folder_in(state_dir: Path) -> Path:
    return state_dir.expanduser().absolute() / "claude-code"


class Hook:
    """One run of hook.py."""

    def __init__(self, event: Json, values: list[str], writer: asyncio.StreamWriter) -> None:
        self.event = event
        pid, config, foreground = values
        self.pid = int(pid) if pid.isdecimal() and 0 < int(pid) < 2**31 else None
        self.config = Path(config or "~/.claude").expanduser()
        self.foreground_only = foreground.lower() in ("1", "true", "yes", "on")
        self.printed: asyncio.Future[bool] = asyncio.Future()
        """Done when the hook has ended: whether it printed a decision first."""
        self.lost_before = 0
        """How many earlier events never arrived whole. A hook does not wait for a busy reader."""
        self._writer = writer
        self._decided = False

    def decide(self, output: Json) -> None:
        self._decided = True
        self._writer.write(json.dumps(output).encode() + b"\0")

    def release(self) -> None:
        """Let it end with no decision, unless it has one."""
        if not self._decided:
            self._writer.close()

    def beat(self) -> None:
        if not self._decided and not self._writer.is_closing():
            self._writer.write(b"\n")


@contextmanager
def listening(folder: Path) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        try:
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            folder.chmod(0o700)
            lock = stack.enter_context((folder / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (folder / SOCKET).unlink(missing_ok=True)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            with chdir(folder):  # A socket's path may only be about 100 bytes long.
                listener.bind(SOCKET)
            (folder / SOCKET).chmod(0o600)
            listener.listen()
        except BlockingIOError:
            raise SettingError(f"another connector serves the hooks in {folder}") from None
        except OSError as error:
            raise SettingError(f"--state-dir: cannot use {folder}: {error.strerror}") from None
        stack.callback((folder / SOCKET).unlink, missing_ok=True)
        yield listener


async def serve(listener: socket.socket, heard: Callable[[Hook], None]) -> None:
    """Call `heard` for each hook, in the order in which they connected."""
    in_order, lost = asyncio.Lock(), 0

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal lost
        with closing(writer):
            try:
                async with in_order, asyncio.timeout(READ_SECONDS):
                    (hook := await _read(reader, writer)).lost_before = lost
                    heard(hook)
            except Exception as error:
                lost += 1
                log.warning("a hook is ignored", exc_info=error)
                return
            printed = False
            try:
                printed = await _until_it_ends(hook, reader)
            finally:
                hook.printed.set_result(printed)

    with closing(await asyncio.start_unix_server(handle, sock=listener)):
        await asyncio.Future()


async def _read(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Hook:
    size, *values = [(await reader.readuntil(b"\0"))[:-1] for _ in range(len(VARIABLES) + 1)]
    if int(size) > MAX_BYTES:
        raise ValueError
    event = json.loads(await reader.readexactly(int(size)))
    return Hook(dict(event), list(map(os.fsdecode, values)), writer)


async def _until_it_ends(hook: Hook, reader: asyncio.StreamReader) -> bool:
    with suppress(ConnectionError):
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT_SECONDS):
                    return bool(await reader.read(1))
            hook.beat()
    return False
