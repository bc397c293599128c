"""The client's calls about tasks, which the gateway uses. They are not public."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from interrupt_bridge.client import snapshots
from interrupt_bridge.client.pushes import TaskPushes
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.client.scope import Scope, Sees
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.errors import AmbiguousId, RuntimeOffline
from interrupt_bridge.events.builders import never_started
from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.records import Latest, Session, Submission, Task
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.pushes import Pushes
from interrupt_bridge.store.stream import Store
from interrupt_bridge.store.submissions import Submissions
from interrupt_contracts.commands import Cancel, Prompt

CANCEL_SECONDS = 15

ListPosition = tuple[int, str]
"""A task's place in a listing: the time of its last status, and its id."""


@dataclass(frozen=True)
class Conversation:
    """What is known of a context."""

    latest: dict[str, tuple[str, Latest | None]]
    """By stream: the key of the last task that a client submitted to it, and that record."""
    open: Snapshot | None
    """Its open task, without the output."""
    text_digest: str | None
    """The digest of the text that began the open task, if a client submitted it."""
    session: Session | None
    """Its session, if that is remembered. One that was begun elsewhere has the context's id."""
    runtime: str | None = None
    """The runtime of that session, if a message has gone to it."""


@dataclass(frozen=True)
class Tasks:
    scope: Scope

    async def read(self, task_id: str, *, output: bool = True) -> Snapshot | None:
        read = await self.scope.each(lambda store: snapshots.read(store, task_id, output=output))
        visible = [
            snapshot
            for snapshot in read
            if snapshot and self.scope.sees(snapshot.stream, snapshot.task.runtime)
        ]
        if len(visible) > 1:
            streams = ", ".join(repr(snapshot.stream) for snapshot in visible)
            raise AmbiguousId(f"task {task_id!r} is known in several streams: {streams}")
        return visible[0] if visible else None

    async def of_message(self, digest: str) -> tuple[Snapshot | None, str]:
        """The task that this message has gone to, if any, and the digest to store it under.

        A digest that is taken by a task which this client cannot see is passed over.
        """
        stored = await self.scope.each(lambda store: store.record(records.message_key(digest)))
        for store, latest in zip(self.scope, stored, strict=True):
            if latest:
                snapshot = await snapshots.read(store, latest.task, output=False)
                if snapshot and self.scope.sees(snapshot.stream, snapshot.task.runtime):
                    return snapshot, digest
                return await self.of_message(digest + "+")
        return None, digest

    async def conversation(self, context_id: str) -> Conversation:
        each = await self.scope.each(
            lambda store: _conversation(store, self.scope.sees, context_id)
        )
        chosen = next((one for one in each if one.open), None)
        chosen = chosen or next((one for one in each if one.session), each[0])
        return replace(chosen, latest={k: v for one in each for k, v in one.latest.items()})

    async def page(
        self,
        wanted: Callable[[Task], bool] | None,
        after: ListPosition | None,
        count: int,
        output: bool,
    ) -> tuple[list[Snapshot], ListPosition | None, int]:
        """A page of tasks, latest status first; where the next begins; and how many there are."""
        candidates: list[tuple[ListPosition, Store]] = []
        total = 0
        of_streams = await self.scope.each(
            lambda store: _places(store, self._narrowed(store, wanted), after, count + 1)
        )
        for store, (places, matches) in zip(self.scope, of_streams, strict=True):
            candidates += ((place, store) for place in places)
            total += matches
        candidates.sort(key=lambda each: each[0], reverse=True)
        page = [
            await snapshots.read(store, place[1], output=output)
            for place, store in candidates[:count]
        ]
        following = candidates[count - 1][0] if len(candidates) > count else None
        return [snapshot for snapshot in page if snapshot], following, total

    def pushes(self, stream: str, task_id: str) -> TaskPushes:
        """For a task that the caller can see, or is about to begin."""
        store = Pushes(self.scope.stores[stream].connection, stream)
        return TaskPushes(store, task_id, self.scope.tokens.get(stream))

    def _narrowed(
        self, store: Store, wanted: Callable[[Task], bool] | None
    ) -> Callable[[Task], bool] | None:
        if self.scope.only is None:
            return wanted
        return lambda task: (
            self.scope.sees(store.stream, task.runtime) and (not wanted or wanted(task))
        )

    async def submit(
        self,
        runtime: RuntimeInfo,
        prompt: Prompt,
        digest: str,
        text_digest: str,
        known: Conversation,
        as_sent: dict[str, Any] | None = None,
    ) -> bool:
        """Queue a message that starts a task. False if its context has changed since `known`.

        `digest` identifies the whole message, for `of_message`. `as_sent` is its form in A2A.
        """
        self.scope.check("send", runtime.stream)
        if (token := self.scope.tokens.get(runtime.stream)) and token.name:
            prompt.sent_by = token.name
        plain = {
            "messageId": prompt.message_id,
            "role": "ROLE_USER",
            "parts": [{"text": prompt.text}],
        }
        opening = msgspec.json.encode(as_sent or plain).decode()
        latest, actor = known.latest[runtime.stream], self.scope.actor(runtime.stream)
        result = await self._submissions(runtime).submit(
            runtime.name, prompt, digest, text_digest, *latest, opening, actor
        )
        if result == "offline":
            raise RuntimeOffline(f"runtime {runtime.name!r} has just disconnected")
        return result != "changed"

    async def first_message(self, snapshot: Snapshot) -> dict[str, Any] | None:
        """The A2A message that began the task, if a client sent it."""
        opening = await self._submissions(snapshot).opening(snapshot.task.id)
        return dict(msgspec.json.decode(opening)) if opening else None

    async def submission(self, snapshot: Snapshot) -> Submission | None:
        key = records.submission_key(snapshot.task.id)
        submission: Submission | None = await self.scope.stores[snapshot.stream].record(key)
        return submission

    async def session(self, stream: str, runtime: str, session_id: str) -> Session | None:
        """A root session that has been heard of within the worker's `--dedup-window`."""
        key = records.session_key(runtime, session_id)
        session: Session | None = await self.scope.stores[stream].record(key)
        return (
            session if session and not session.parent and self.scope.sees(stream, runtime) else None
        )

    async def bound_session(self, runtime: RuntimeInfo, context_id: str) -> str | None:
        return await self._submissions(runtime).bound_session(runtime.name, context_id)

    async def bound_directory(self, runtime: RuntimeInfo, context_id: str) -> str | None:
        return await self._submissions(runtime).bound_directory(runtime.name, context_id)

    async def remember_message(self, snapshot: Snapshot, digest: str) -> None:
        """Note that a message went to this task, so that `of_message` finds a repeat."""
        await self._submissions(snapshot).remember_message(digest, snapshot.task.id)

    def _submissions(self, of: RuntimeInfo | Snapshot) -> Submissions:
        return self.scope.stores[of.stream].submissions

    async def cancel(self, snapshot: Snapshot) -> Snapshot:
        """Return the task once it has ended, or as it is when that takes too long."""
        self.scope.check("send", snapshot.stream)
        store, task = self.scope.stores[snapshot.stream], snapshot.task
        submission = Submission(task.at, task.id, task.runtime, task.context)
        events = never_started(submission, "canceled", "canceled")
        note = self.scope.actor(store.stream).note("cancel", runtime=task.runtime, task=task.id)
        withdrawn = task.state == TaskState.SUBMITTED and await store.submissions.withdraw(
            task.id, events, note
        )
        if ask := await store.asks.of_task(task.id):
            await store.asks.withdraw(ask, note)
        elif not withdrawn and not await store.commands.cancel(
            task.runtime, Cancel(task_id=task.id), note
        ):
            raise RuntimeOffline(f"no connector that can cancel is connected to {task.runtime!r}")
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                while not snapshot.task.ended:
                    await asyncio.sleep(0.05)
                    snapshot = await snapshots.read(store, task.id, output=False) or snapshot
        return await snapshots.read(store, task.id) or snapshot


