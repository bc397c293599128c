"""The bridge's copy of what passes between an editor and its agent."""

import asyncio
from collections.abc import Callable

from interrupt_bridge.agents.acp import messages
from interrupt_bridge.agents.acp.input_pipe import READ_SECONDS, InputPipe
from interrupt_bridge.agents.acp.messages import FORM, PERMISSION
from interrupt_bridge.agents.acp.relay import Side
from interrupt_bridge.agents.acp.sessions import Sessions, why_unfit
from interrupt_bridge.agents.kit.held import Decision, HeldPrompts
from interrupt_bridge.agents.kit.json_fields import Json, objects, text
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.agents.kit.offer import Unfit
from interrupt_bridge.agents.runtime import Declaration, Receipt
from interrupt_bridge.jobs import in_thread
from interrupt_contracts.commands import Answer

OPENING = ("session/new", "session/load", "session/resume", "session/fork")
MAX_CALLS = 2000


class Mirror(HeldPrompts):
    """The editor has a dialog of its own, so a deadline only withdraws the bridge's copy."""

    def __init__(
        self, provider: str, answer: Callable[[str, Message, Json], bool], pipe: InputPipe
    ) -> None:
        """`answer` is `Relay.answer`."""
        super().__init__(provider)
        self.agreed = asyncio.Event()
        """Set once the two have agreed on the version that we know. Until then, nothing is read."""
        self._relay_answer = answer
        self._sessions = Sessions(self, lambda *_: None, has_editor=True)
        self._pipe = pipe
        self._calls: dict[str, Message] = {}
        """The editor's requests whose replies matter."""

    async def declare(self) -> Declaration:
        return Declaration(self.provider, passes_messages=False)

    async def answer(self, answer: Answer) -> Receipt:
        has_changed = await self._sessions.has_changed(answer)
        if has_changed or not (shown := self._sessions.waiting_for(answer.request_id)):
            return Receipt.REFUSED
        request_id, waiting = shown
        decision, prompt = Decision.of(answer), self.waiting[answer.request_id]
        if prompt.ask.answer_in:
            return Receipt.REFUSED
        result = waiting.offer.result(decision)
        # The agent may end its turn before we are back, and that must count as a rejection's doing.
        waiting.session.rejected = None if decision.approved else waiting.offer
        writing = in_thread(lambda: self._relay_answer(request_id, waiting.request, result))
        try:
            if not await asyncio.wait_for(writing, READ_SECONDS):
                return Receipt.REFUSED
        except TimeoutError:  # The pipe is full. The answer follows if the agent reads on.
            self.decide(prompt, decision)
            return Receipt.UNCONFIRMED
        self.decide(prompt, decision)
        return await self._pipe.receipt()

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
            # A message may hold files, of which nothing is needed later.
            about = {"sessionId": message.session, "cwd": text(message.params, "cwd")}
            self._calls[message.id] = Message({"method": method, "params": about})
            if len(self._calls) > MAX_CALLS:
                del self._calls[next(iter(self._calls))]
        if not self.agreed.is_set():
            return
        if method == "session/prompt":
            words = " ".join(text(block, "text") for block in objects(message.params, "prompt"))
            session = sessions.open(message.session, None)
            sessions.begin(session, words)
            session.conversation.typed(words.strip())
        elif method == "session/load" and (loaded := sessions.known.get(message.session)):
            if not loaded.turn:
                del sessions.known[loaded.id]  # Its history is replayed, and is no new turn.
        elif method == "session/cancel" and message.session in sessions.known:
            sessions.cancel(sessions.known[message.session])
        elif not method and (waiting := sessions.waiting.get(message.id or "")):
            decision = waiting.offer.decision(message.result)
            if waiting.prompt:
                self.decided_elsewhere(waiting.prompt, decision)
            else:
                sessions.on_decided(message.id or "", decision)

    def _replied(self, call: Message, reply: Message) -> None:
        if call.method == "initialize":
            known = reply.result.get("protocolVersion") == messages.VERSION
            (self.agreed.set if known else self.agreed.clear)()
            self.provider = messages.provider_of(reply.result) or self.provider
        elif call.method in OPENING and "error" not in reply.body:
            session_id = text(reply.result, "sessionId") or call.session
            self._sessions.open(session_id, text(call.params, "cwd"))
        elif call.method == "session/prompt":
            # A second message may have been queued behind the first, and shares its task.
            queued = [each.session for each in self._calls.values() if each.method == call.method]
            if call.session in self._sessions.known and call.session not in queued:
                self._sessions.replied(self._sessions.known[call.session], reply)

    def _from_agent(self, message: Message) -> None:
        self._sessions.hear(message)
        if message.id in self._sessions.waiting:
            self._sessions.withdraw(message.id)
        elif message.id and message.method in (PERMISSION, FORM):
            try:
                self._sessions.show(message.id, message)
            except (Unfit, RecursionError) as error:
                self._sessions.leave_to_editor(message.id, message, why_unfit(error))
