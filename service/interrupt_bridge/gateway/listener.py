"""The updates that wait for one HTTP stream. If it is behind, its deltas are joined."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.errors import BridgeError

MAX_BEHIND_BYTES = 8 * 1024 * 1024
JOIN_FROM = 32
"""A stream with fewer updates waiting gets each as it was logged."""
JOINED_CHARACTERS = 64 * 1024
GATHER_SECONDS = 0.05


class StreamBroken(BridgeError):
    """Updates were missed. Subscribing again gives a new snapshot."""


@dataclass(frozen=True, slots=True)
class Queued:
    """A log entry, and what a listener must know of it. All its listeners share one."""

    raw: bytes
    stream: str
    offset: str
    artifact_id: str | None = None
    """Set if it only adds `text` to this artifact."""
    text: str = ""

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        (update,) = msgspec.json.decode(raw).values()
        logged = update["metadata"]["bridge"]
        if update.get("append") and not update.get("lastChunk"):
            artifact = update["artifact"]
            text = artifact["parts"][0]["text"]
            return cls(raw, logged["stream"], logged["offset"], artifact["artifactId"], text)
        return cls(raw, logged["stream"], logged["offset"])


class Listener:
    def __init__(self) -> None:
        self._entries: deque[Queued] = deque()
        self._joined: deque[dict[str, Any]] = deque()
        self._bytes = 0
        self._pause = 0.0
        self._broken: str | None = None
        self._wake = asyncio.Event()

    def put(self, entry: Queued) -> bool:
        """False if the reader has fallen too far behind."""
        if self._bytes > MAX_BEHIND_BYTES:
            self.fail("this stream was read too slowly")
            return False
        self._entries.append(entry)
        self._bytes += len(entry.raw)
        self._wake.set()
        return True

    def fail(self, why: str) -> None:
        self._entries.clear()
        self._broken = why
        self._wake.set()

    async def next_after(self, snapshot: Snapshot) -> dict[str, Any]:
        """The next log entry that is newer than the snapshot."""
        while not self._joined:
            await self._wait()
            first = self._entries[0]
            # Another Redis stream may have a task with the same id.
            if first.stream != snapshot.stream or snapshot.includes(first.offset):
                self._take()
            elif first.artifact_id is None or len(self._entries) < JOIN_FROM:
                return _decoded(self._take())
            else:
                self._join(snapshot.stream)
        return self._joined.popleft()

    async def next(self) -> dict[str, Any]:
        await self._wait()
        return _decoded(self._take())

    async def _wait(self) -> None:
        # Writing to a socket seldom suspends, so a long queue would hold up every other caller.
        pause, self._pause = self._pause, 0
        await asyncio.sleep(pause)
        while not (self._entries or self._broken):
            self._wake.clear()
            await self._wake.wait()
        if self._broken:
            raise StreamBroken(f"{self._broken}: subscribe to the task again")

    def _take(self) -> Queued:
        entry = self._entries.popleft()
        self._bytes -= len(entry.raw)
        return entry

    def _join(self, stream: str) -> None:
        """Make one update for each artifact of the deltas at the front."""
        runs: dict[str, list[Queued]] = {}
        size = 0
        while self._entries and size < JOINED_CHARACTERS:
            entry = self._entries[0]
            if entry.artifact_id is None or entry.stream != stream:
                break
            # Each has the metadata of its last delta, so they go in the order of those.
            run = runs[entry.artifact_id] = runs.pop(entry.artifact_id, [])
            run.append(self._take())
            size += len(entry.text)
        for run in runs.values():
            self._joined.append(_decoded(run[-1]))
            (part,) = self._joined[-1]["artifactUpdate"]["artifact"]["parts"]
            part["text"] = "".join(entry.text for entry in run)
        if not self._entries:
            # The flood is likely to go on. Meanwhile the log is read, and other tasks are served.
            self._pause = GATHER_SECONDS


def _decoded(entry: Queued) -> dict[str, Any]:
    decoded: dict[str, Any] = msgspec.json.decode(entry.raw)
    return decoded
