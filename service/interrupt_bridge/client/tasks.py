"""The client's calls about tasks, which the gateway uses. They are not public."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from interrupt_bridge.client import snapshots
from interrupt_bridge.client.following import follow
from interrupt_bridge.client.pushes import TaskPushes
from interrupt_bridge.client.requests import Sees, sees_all
from interrupt_bridge.client.screens import ScreenClient
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.errors import AmbiguousId, RuntimeOffline
from interrupt_bridge.event_builders import never_started
from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.records import Latest, Session, Submission, Task
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.store.pushes import Pushes
from interrupt_contracts.commands import Cancel, Connector, Prompt

CANCEL_SECONDS = 15

ListPosition = tuple[int, str]
"""A task's place in a listing: the time of its last status, and its id."""


@dataclass(frozen=True)
class Connected:
    """A runtime whose connector holds its lease."""

    stream: str
    name: str
    declared: Connector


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


def runtime_for_messages(connected: list[Connected], name: str | None) -> Connected | None:
    """The runtime that is named, else the only one that takes messages, else `default`."""
    able = [each for each in connected if "prompt" in each.declared.commands]
    if name or len(able) > 1:
        able = [each for each in able if each.name == (name or "default")]
    return able[0] if able else None


class TaskClient(ScreenClient):
    async def entries(self, after: dict[str, str]) -> AsyncGenerator[bytes, None]:
        """Like `subscribe` with artifacts, but yields each entry as its JSON bytes."""
        return follow(await self._starts(after))

    async def connected(self) -> list[Connected]:
        found = []
        for stream, mailbox in self._mailboxes.items():
            now, declared = await mailbox.now(), await mailbox.connectors()
            found += [Connected(stream, name, c) for name, c in declared.items() if c.until > now]
        return [each for each in found if self._sees(each.stream, each.name)]

    async def knows(self, runtime: str) -> bool:
        """Whether a runtime has a declaration, or has asked of late."""
        for stream, mailbox in self._mailboxes.items():
            if self._sees(stream, runtime) and (
                await mailbox.connector(runtime)
                or runtime in await mailbox.members(mailbox.keys.runtimes)
            ):
                return True
        return False

    async def task(self, task_id: str, *, output: bool = True) -> Snapshot | None:
        read = [
            await snapshots.read(box, task_id, output=output) for box in self._mailboxes.values()
        ]
        found = [
            snapshot
            for snapshot in read
            if snapshot and self._sees(snapshot.stream, snapshot.task.runtime)
        ]
        if len(found) > 1:
            streams = ", ".join(repr(snapshot.stream) for snapshot in found)
            raise AmbiguousId(f"task {task_id!r} is known in several streams: {streams}")
        return found[0] if found else None

    async def task_of_message(self, digest: str) -> tuple[Snapshot | None, str]:
        """The task that this message has gone to, if any, and the digest to store it under.

        A digest that is taken by a task which this client cannot see is passed over.
        """
        for mailbox in self._mailboxes.values():
            if latest := await mailbox.record(records.message_key(digest)):
                found = await snapshots.read(mailbox, latest.task, output=False)
                if found and self._sees(found.stream, found.task.runtime):
                    return found, digest
                return await self.task_of_message(digest + "+")
        return None, digest

    async def conversation(self, context_id: str) -> Conversation:
        each = [
            await _conversation(box, self._sees, context_id) for box in self._mailboxes.values()
        ]
        found = next((one for one in each if one.open), None)
        found = found or next((one for one in each if one.session), each[0])
        return replace(found, latest={k: v for one in each for k, v in one.latest.items()})

    async def tasks(
        self,
        wanted: Callable[[Task], bool] | None,
        after: ListPosition | None,
        count: int,
        output: bool,
    ) -> tuple[list[Snapshot], ListPosition | None, int]:
        """A page of tasks, latest status first; where the next begins; and how many there are."""
        found: list[tuple[ListPosition, Mailbox]] = []
        total = 0
        for mailbox in self._mailboxes.values():
            places, matches = await _places(
                mailbox, self._narrowed(mailbox, wanted), after, count + 1
            )
            found += ((place, mailbox) for place in places)
            total += matches
        found.sort(key=lambda each: each[0], reverse=True)
        page = [await snapshots.read(box, place[1], output=output) for place, box in found[:count]]
        following = found[count - 1][0] if len(found) > count else None
        return [snapshot for snapshot in page if snapshot], following, total

    def pushes(self, snapshot: Snapshot) -> TaskPushes:
        store = Pushes(self._connection, snapshot.stream)
        return TaskPushes(store, snapshot.task.id, self.tokens.get(snapshot.stream))

    def sees_runtime(self, name: str) -> bool:
        return any(self._sees(stream, name) for stream in self._mailboxes)

    def _check_may_send(self, stream: str) -> None:
        if self._grant:
            self._grant.check("send", stream)

    def _narrowed(
        self, mailbox: Mailbox, wanted: Callable[[Task], bool] | None
    ) -> Callable[[Task], bool] | None:
        if self._sees is sees_all:
            return wanted
        return lambda task: (
            self._sees(mailbox.stream, task.runtime) and (not wanted or wanted(task))
        )

    async def submit(
        self,
        runtime: Connected,
        prompt: Prompt,
        digest: str,
        text_digest: str,
        known: Conversation,
        as_sent: dict[str, Any] | None = None,
    ) -> bool:
        """Queue a message that starts a task. False if its context has changed since `known`.

        `digest` identifies the whole message, for `task_of_message`. `as_sent` is its form in A2A.
        """
        self._check_may_send(runtime.stream)
        mailbox = self._mailboxes[runtime.stream]
        plain = {
            "messageId": prompt.message_id,
            "role": "ROLE_USER",
            "parts": [{"text": prompt.text}],
        }
        opening = msgspec.json.encode(as_sent or plain).decode()
        result = await mailbox.submit(
            runtime.name, prompt, digest, text_digest, *known.latest[runtime.stream], opening
        )
        if result == "offline":
            raise RuntimeOffline(f"runtime {runtime.name!r} has just disconnected")
        return result != "changed"

    async def first_message(self, snapshot: Snapshot) -> dict[str, Any] | None:
        """The A2A message that began the task, if a client sent it."""
        chunk = await self._mailboxes[snapshot.stream].record(records.opening_key(snapshot.task.id))
        return dict(msgspec.json.decode(chunk.pieces[0].content)) if chunk else None

    async def submission(self, snapshot: Snapshot) -> Submission | None:
        key = records.submission_key(snapshot.task.id)
        found: Submission | None = await self._mailboxes[snapshot.stream].record(key)
        return found

    async def session(self, stream: str, runtime: str, session_id: str) -> Session | None:
        """A root session that has been heard of within the worker's `--dedup-window`."""
        found: Session | None = await self._mailboxes[stream].record(
            records.session_key(runtime, session_id)
        )
        return found if found and not found.parent and self._sees(stream, runtime) else None

    async def bound_session(self, runtime: Connected, context_id: str) -> str | None:
        """The session of a context's last message. It is remembered for longer than its record."""
        return await self._mailboxes[runtime.stream].bound_session(runtime.name, context_id)

    async def bound_directory(self, runtime: Connected, context_id: str) -> str | None:
        return await self._mailboxes[runtime.stream].bound_directory(runtime.name, context_id)

    async def remember_message(self, snapshot: Snapshot, digest: str) -> None:
        """Note that a message went to this task, so that `task_of_message` finds a repeat."""
        await self._mailboxes[snapshot.stream].remember_message(digest, snapshot.task.id)

    async def cancel(self, snapshot: Snapshot) -> Snapshot:
        """Return the task once it has ended, or as it is when that takes too long."""
        self._check_may_send(snapshot.stream)
        mailbox, task = self._mailboxes[snapshot.stream], snapshot.task
        submission = Submission(task.at, task.id, task.runtime, task.context)
        events = never_started(submission, "canceled", "canceled")
        withdrawn = task.state == TaskState.SUBMITTED and await mailbox.take(task.id, events)
        if not withdrawn and not await mailbox.cancel(task.runtime, Cancel(task_id=task.id)):
            raise RuntimeOffline(f"no connector that can cancel is connected to {task.runtime!r}")
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                while not snapshot.task.ended:
                    await asyncio.sleep(0.05)
                    snapshot = await snapshots.read(mailbox, task.id, output=False) or snapshot
        return await snapshots.read(mailbox, task.id) or snapshot


