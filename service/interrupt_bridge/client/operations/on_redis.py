"""`Operations` on Redis, within a client's scope."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from interrupt_bridge.client import history, overview, requests, runtimes
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.operations import Records, Updates
from interrupt_bridge.client.policies import Notes
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.errors import BridgeError, UnknownRequest
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.stream import Store
from interrupt_contracts import api
from interrupt_contracts.events import DURABLE_ASK
from interrupt_contracts.sessions import SessionPage
from interrupt_contracts.updates import StatusUpdate

# These are imported where they are used, since `pending` starts sooner without them.
if TYPE_CHECKING:
    from interrupt_bridge.client.sending import Confine
    from interrupt_bridge.client.sessions import MayContinue, Sessions
    from interrupt_bridge.client.snapshots import Snapshot

EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class OnRedis:
    client: Client
    usual_runtime: str | None = None
    """Gets a message that names none."""
    confine: "Confine | None" = None
    may_continue: "MayContinue" = lambda *_: True

    def within(self, where: api.Where) -> Client:
        if where.stream is None:
            return self.client
        if where.stream not in self.client.scope.stores:
            raise UnknownRequest(f"this token has no stream {where.stream!r}")
        return self.client.of_stream(where.stream)

    async def doubts(self, where: api.Where) -> api.Doubts:
        scope = self.within(where).scope
        return api.Doubts(
            streams=await overview.about_streams(scope),
            runtimes=await overview.about_runtimes(scope),
        )

    async def pending(self, where: api.Where) -> AsyncGenerator[api.Waiting, None]:
        client = self.within(where)
        notes, known = Notes(client.scope), dict[tuple[str, str], RuntimeInfo | None]()

        async def read_ahead(store: Store) -> None:
            await notes.policy(store.stream)
            names = await store.members(store.keys.runtimes)
            declared = await runtimes.all_named(store, names)
            known.update({(store.stream, name): declared.get(name) for name in names})

        async for update in client.pending():
            if not known:
                await client.scope.each(read_ahead)
            if (runtime := (update.stream, update.metadata.bridge.runtime)) not in known:
                known[runtime] = await self._runtime_of(update)
            yield _waiting(update, known[runtime], await notes.of(update))

    async def prompt(self, which: api.WhichPrompt) -> api.Waiting:
        update = await self.within(which).interrupt(which.request_id, runtime=which.runtime)
        note = await Notes(self.client.scope).of(update)
        return _waiting(update, await self._runtime_of(update), note)

    async def _runtime_of(self, update: StatusUpdate) -> RuntimeInfo | None:
        store = self.client.scope.stores[update.stream]
        return await runtimes.named(store, update.metadata.bridge.runtime)

    async def answer(self, answer: api.Answer) -> api.Answered:
        client, reply = self.within(answer), answer.reply
        which = client.scope, answer.request_id, answer.runtime
        passed = bool(answer.message) and await _passes_message(client.scope, answer)
        await client.answer(**answer.model_dump(exclude={"stream"}))
        if reply == "always":
            with suppress(BridgeError):  # The answer has been taken, whatever fails now.
                if (await requests.find(*which)).request.detail == "once":
                    reply = "once"
        signer = client.scope.grant.holder if client.scope.grant else None
        return api.Answered(
            reply=reply,
            message_passed=passed,
            answered_by=signer or answer.answered_by,
        )

    async def completeness(self, where: api.Where) -> api.Completeness:
        client = self.within(where)
        since, cut = await client.history_complete_since(), await client.history_cut()
        # The number includes every runtime's records.
        is_hidden = cut and client.scope.only is not None
        return api.Completeness(complete_since=since, cut=None if is_hidden else cut)

    async def records(self, which: api.WhichRecords) -> Records:
        damaged: list[api.Unreadable] = []

        def note(stream: str, record_id: str) -> None:
            damaged.append(api.Unreadable(unreadable=record_id, stream=stream))

        since = which.since and min(max(which.since, EARLIEST), LATEST)
        query = history.Query(since, which.by, which.runtime, on_unreadable=note)
        async for page in history.pages(self.within(which).scope, query):
            yield [entry for _, entry in page]
        for each in damaged:
            yield each

    async def send(self, message: api.Message) -> api.Sent:
        from interrupt_bridge.client.sending import Sending

        sending = Sending(self.within(message), self.usual_runtime, self.confine, self.may_continue)
        return await sending.send(message)

    def sessions_of(self, where: api.Where) -> "Sessions":
        from interrupt_bridge.client.sessions import Sessions

        return Sessions(self.within(where).scope, self.may_continue)

    async def sessions(self, which: api.WhichSessions) -> SessionPage:
        return await self.sessions_of(which).page(which.runtime, which.after, which.limit)

    async def away(self, away: api.Away) -> api.AwaySet:
        names = await runtimes.set_away(self.within(away).scope, away.runtime, on=away.on)
        return api.AwaySet(runtimes=names)

    async def task(self, which: api.WhichTask, *, output: bool = False) -> "Snapshot":
        snapshot = await self.within(which).tasks.read(which.task_id, output=output)
        if snapshot is None:
            raise UnknownRequest("there is no such task")
        return snapshot

    async def updates(self, task: api.TaskAfter) -> Updates:
        snapshot = await self.task(task)

        def is_past_end(offset: str) -> bool:
            return snapshot.task.ended and position(offset) >= position(snapshot.offset)

        if is_past_end(task.after):
            return
        client = self.client.of_stream(snapshot.stream)
        async with aclosing(client.subscribe(task.after, artifacts=True)) as updates:
            async for update in updates:
                # An id may have been another runtime's, before that task was forgotten.
                is_seen = client.scope.sees(update.stream, update.metadata.bridge.runtime)
                if update.task_id == task.task_id and is_seen:
                    yield update
                    if isinstance(update, StatusUpdate) and update.final:
                        return
                if is_past_end(update.offset):
                    return

    async def cancel(self, task: api.WhichTask) -> api.Done:
        snapshot = await self.task(task)
        if not snapshot.task.ended and not (await self.client.tasks.cancel(snapshot)).task.ended:
            raise BridgeError("the cancel is queued, but not confirmed")
        return api.Done()

    async def dismiss(self, which: api.WhichRuntime) -> api.Done:
        await runtimes.dismiss(self.within(which).scope, which.runtime)
        return api.Done()


def _waiting(
    update: StatusUpdate, runtime: RuntimeInfo | None, note: api.PolicyNote | None
) -> api.Waiting:
    details = update.interrupt.details if update.interrupt else None
    return api.Waiting(
        update=update,
        answerable=_is_durable(update) or (runtime is not None and runtime.takes("answer")),
        passes_messages=requests.has_room_for_message(
            runtime.declared if runtime else None, details
        ),
        policy=note,
    )


async def _passes_message(scope: Scope, answer: api.Answer) -> bool:
    """A coding agent reads a message only with a rejection, and a program with any answer."""
    prompt = await requests.find(scope, answer.request_id, answer.runtime)
    is_read = answer.reply == "reject" or prompt.asked_by_program
    return is_read and await requests.passes_messages(prompt)


def _is_durable(update: StatusUpdate) -> bool:
    return update.metadata.shared.session.provider == DURABLE_ASK
