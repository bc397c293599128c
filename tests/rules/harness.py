"""Runs entries through decoding and the rules as a worker does, with a dict for Redis."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from interrupt_bridge.lifecycle import records, rules, tasks, wire
from interrupt_bridge.lifecycle.event import Event, Policy, Unusable
from interrupt_bridge.lifecycle.loaded_state import State, StatusChange
from interrupt_bridge.worker.decode import decode
from tests.support import events
from tests.support.model import check_promise, normalize

START = 1_767_225_600_000  # 2026-01-01T00:00:00Z
DAY = 86_400_000
POLICY = Policy("runtime-events", interrupt_ttl_ms=DAY, dedup_window_ms=DAY)

Json = dict[str, Any]


class Bridge:
    def __init__(self, *history: events.Event) -> None:
        self.store: dict[str, bytes] = {}
        self.log: list[Json] = []
        self.older_shape: list[Json] = []
        self.dead: list[str] = []
        self.commit_sizes: list[int] = []
        self.now = START
        self._entries = 0
        self.send(*history)

    def send(self, *sent: events.Event, **fields: str) -> list[str]:
        """Apply each event as a batch of its own. Return a line for each new status update."""
        before = len(self.log)
        for event in sent:
            self.batch([events.entry(event, **fields)])
        check_promise(self.log)
        return lines(self.log[before:])

    def batch(self, entries: Iterable[dict[Any, Any]]) -> None:
        state = State()
        for entry in entries:
            self._entries += 1
            fields = {_bytes(name): _bytes(value) for name, value in entry.items()}
            try:
                if event := decode(f"{self.now}-{self._entries}", fields):
                    state = self._apply(state, event)
            except Unusable as problem:
                self.dead.append(str(problem))
        self._commit(state)

    def load(self, state: State, keys: Iterable[str | None]) -> State:
        wanted = state.missing(key for key in keys if key)
        while wanted:
            wanted = state.fill(
                wanted, {key: self.record(key) for key in wanted if key in self.store}
            )
        return state

    def record(self, key: str) -> Any:
        return records.decode_record(key, self.store[key]) if key in self.store else None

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

    def _apply(self, state: State, event: Event) -> State:
        while True:
            self.load(state, event.keys())
            before = _snapshot(state)
            try:
                rules.apply(state, event, POLICY)
            except tasks.Unfinished:
                # Another worker may be the one to go on, so nothing is kept in memory.
                self._commit(state)
                state = State()
            except Unusable:
                assert _snapshot(state) == before, "a dead letter changed the state"
                raise
            else:
                return state

    def _commit(self, state: State) -> None:
        changes = state.drain()
        for key, record in zip(changes.keys, changes.records, strict=True):
            if record is None:
                self.store.pop(key, None)
            else:
                self.store[key] = records.encode_record(record)
        for key, record in state.records.items():
            kept = record and records.encode_record(record)
            assert kept == self.store.get(key), f"{key!r} was changed but not saved"
        self.commit_sizes.append(len(changes.updates))
        for update in changes.updates:
            offset = f"{self.now}-{len(self.log) + 1}"
            entry = wire.log_entry(update, POLICY.stream, offset)
            self.log.append(json.loads(msgspec.json.encode(entry)))
            if isinstance(update, StatusChange):
                self.older_shape.append(json.loads(wire.as_v03(entry, update.state)))


def run(entries: list[events.Entry], batch_size: int = 100) -> Bridge:
    bridge = Bridge()
    for start in range(0, len(entries), batch_size):
        bridge.batch(entries[start : start + batch_size])
    return bridge


def lines(log: list[Json]) -> list[str]:
    """Status updates in short, such as `working resolved per_1 replied once`."""
    names = ("state", "phase", "request_id", "resolution", "reply", "reason")
    return [" ".join(update[name] for name in names if name in update) for update in normalize(log)]


def _snapshot(state: State) -> tuple[bytes, list[str], int]:
    return (
        records.encode_record(state.records),
        [*state.changed, *state.changed_tasks],
        len(state.updates),
    )


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value