async def _conversation(mailbox: Mailbox, sees: Sees, context_id: str) -> Conversation:
    key, last = records.context_key(context_id), None
    # As with a message, a context of the same name on a runtime that it cannot see is passed over.
    while record := await mailbox.record(key):
        last = await snapshots.read(mailbox, record.task, output=False)
        if not last or sees(mailbox.stream, last.task.runtime):
            break
        key, last = key + records.SEPARATOR, None
    latest = {mailbox.stream: (key, record)}
    if last and not last.task.ended:
        submission = await mailbox.record(records.submission_key(last.task.id))
        return Conversation(latest, last, submission and submission.digest, None)
    resting, sent_to = None, None
    runtimes = {*await mailbox.members(mailbox.keys.runtimes), *await mailbox.connectors()}
    for runtime in (name for name in runtimes if sees(mailbox.stream, name)):
        bound = await mailbox.bound_session(runtime, context_id)
        session = await mailbox.record(records.session_key(runtime, bound or context_id))
        if session and session.task:
            open = await snapshots.read(mailbox, session.task, output=False)
            return Conversation(latest, open, None, None)
        # Of several runtimes that know the context, that of its last message goes first.
        chosen = last and last.task.runtime == sent_to
        if session and not session.parent and not chosen:
            resting, sent_to = session, runtime if bound else None
    return Conversation(latest, None, None, resting, sent_to)


async def _places(
    mailbox: Mailbox, wanted: Callable[[Task], bool] | None, after: ListPosition | None, count: int
) -> tuple[list[ListPosition], int]:
    """At least the first `count` places after `after`, and the number of tasks that match."""
    keys = mailbox.keys
    waiting = await mailbox.records(
        list(map(records.submission_key, await mailbox.members(keys.submitted)))
    )
    matches = [
        t for t in map(snapshots.not_begun, filter(None, waiting)) if not wanted or wanted(t)
    ]
    places, total = [(task.state_at, task.id) for task in matches], len(matches)
    places = [place for place in places if not after or place < after]
    count += len(places)
    # Counting the matches of a filter takes a look at every task.
    newest = after[0] if after and not wanted else "+inf"
    async for page in mailbox.pages(keys.tasks, down_from=newest):
        for task in await mailbox.records(list(map(records.task_key, page))):
            if snapshots.is_visible(task) and (not wanted or wanted(task)):
                total += 1
                if len(places) < count and (not after or (task.state_at, task.id) < after):
                    places.append((task.state_at, task.id))
        if not wanted and len(places) >= count:
            break
    return places, total if wanted else len(matches) + await mailbox.size(keys.tasks)
