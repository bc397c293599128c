"""The consumers' and operators' side of a stream's keys."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat
from time import time
from typing import Any

from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle.records import (
    Request,
    Task,
    decode_record,
    page_key,
    request_key,
    task_key,
)
from interrupt_bridge.store import bounded, dead_letters
from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.dead_letters import DeadLetter
from interrupt_bridge.store.flat_lists import pairs
from interrupt_bridge.store.keys import asked_field, check_format, position
from interrupt_bridge.store.scripts import Script, StreamKeys

PAGE = 200
STUCK_MS = 400
SILENT_MS = 3000

_INSPECT, _RETRY, _NOW = Script("inspect"), Script("retry"), Script("now")
_SNAPSHOT, _APPLIED = Script("snapshot"), Script("applied")


@dataclass(frozen=True)
class StreamStatus:
    stream: str
    lag: int
    """Entries that have yet to be applied."""
    lost: int
    """Entries that were removed before they were applied."""
    pending: int
    oldest_pending_seconds: float
    open_tasks: int
    dead_letters: int
    workers: list[str]
    offset: str
    input_ahead_seconds: float
    """How far the input's ids are ahead of Redis's clock."""
    history_cut: int
    """Records that were removed from the history for lack of room, before their retention ended."""


class Reader(StreamKeys):
    async def fields(self, names: Sequence[str]) -> list[bytes | None]:
        """Fields of the state hash, all read at one instant."""
        if not names:
            return []
        encoded = map(str.encode, names)
        values: list[bytes | None] = await self.connection.call("HMGET", self.keys.state, *encoded)
        return values

    async def fields_with_offset(self, names: Sequence[str]) -> tuple[str, list[bytes | None]]:
        """The offset of the last update logged, and these fields as they were at that instant."""
        offset, *values = await self.run(_SNAPSHOT, *map(str.encode, names))
        return offset.decode(), values

    async def records(self, keys: Sequence[str]) -> list[Any]:
        stored = zip(keys, await self.fields(keys), strict=True)
        return [None if value is None else decode_record(key, value) for key, value in stored]

    async def check_format(self) -> None:
        check_format(self.stream, await self.connection.call("HGET", self.keys.meta, "format"))

    async def meta_number(self, field: str) -> int:
        """0 if no worker has written it. An auditor's Redis user has HMGET, and not HGET."""
        (stored,) = await self.connection.call("HMGET", self.keys.meta, field)
        return int(stored or 0)

    async def last_offset(self) -> str:
        """The offset of the last update ever logged, even if it has been trimmed."""
        if offset := await self.connection.call("HGET", self.keys.meta, "offset"):
            return str(offset.decode())
        try:
            info = await self.connection.call("XINFO STREAM", self.keys.log)
        except RedisUnavailable as error:
            if "no such key" in str(error):
                return "0-0"
            raise
        return str(info["last-generated-id"].decode())

    async def pages(
        self, key: str, *, down_from: int | str | None = None, first: int = PAGE
    ) -> AsyncIterator[list[str]]:
        """The members of a sorted set. One that keeps its score is neither missed nor repeated."""
        command, start, end = "ZRANGEBYSCORE", "0", "+inf"
        if down_from is not None:
            command, start, end = "ZREVRANGEBYSCORE", str(down_from), "0"
        for size in chain([first], repeat(PAGE)):
            page = await self.connection.call(
                command, key, start, end, "WITHSCORES", "LIMIT", 0, size
            )
            members, scores = page[::2], page[1::2]
            if len(members) == size:
                # The page may end among members with equal scores, so take all of those.
                last = scores[-1]
                members = members[: scores.index(last)]
                members += await self.connection.call(command, key, last, last)
                start = "(" + last.decode()
            yield [member.decode() for member in members]
            if len(scores) < size:
                return

    async def members(self, key: str) -> list[str]:
        return list(map(bytes.decode, await self.connection.call("ZRANGEBYSCORE", key, 0, "+inf")))

    async def size(self, key: str) -> int:
        return int(await self.connection.call("ZCOUNT", key, 0, "+inf"))

    async def waiting(self, task: Task) -> list[str]:
        """The ids of a task's pending requests, oldest first."""
        pages = await self.records([page_key(task.id, number) for number in task.pages])
        return [name for part in (*pages, task) if part for name in part.waiting]

    async def record(self, key: str) -> Any:
        return (await self.records([key]))[0]

    async def requests(self, runtime: str, ids: Iterable[str]) -> dict[str, Request | None]:
        names = list(ids)
        requests = await self.records([request_key(runtime, name) for name in names])
        return dict(zip(names, requests, strict=True))

    async def seconds_left(self, runtime: str, request_id: str) -> float | None:
        """Until a pending request's deadline, by Redis's clock."""
        key, now = request_key(runtime, request_id), await self.now()
        deadline = await self.connection.call("ZSCORE", self.keys.pending, key)
        return None if deadline is None else (float(deadline) - now) / 1000

    async def open_tasks(self, runtime: str) -> list[Task]:
        return [
            task
            async for page in self.pages(self.keys.open)
            for task in await self.records(list(map(task_key, page)))
            if task and task.runtime == runtime and not task.ended
        ]

    async def now(self) -> int:
        """Redis's clock, in Unix milliseconds."""
        return int(await self.run(_NOW))

    async def now_or_ours(self) -> int:
        """Redis's clock if this user may read it, which a subscriber may not. Else ours."""
        with suppress(RedisRefused):
            return await self.now()
        return int(time() * 1000)

    async def has_applied(self, entry: str) -> bool:
        """Whether all is applied up to an entry's id, or up to a time in the form of one."""
        return bool(await self.run(_APPLIED, wanted=entry))

    async def until_applied(self, entry: str | None = None) -> None:
        """Wait for the worker to reach this entry, or else the last that is there now."""
        entry = entry or f"{await self.now() + 1}-0"
        async for _ in polls():
            if await self.has_applied(entry):
                return

    async def is_stuck(self, now: int) -> bool:
        """Whether an event has waited too long for a worker, or none has swept of late."""
        return not await self.has_applied(f"{now - STUCK_MS}-0") or not await self.connection.call(
            "ZCOUNT", self.keys.workers, now - SILENT_MS, "+inf"
        )

    async def asked_updates(self, first: int = PAGE) -> AsyncIterator[list[bytes]]:
        """The asked update of each pending request, in pages. The oldest page is first."""
        async for keys in self.pages(self.keys.pending, first=first):
            names = list(map(asked_field, keys))
            yield list(filter(None, await bounded.fields(self, names)))

    async def status(self) -> StreamStatus:
        reply = await self.run(_INSPECT)
        now, flat, added, newest, dead, pending, tasks, oldest, workers = reply
        meta = pairs(flat)
        check_format(self.stream, meta.get(b"format"))
        request = await self.record(oldest.decode()) if oldest else None
        return StreamStatus(
            stream=self.stream,
            lag=max(added - int(meta.get(b"consumed", 0)), 0),
            lost=int(meta.get(b"lost", 0)),
            pending=pending,
            oldest_pending_seconds=max(now - request.at, 0) / 1000 if request else 0,
            open_tasks=tasks,
            dead_letters=dead,
            workers=sorted(worker.decode() for worker in workers),
            offset=meta.get(b"offset", b"0-0").decode(),
            input_ahead_seconds=max(position(newest.decode())[0] - now, 0) / 1000,
            history_cut=int(meta.get(b"history_cut", 0)),
        )

    async def dead_letters(self) -> AsyncIterator[DeadLetter]:
        """The dead letters there are now, oldest first. One that dies again is not revisited."""
        key, start, call = self.keys.dead, "-", self.connection.call
        newest = await call("XREVRANGE", key, "+", "-", "COUNT", 1)
        while newest and (page := await call("XRANGE", key, start, newest[0][0], "COUNT", 2)):
            for letter_id, fields in page:
                yield dead_letters.from_fields(letter_id, fields)
            start = "(" + page[-1][0].decode()

    async def drop(self, letter: DeadLetter) -> bool:
        """False if it is gone."""
        return bool(await self.connection.call("XDEL", self.keys.dead, letter.id))

    async def retry(self, letter: DeadLetter) -> bool:
        """Move a dead letter back to the input. False if it is gone."""
        fields = chain.from_iterable(letter.fields.items())
        return bool(await self.run(_RETRY, *fields, id=letter.id))
