"""Runs entries through the worker's own cache, batch loop and rendering, and checks each step.

Nothing here speaks to Redis: records are kept in a dict, and updates in a list.
"""

import json
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any
from unittest.mock import patch

import msgspec

from interrupt_bridge.lifecycle import records, rules
from interrupt_bridge.lifecycle.event import Event, RuleSettings, Unusable, Verdict
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.store import dead_letters
from interrupt_bridge.store.commit import Draft, Head, Publishing
from interrupt_bridge.store.flat_lists import pairs
from interrupt_bridge.store.writer import Entry
from interrupt_bridge.worker.batch import Batch, Outcome, RuleFailed
from interrupt_bridge.worker.cache import Cache
from tests.support import events
from tests.support.model import check_promise, normalize

START = 1_767_225_600_000  # 2026-01-01T00:00:00Z
DAY = 86_400_000
SETTINGS = RuleSettings("runtime-events", interrupt_ttl_ms=DAY, dedup_window_ms=DAY)
# The log always holds A2A 1.0, so this gives both shapes of each status update.
PUBLISHING = Publishing(SETTINGS.stream, "channel", as_v03=True, interrupt_ttl_ms=DAY)

Json = dict[str, Any]


class Bridge:
    def __init__(self, *history: events.Event, one_worker: bool = False) -> None:
        """Each commit is made by a new worker with an empty cache, unless `one_worker` is set."""
        self.store: dict[str, bytes] = {}
        self.log: list[Json] = []
        self.older_shape: list[Json] = []
        self.dead: list[str] = []
        self.commit_sizes: list[int] = []
        self.now = START
        self._entries = 0
        self._one_worker = one_worker
        self._cache = Cache(self._fetch)
        self._head = Head(cursor="0-0", offset="0-0", revision="")
        self.send(*history)

    def send(self, *sent: events.Event, **fields: str) -> list[str]:
        """Apply each event as a batch of its own. Return a line for each new status update."""
        before = len(self.log)
        for event in sent:
            self.batch([events.entry(event, **fields)])
        check_promise(self.log)
        return lines(self.log[before:])

    def batch(self, entries: Iterable[dict[Any, Any]]) -> None:
        unread: list[Entry] = []
        for entry in entries:
            self._entries += 1
            fields = {_bytes(name): _bytes(value) for name, value in entry.items()}
            unread.append((f"{self.now}-{self._entries}", fields))
        try:
            with patch.object(rules, "apply", _apply_checked):
                while unread:
                    unread = self._work_on(unread)
        except RuleFailed as failure:
            raise failure.error from None

    def load(self, keys: Iterable[str], seen: Sequence[str] = ()) -> State:
        if not self._one_worker:
            self._cache.clear()
        _finish(self._cache.load(keys, seen))
        return self._cache.state

    def record(self, key: str) -> Any:
        return records.decode_record(key, self.store[key]) if key in self.store else None

    @property
    def stored(self) -> dict[str, bytes]:
        """`store`, to compare runs. A set's order depends on the hash seed, so sets are sorted."""
        fields = {key: msgspec.structs.astuple(self.record(key)) for key in self.store}
        return {
            key: records.encode_record([sorted(v) if isinstance(v, set) else v for v in values])
            for key, values in fields.items()
        }

    @property
    def updates(self) -> list[Json]:
        return [entry["statusUpdate"] for entry in self.log if "statusUpdate" in entry]

    @property
    def artifacts(self) -> list[Json]:
        return [entry["artifactUpdate"] for entry in self.log if "artifactUpdate" in entry]

    @property
    def task_ids(self) -> list[str]:
        return list(dict.fromkeys(update["taskId"] for update in self.updates))

    @property
    def interrupt(self) -> Json:
        """The latest interrupt block."""
        blocks = (update["metadata"]["shared"].get("interrupt") for update in self.updates[::-1])
        block: Json = next(filter(None, blocks))
        return block

    async def _fetch(self, keys: list[str]) -> dict[str, records.Record]:
        return {key: self.record(key) for key in keys if key in self.store}

    def _work_on(self, unread: list[Entry]) -> list[Entry]:
        """One worker's share of a batch. Return the entries that it leaves to the next."""
        batch = Batch(unread, self.now, failed={})
        state = self.load(batch.keys, batch.events)
        for outcome in batch.apply(state, SETTINGS, lambda now: Draft(self._head, now, PUBLISHING)):
            self._commit(state, outcome)
            unread = unread[len(outcome.applied) + len(outcome.others) :]
            if not self._one_worker:
                break
        return unread

    def _commit(self, state: State, outcome: Outcome) -> None:
        commit = outcome.to_commit(state, delivered=False)
        self._head = Head(commit.plan.cursor, commit.plan.offset, revision="")
        plan, stored = commit.plan, commit.records.splitlines()
        keys = plan.asked[1::2] + (msgspec.msgpack.decode(commit.keys) if commit.keys else [])
        stored += [plan.seen_record.encode()] * plan.seen
        assert keys[len(stored) :] == plan.deleted
        self.store.update(zip(keys, stored, strict=False))
        for key in plan.deleted:
            self.store.pop(key, None)
        assert state.seen <= self.store.keys()
        for key, record in state.records.items():
            assert record == self.record(key), f"{key!r} was changed but not saved"

        updates = commit.updates.splitlines()
        self.commit_sizes.append(len(updates))
        self.log += map(json.loads, updates)
        self.older_shape += map(json.loads, commit.plan.messages)
        for fields in outcome.dead:
            reason = dead_letters.from_fields(b"", pairs(fields)).reason
            assert not reason.startswith("internal error"), "decoding raised: see the log"
            self.dead.append(reason)


def run(entries: list[events.Entry], batch_size: int = 100, *, one_worker: bool = False) -> Bridge:
    bridge = Bridge(one_worker=one_worker)
    for start in range(0, len(entries), batch_size):
        bridge.batch(entries[start : start + batch_size])
    return bridge


def lines(log: list[Json]) -> list[str]:
    """Status updates in short, such as `working resolved per_1 replied once`."""
    names = ("state", "phase", "request_id", "resolution", "reply", "reason")
    return [" ".join(update[name] for name in names if name in update) for update in normalize(log)]


_apply = rules.apply


def _apply_checked(state: State, event: Event, settings: RuleSettings) -> Verdict:
    before = _snapshot(state)
    try:
        return _apply(state, event, settings)
    except Unusable:
        assert _snapshot(state) == before, "a dead letter changed the state"
        raise


def _finish(call: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine that never waits. An event loop for each would slow the tests down."""
    for _ in call.__await__():
        raise AssertionError("the call waited")


def _snapshot(state: State) -> tuple[bytes, list[str], int]:
    return (
        records.encode_record(state.records),
        [*state.changed, *state.changed_tasks, *state.deleted, *state.newly_seen],
        len(state.updates),
    )


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value
