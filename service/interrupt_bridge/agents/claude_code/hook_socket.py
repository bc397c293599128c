"""The connector's end of the hooks: a Unix socket that only this user can reach.

A hook sends its event's length and the values of `hook.VARIABLES`, each ended by a NUL, and then
the event. While it waits, it gets line feeds as a sign of life. A decision is JSON and a NUL, and
the hook sends one byte when it has printed that. A NUL alone lets the hook go. If the connection
just ends, the hook sends its event again, perhaps to the connector of a later release.
"""

import asyncio
import fcntl
import json
import logging
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from interrupt_bridge.agents.claude_code.hook import (
    MAX_EVENT_BYTES,
    SOCKET,
    VARIABLES,
    hides_dialog,
)
from interrupt_bridge.agents.claude_code.install import write_scripts
from interrupt_bridge.agents.claude_code.session_files import process_id
from interrupt_bridge.agents.kit.json_fields import Json, text
from interrupt_bridge.errors import SettingError

log = logging.getLogger(__name__)

READ_SECONDS = 2.0
BEAT_SECONDS = 0.25


def folder_in(state_dir: Path) -> Path:
    return state_dir.expanduser().resolve() / "claude-code"


class Hook:
    """One run of hook.py."""

    def __init__(self, event: Json, values: list[str], writer: asyncio.StreamWriter) -> None:
        self.event = event
        pid, config, foreground = values
        self.pid = process_id(pid)
        self.config = Path(config or "~/.claude").expanduser()
        self.hides_dialog = hides_dialog(event, foreground)
        self.waits = "bridge_hook" in event
        """It has no dialog, and waits for a decision because of Away or a Stop."""
        self.is_repeat = event.get("bridge_hook") == "again"
        """An earlier connector has had this event."""
        cap = text(event, "bridge_cap")[:9]
        self.block_cap = int(cap) if cap.isdecimal() else None
        self.printed: asyncio.Future[bool] = asyncio.Future()
        """Done when the hook has ended: whether it printed a decision first."""
        self.lost_before = 0
        """How many earlier events never arrived whole. A hook does not wait for a busy reader."""
        self._writer = writer
        self._decided = False

    def decide(self, output: Json) -> None:
        if not self._decided and not self._writer.is_closing():
            self._writer.write(json.dumps(output).encode() + b"\0")
        self._decided = True

    def decide_event(self, specific: Json, **common: str) -> None:
        """`specific` has the fields that belong to this kind of event."""
        name = {"hookEventName": self.event["hook_event_name"]}
        self.decide({"hookSpecificOutput": name | specific, **common})

    def release(self) -> None:
        """Let it end with no decision, unless it has one."""
        if not self._decided:
            _let_go(self._writer)

    def beat(self) -> None:
        if not self._decided and not self._writer.is_closing():
            self._writer.write(b"\n")


@contextmanager
def listening(folder: Path) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        try:
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            write_scripts(folder)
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
    """Call `heard` for each hook. One terminal's are in order, and wait for no other's."""
    in_order: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
    lost: Counter[str | None] = Counter()  # By process. None is for a hook that never named one.

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        pid = None
        with closing(writer):
            try:
                async with asyncio.timeout(READ_SECONDS):
                    size, *values = await _header(reader)
                pid = values[0]
                async with in_order.setdefault(pid, asyncio.Lock()), asyncio.timeout(READ_SECONDS):
                    hook = Hook(await _event(reader, int(size)), values, writer)
                    hook.lost_before = lost[pid] + lost[None]
                    heard(hook)
            except Exception as error:
                lost[pid] += 1
                log.warning("a hook is ignored", exc_info=error)
                if not isinstance(error, TimeoutError):  # As after a pause: it may try again.
                    _let_go(writer)
                return
            printed = False
            try:
                printed = await _until_it_ends(hook, reader)
            finally:
                hook.printed.set_result(printed)

    with closing(await asyncio.start_unix_server(handle, sock=listener)):
        await asyncio.Future()


def _let_go(writer: asyncio.StreamWriter) -> None:
    if not writer.is_closing():
        writer.write(b"\0")
        writer.close()


async def _header(reader: asyncio.StreamReader) -> list[str]:
    return [os.fsdecode((await reader.readuntil(b"\0"))[:-1]) for _ in range(len(VARIABLES) + 1)]


async def _event(reader: asyncio.StreamReader, size: int) -> Json:
    if not 0 < size <= MAX_EVENT_BYTES:
        raise ValueError("the event is empty or too large")
    return dict(json.loads(await reader.readexactly(size)))


async def _until_it_ends(hook: Hook, reader: asyncio.StreamReader) -> bool:
    with suppress(ConnectionError):
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT_SECONDS):
                    return bool(await reader.read(1))
            hook.beat()
    return False
