"""The bridge's copy of what passes between an editor and its agent."""

import asyncio
from collections.abc import Callable

from interrupt_bridge.jobs import in_thread
from interrupt_bridge.runtimes.acp import messages
from interrupt_bridge.runtimes.acp.messages import FORM, PERMISSION
from interrupt_bridge.runtimes.acp.relay import Side
from interrupt_bridge.runtimes.acp.sessions import Sessions, Waiting
from interrupt_bridge.runtimes.base import Declaration
from interrupt_bridge.runtimes.held import Decision, HeldPrompts
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.json_rpc import Message, id_key
from interrupt_bridge.runtimes.offer import Unfit
from interrupt_contracts.commands import Answer

OPENING = ("session/new", "session/load", "session/resume", "session/fork")


class Mirror(HeldPrompts):
    """The editor has a dialog of its own, so a deadline only withdraws the bridge's copy."""

    def __init__(self, provider: str, answer: Callable[[str, Message, Json], bool]) -> None:
        """`answer` is `Relay.answer`."""
        super().__init__(provider)
        self.agreed = asyncio.Event()
        """Set once the two have agreed on the version that we know. Until then, nothing is read."""
        self._relay_answer = answer
        self._sessions = Sessions(self, self._forget)
        self._calls: dict[str, Message] = {}
        """The editor's requests whose replies matter."""
        self._requests: dict[str, Message] = {}
        """The agent's requests that are shown."""

    async def declare(self) -> Declaration:
        return Declaration(self.provider, passes_messages=False)

    async def answer(self, answer: Answer) -> bool:
        prompt = self.waiting.get(answer.request_id)
        found = [item for item in self._sessions.waiting.items() if item[1].prompt is prompt]
        if not found:
            return False
        ((request_id, waiting),) = found
        request, result = (
            self._requests[request_id],
            waiting.offer.result(decision := Decision.of(answer)),
        )
        # The agent may end its turn before we are back, and that must count as a rejection's doing.
        waiting.session.rejected = None if decision.approved else waiting.offer
        if taken := await in_thread(lambda: self._relay_answer(request_id, request, result)):
            self.decide(waiting.prompt, decision)
        return taken

    def heard(self, side: Side, message: Message) -> None:
        if side == "editor":
            self._from_editor(message)
        elif not message.method:
            if call := self._calls.pop(message.id or "", None):
                self._replied(call, message)
        elif self.agreed.is_set():
            self._from_agent(message)

    def agent_ended(self) -> None:
        self._sessions.lose_all("The agent exited, or the editor closed it")

    def _from_editor(self, message: Message) -> None:
        method, sessions = message.method, self._sessions
        if message.id and method in ("initialize", "session/prompt", *OPENING):
            self._calls[message.id] = message
        if not self.agreed.is_set():
            return
        if method == "session/prompt":
            words = " ".join(text(block, "text") for block in objects(message.params, "prompt"))
            sessions.begin(sessions.open(message.session, None), words)
        elif method == "session/cancel" and message.session in sessions.known:
            sessions.cancel(sessions.known[message.session])
        elif not method and (waiting := sessions.waiting.get(message.id or "")):
            self.decided_elsewhere(waiting.prompt, waiting.offer.decision(message.result))

    def _replied(self, call: Message, reply: Message) -> None:
        if call.method == "initialize":
            known = reply.result.get("protocolVersion") == messages.VERSION
            (self.agreed.set if known else self.agreed.clear)()
            name = text(member(reply.result, "agentInfo"), "name")
            self.provider = messages.provider_of(name) or self.provider
        elif call.method in OPENING and "error" not in reply.body:
            session_id = text(reply.result, "sessionId") or call.session
            self._sessions.open(session_id, text(call.params, "cwd"))
        elif call.method == "session/prompt":
            # A second message may have been queued behind the first, and shares its task.
            queued = [each.session for each in self._calls.values() if each.method == call.method]
            if call.session in self._sessions.known and call.session not in queued:
                self._sessions.replied(self._sessions.known[call.session], reply)

    def _from_agent(self, message: Message) -> None:
        if message.method == "session/update":
            self._sessions.update(message)
        elif message.method == messages.WITHDRAW:
            self._sessions.withdraw(id_key(message.params.get("requestId")))
        elif message.id in self._sessions.waiting:
            self._sessions.withdraw(message.id)
        elif message.id and message.method in (PERMISSION, FORM):
            try:
                if self._sessions.show(message.id, message):
                    self._requests[message.id] = message
            except (Unfit, RecursionError) as error:
                self.not_shown(str(error))

    def _forget(self, request_id: str, _: Waiting, __: Decision) -> None:
        del self._requests[request_id]