async def _conversation(store: Store, sees: Sees, context_id: str) -> Conversation:
    key, last = records.context_key(context_id), None
    # As with a message, a context of the same name on a runtime that it cannot see is passed over.
    while record := await store.record(key):
        last = await snapshots.read(store, record.task, output=False)
        if not last or sees(store.stream, last.task.runtime):
            break
        key, last = key + records.SEPARATOR, None
    latest = {store.stream: (key, record)}
    if last and not last.task.ended:
        submission = await store.record(records.submission_key(last.task.id))
        return Conversation(latest, last, submission and submission.digest, None)
    resting, sent_to = None, None
    runtimes = {*await store.members(store.keys.runtimes), *await store.leases.all()}
    names = [name for name in runtimes if sees(store.stream, name)]
    sessions = await together(_session_of(store, name, context_id) for name in names)
    for runtime, (session, bound) in zip(names, sessions, strict=True):
        if session and session.task:
            running = await snapshots.read(store, session.task, output=False)
            return Conversation(latest, running, None, None)
        # Of several runtimes that know the context, that of its last message goes first.
        chosen = last and last.task.runtime == sent_to
        if session and not session.parent and not chosen:
            resting, sent_to = session, runtime if bound else None
    return Conversation(latest, None, None, resting, sent_to)


async def _session_of(store: Store, runtime: str, context_id: str) -> tuple[Session | None, bool]:
    """The context's session on this runtime, and whether a message has bound the two."""
    if bound := await store.submissions.bound_session(runtime, context_id):
        return await store.record(records.session_key(runtime, bound)), True
    return await _session_going_by(store, runtime, context_id), False


async def _session_going_by(store: Store, runtime: str, context_id: str) -> Session | None:
    """The session whose own context this is."""
    ids = context_id, context_id.removesuffix(records.linked_context(runtime, ""))
    sessions = await store.records([records.session_key(runtime, each) for each in ids])
    return next((each for each in sessions if each and each.own_context == context_id), None)


async def _places(
    store: Store, wanted: Callable[[Task], bool] | None, after: ListPosition | None, count: int
) -> tuple[list[ListPosition], int]:
    """At least the first `count` places after `after`, and the number of tasks that match."""
    keys = store.keys
    submitted = [records.submission_key(task_id) for task_id in await store.members(keys.submitted)]
    not_begun = [snapshots.not_begun(each) for each in await store.records(submitted) if each]
    matches = list(filter(wanted, not_begun))
    places, total = [(task.state_at, task.id) for task in matches], len(matches)
    places = [place for place in places if not after or place < after]
    count += len(places)
    # Counting the matches of a filter takes a look at every task.
    newest = after[0] if after and not wanted else "+inf"
    async for page in store.pages(keys.tasks, down_from=newest):
        for task in await store.records(list(map(records.task_key, page))):
            if snapshots.is_visible(task) and (not wanted or wanted(task)):
                total += 1
                if len(places) < count and (not after or (task.state_at, task.id) < after):
                    places.append((task.state_at, task.id))
        if not wanted and len(places) >= count:
            break
    return places, total if wanted else len(matches) + await store.size(keys.tasks)
