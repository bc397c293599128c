"""Sends a person's message: it begins a session, continues an idle one, or steers a running one."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex

from interrupt_bridge.client import overview, runtimes, turns
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.client.sessions import OFFLINE, OUTSIDE, MayContinue, Sessions, SessionView
from interrupt_bridge.client.tasks import Conversation
from interrupt_bridge.display.visible_text import digest
from interrupt_bridge.errors import BridgeError, RuntimeOffline, SettingError, UnknownRequest
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle.records import Session, task_key
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_contracts import api
from interrupt_contracts.commands import Prompt, Steer

STEER_SECONDS = 3.0
"""How long the sender waits to hear that a running turn has taken a message, or refused it."""

Confine = Callable[[Prompt, RuntimeInfo, Conversation], Awaitable[None]]
"""Holds a message to the directories in which a gateway lets its callers work."""


@dataclass(frozen=True)
class Sending:
    client: Client
    usual_runtime: str | None
    confine: Confine | None
    may_continue: MayContinue

    async def send(self, message: api.Message) -> api.Sent:
        if message.session_id and (message.context_id or not message.runtime):
            raise SettingError("give session_id with its runtime, and without context_id")
        offsets, message_id = await self.client.offsets(), self._id_of(message)
        while not (sent := await self._attempt(message, message_id, offsets)):
            pass
        if sent.steered:
            await self._await_receipt(sent, message_id)
        with suppress(BridgeError):  # The message is queued, whatever fails now.
            scope = self.client.scope
            store, counts = scope.stores[sent.stream], scope.only is None
            sent.warnings = await overview.about_workers(store, counts=counts)
        return sent

    def _id_of(self, message: api.Message) -> str:
        """The same only for a repeat: one sender, one id, and the same content."""
        if message.message_id is None:
            return token_hex(16)
        holder = self.client.scope.grant.holder if self.client.scope.grant else None
        return digest(ascii((holder, message.model_dump())).encode())[:32]

    async def _attempt(
        self, message: api.Message, message_id: str, offsets: dict[str, str]
    ) -> api.Sent | None:
        """None if the conversation has changed meanwhile."""

        def sent(stream: str, task_id: str, context: str, *, steered: bool = False) -> api.Sent:
            ids = {"task_id": task_id, "context_id": context, "stream": stream}
            return api.Sent(**ids, after=offsets[stream], warnings=[], steered=steered)

        tasks, sessions = self.client.tasks, Sessions(self.client.scope, self.may_continue)
        earlier, key = await tasks.of_message(message_id)
        if earlier:
            submission = await tasks.submission(earlier)
            began_it = submission is not None and submission.digest == message_id
            return sent(earlier.stream, earlier.task.id, earlier.task.context, steered=not began_it)
        target, context = None, message.context_id or f"ctx_{token_hex(6)}"
        if message.session_id and message.runtime:
            target = await sessions.find(message.runtime, message.session_id)
            context = target.session.context or target.session.own_context
        known = await tasks.conversation(context)
        if known.open and not target:
            task = known.open.task
            if task.state == TaskState.SUBMITTED or message.runtime not in (None, task.runtime):
                raise BridgeError(f"that conversation is still at task {task.id}")
            target = await sessions.find(task.runtime, task.root)
        if not target and known.session and known.session.own_context == context:
            target = await self._named_by_context(known.session, message.runtime)
        if target and (running := target.open_task):
            if why := sessions.why_no_messages(target):
                raise BridgeError(f"that conversation is still at task {running.id}. {why}")
            await self._steer(target, running.id, message, message_id, key)
            return sent(target.store.stream, running.id, running.context, steered=True)
        if known.open:
            raise BridgeError(f"that conversation is still at task {known.open.task.id}")
        prompt = Prompt(
            task_id=f"task_{token_hex(16)}",
            message_id=message_id,
            context_id=context,
            text=message.text,
            directory=message.directory,
            sent_by=message.sent_by,
        )
        name = message.runtime or (None if known.session else message.default_runtime)
        runtime = await self._address(prompt, name, known, target)
        is_queued = await tasks.submit(runtime, prompt, key, message_id, known)
        return sent(runtime.stream, prompt.task_id, context) if is_queued else None

    async def _named_by_context(self, session: Session, runtime: str | None) -> SessionView | None:
        """A reply to a terminal's session must not begin another on a different runtime."""
        with suppress(UnknownRequest):
            return await Sessions(self.client.scope).find(runtime or session.runtime, session.id)
        if runtime not in (None, session.runtime):
            raise SettingError(f"that context is a session of {session.runtime!r}, not {runtime!r}")
        return None

    async def _address(
        self, prompt: Prompt, name: str | None, known: Conversation, target: SessionView | None
    ) -> RuntimeInfo:
        """Choose the runtime, and give the command its session and directory."""
        if target:
            if why := Sessions(self.client.scope, self.may_continue).why_no_messages(target):
                raise _refusal(why)
            known = Conversation(known.latest, None, None, target.session)
        session, connected = known.session, await runtimes.connected(self.client.scope)
        if target:
            connected = [each for each in connected if each.stream == target.store.stream]
        wanted = name or (session.runtime if session else self.usual_runtime)
        if (runtime := runtimes.for_messages(connected, wanted)) is None:
            raise _no_recipient(connected, name or (session.runtime if session else None))
        declared = runtime.declared
        if session and session.runtime == runtime.name:
            if why := declared.refusals.get(session.id, declared.refusal):
                raise _refusal(why)
            if target or session.own_context == prompt.context_id:
                prompt.session_id = session.id
                # A reply would make no sense to a new session.
                prompt.same_session = "same_session" in declared.prompt_fields or None
        elif not declared.begins_sessions:
            raise SettingError(
                f"{runtime.name!r} only continues a session: give a --context from `sessions`"
            )
        if self.confine:
            await self.confine(prompt, runtime, known)
        if prompt.session_id and session:
            prompt.directory = session.directory or prompt.directory
        return runtime

    async def _steer(
        self, target: SessionView, task_id: str, message: api.Message, message_id: str, key: str
    ) -> None:
        scope, session = self.client.scope, target.session
        scope.check("send", target.store.stream)
        token = scope.tokens.get(target.store.stream)
        command = Steer(
            task_id=task_id,
            session_id=session.id,
            message_id=message_id,
            text=message.text,
            sent_by=(token and token.name) or message.sent_by,
        )
        actor = scope.actor(target.store.stream)
        if not await target.store.submissions.steer(session.runtime, command, key, actor):
            raise RuntimeOffline(f"runtime {session.runtime!r} has just disconnected")

    async def _await_receipt(self, sent: api.Sent, message_id: str) -> None:
        store, problem = self.client.scope.stores[sent.stream], None
        with suppress(TimeoutError, BridgeError):
            async with asyncio.timeout(STEER_SECONDS):
                async for _ in polls():
                    task = await store.record(task_key(sent.task_id))
                    for each in await turns.messages_of(store, task) if task else ():
                        if each.id == message_id:
                            sent.delivery, problem = each.delivery, each.problem
                    if sent.delivery in ("delivered", "failed"):
                        break
        if sent.delivery == "failed":
            raise BridgeError(f"the agent did not get the message: {problem}")


def _refusal(why: str) -> BridgeError:
    kind = {OFFLINE: RuntimeOffline, OUTSIDE: SettingError}.get(why, BridgeError)
    return kind(f"that session takes no message now. {why}")


def _no_recipient(connected: list[RuntimeInfo], name: str | None) -> BridgeError:
    able = ", ".join(repr(each.name) for each in connected if "prompt" in each.declared.commands)
    if not able:
        return RuntimeOffline("no agent that takes messages is connected: see `status`")
    return SettingError(
        f"{f'{name!r} takes no messages now: ' if name else ''}give --runtime, one of {able}"
    )
