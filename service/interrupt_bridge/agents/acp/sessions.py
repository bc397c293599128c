"""An agent's sessions, as held turns and prompts. The connector and the proxy both feed this."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from interrupt_bridge.agents.acp import modes, qwen_questions, turns, usage
from interrupt_bridge.agents.acp.messages import FORM, WITHDRAW, describe_error
from interrupt_bridge.agents.acp.permissions import PermissionOffer
from interrupt_bridge.agents.acp.session import Session, as_id
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.kit import oversized
from interrupt_bridge.agents.kit.forms import FormOffer
from interrupt_bridge.agents.kit.held import (
    EXPIRED,
    Decision,
    HeldPrompt,
    HeldPrompts,
    Subagent,
    title_of,
)
from interrupt_bridge.agents.kit.json_fields import member, text
from interrupt_bridge.agents.kit.json_rpc import Message, id_key
from interrupt_bridge.agents.kit.offer import Offer, TerminalOffer, Unfit
from interrupt_bridge.agents.runtime import NotSent
from interrupt_bridge.errors import SettingError
from interrupt_bridge.lifecycle.states import Reason
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import MAX_DIRECTORY, TerminalState

MAX_SESSIONS = 1000
MAX_SUBAGENTS = 10_000
MAX_WAITING = 200
MAX_WAITING_BYTES = 32 * 1024 * 1024
"""Both limits on waiting requests are for each session, so that one cannot crowd out another."""
STOPS = {
    "max_tokens": "The model reached its limit of tokens",
    "max_turn_requests": "The agent reached its limit of requests in one turn",
    "refusal": "The agent refused to go on",
}


@dataclass(eq=False)
class Waiting:
    session: Session
    offer: Offer
    request: Message
    size: int
    own_call: bool
    """The root agent announced the call itself, so the request is void once its turn has ended."""
    prompt: HeldPrompt | None = None
    """None while the disk is read for it."""
    reading: asyncio.Task[None] | None = None
    withdrawn: bool = False


class Sessions:
    def __init__(
        self,
        held: HeldPrompts,
        decided: Callable[[str, Waiting, Decision], None],
        reconfigured: Callable[[Session], None] = lambda _: None,
        has_editor: bool = False,
    ) -> None:
        """`decided` is called once for each request that `show` took, with its JSON-RPC id.

        `reconfigured` is called when a session's mode or options have changed. With `has_editor`,
        a request that cannot be shown still waits in the editor.
        """
        self._has_editor = has_editor
        self._held = held
        self._decided = decided
        self._reconfigured = reconfigured
        self.known: dict[str, Session] = {}
        self.waiting: dict[str, Waiting] = {}
        self._parents: dict[str, Session] = {}
        """The root of each subagent that has a session of its own."""

    def open(self, session_id: str, directory: str | None) -> Session:
        session = self.keep(self.known.get(session_id) or Session(self._held, session_id, None))
        if directory:
            session.conversation.directory = directory[:MAX_DIRECTORY]
        return session

    def keep(self, session: Session) -> Session:
        """Past the limit, the longest unused is forgotten. Its next message opens it again."""
        session = self.known.pop(session.id, session)
        if len(self.known) >= MAX_SESSIONS:
            idle = (each for each in self.known.values() if not each.turn)
            oldest = next(idle, None) or next(iter(self.known.values()))
            self.end(oldest, "failed", f"More than {MAX_SESSIONS} sessions are in a turn")
            del self.known[oldest.id]
        self.known[session.id] = session
        return session

    def waiting_for(self, prompt_id: str) -> tuple[str, Waiting] | None:
        """The request that is shown as this prompt, and its JSON-RPC id."""
        for request_id, waiting in self.waiting.items():
            if waiting.prompt and waiting.prompt.id == prompt_id:
                return request_id, waiting
        return None

    def begin(self, session: Session, message: str, task_id: str | None = None) -> None:
        if task_id and session.turn:
            self.end(session, "completed")
        session.conversation.title = session.conversation.title or title_of(message)
        session.prompted, session.canceled = True, False
        session.begin_turn(task_id)

    def replied(self, session: Session, reply: Message) -> None:
        """The agent has answered `session/prompt`."""
        session.prompted = False
        if tokens := usage.tokens(reply.result):
            session.conversation.output.used(tokens)
        stop, rejected = reply.result.get("stopReason"), session.rejected
        if session.canceled or (stop == "cancelled" and not rejected):
            self.end(session, "canceled")
        elif "error" in reply.body:
            # Reasonix ends its turn with an error when a question is declined.
            if isinstance(rejected, PermissionOffer) and rejected.is_reasonix_question:
                self.end(session, "completed")
            else:
                self.end(session, "failed", describe_error(reply))
        elif failure := session.transcript.failure:
            self.end(session, "failed", failure)
        elif stop in ("end_turn", "cancelled"):  # Codex reports a rejection as a cancel.
            # A subagent in the background may still need its answer.
            self._withdraw(
                session, Reason.TURN_ENDED, lambda each: each.own_call or stop != "end_turn"
            )
            session.conversation.finish()
        else:
            self.end(session, "failed", STOPS.get(str(stop), f"The agent stopped: {stop!r:.100}"))

    def cancel(self, session: Session) -> None:
        session.canceled = True
        self._withdraw(session, Reason.CANCELED)
        if not session.prompted:
            session.conversation.end("canceled")

    def end(
        self, session: Session, state: TerminalState, why: str | None = None, lost: bool = False
    ) -> None:
        self._withdraw(session, Reason.TURN_ENDED, lambda each: not each.prompt)
        for each in self.waiting.values():
            each.withdrawn |= each.session is session
        session.conversation.end(state, why, Reason.RUNTIME_LOST if lost else None)

    def lose_all(self, why: str) -> None:
        for session in self.known.values():
            self.end(session, "failed", why, lost=True)
        self.known.clear()
        self._parents.clear()

    def withdraw(self, request_id: str, reason: str = Reason.CANCELED) -> None:
        if waiting := self.waiting.get(request_id):
            waiting.withdrawn = True
            if waiting.prompt:
                self._held.withdraw(waiting.prompt, reason)
            else:
                self.on_decided(request_id, EXPIRED)

    def hear(self, message: Message) -> None:
        """Any request or notification of the agent's."""
        session = self._root_of(message)
        if message.method == WITHDRAW:
            self.withdraw(id_key(message.params.get("requestId")))
        elif session is None:
            return
        elif message.method == turns.QWEN_BEGINS:
            session.begin_own_turn()
        elif message.method == turns.QWEN_ENDS:
            self._end_own_turn(session, text(message.params, "reason"))
        elif message.method == "session/update" and message.oversized:
            session.calls.clear()  # It may have changed one of them.
            if session.turn:
                session.say(f"The bridge left out a message of the agent's: {oversized.WHY}.")
        elif message.method == "session/update":
            self._update(session, message)

    def declined(self, message: Message, why: str) -> None:
        """Tell of a request about which nobody could be asked."""
        self._held.not_shown(why)
        if session := self._root_of(message):
            request = message.params
            about = text(request, "message") or text(member(request, "toolCall"), "title")
            said = f' It said: "{about[:300]}"' if about else ""
            session.say(f"The bridge declined a request of the agent's: {why}.{said}")

    def show(self, request_id: str, message: Message) -> bool:
        """False if its turn has been canceled. Raises `Unfit` if it cannot be shown."""
        if message.oversized:
            raise Unfit(oversized.WHY)
        if (session := self._root_of(message)) is None:
            raise Unfit("it names no session that is open")
        if session.canceled:
            return False
        asked = member(message.params, "toolCall")
        earlier = session.calls.get(text(asked, "toolCallId"))
        size = message.size + (earlier.size if earlier else 0)
        sizes = [each.size for each in self.waiting.values() if each.session is session]
        if len(sizes) >= MAX_WAITING or (sizes and sum(sizes) + size > MAX_WAITING_BYTES):
            raise Unfit(f"its session has {MAX_WAITING} requests or 32 MiB waiting already")
        call = ToolCall(earlier.known if earlier else {})
        call.merge(asked)
        offer: Offer
        if message.method == FORM:
            offer = FormOffer(message.params)
        elif session.agent == "qwen" and qwen_questions.is_question(call):
            offer = qwen_questions.QwenQuestions(message.params, call)
        else:
            directory = session.conversation.directory
            offer = PermissionOffer(message.params, call, directory, session.agent)
        subagent = _subagent(session, message.session, call)
        own_call = earlier is not None and subagent is None
        waiting = Waiting(session, offer, request=message, size=size, own_call=own_call)
        if isinstance(offer, PermissionOffer) and offer.needs_disk:
            reading = self._ask_after_reading(request_id, waiting, offer, subagent)
            waiting.reading = asyncio.create_task(reading)
            session.conversation.keep_open_until(waiting.reading)
        else:
            self._ask(request_id, waiting, subagent)
        self.waiting[request_id] = waiting
        return True

    async def has_changed(self, answer: Answer) -> bool:
        """If an approval would now do something other than its prompt shows, ask again."""
        if not (Decision.of(answer).approved and (found := self.waiting_for(answer.request_id))):
            return False
        request_id, waiting = found
        offer, shown = waiting.offer, waiting.prompt
        if not (shown and isinstance(offer, PermissionOffer) and offer.needs_disk):
            return False
        try:
            await offer.read_disk()
            if offer.ask == shown.ask or shown.decision.done():
                return False
            self._ask(request_id, waiting, shown.subagent)
        except Unfit as error:
            raise NotSent(str(error)) from None
        shown.on_decided = None  # The agent's request goes on waiting.
        self._held.withdraw(shown, Reason.CHANGED)
        return True

    def leave_to_editor(self, request_id: str, message: Message, why: str) -> None:
        """Show what is known of a request that `show` has refused."""
        offer = TerminalOffer(self._held.not_shown(why, message.params))
        session = self._root_of(message)
        count = sum(each.session is session for each in self.waiting.values())
        if session and not session.canceled and count < MAX_WAITING:
            waiting = Waiting(session, offer, request=Message({}), size=0, own_call=False)
            self._ask(request_id, waiting, _subagent(session, message.session, ToolCall()))
            self.waiting[request_id] = waiting

    def on_decided(self, request_id: str, decision: Decision) -> None:
        waiting = self.waiting.pop(request_id)
        session, offer = waiting.session, waiting.offer
        if not waiting.withdrawn:
            session.rejected = None if decision.approved else offer
        if isinstance(offer, PermissionOffer) and (mode := offer.mode_chosen(decision)):
            # Claude's adapter does not report this switch.
            session.chosen_mode = session.settings["mode"] = mode
            self._reconfigured(session)
        if waiting.reading:
            waiting.reading.cancel()
        self._decided(request_id, waiting, decision)

    def _root_of(self, message: Message) -> Session | None:
        return self.known.get(message.session) or self._parents.get(message.session)

    def _end_own_turn(self, session: Session, reason: str) -> None:
        if session.conversation.working and not session.prompted:
            self.replied(session, Message({"result": {"stopReason": reason}}))

    def _update(self, session: Session, message: Message) -> None:
        news = member(message.params, "update")
        kind, call = news.get("sessionUpdate"), ToolCall(news)
        if is_call := kind in ("tool_call", "tool_call_update"):
            call = session.remember(news, message.size)
        elif kind == "subagent_update":
            self._parents[text(news, "sessionId")[:500]] = session
            if len(self._parents) > MAX_SUBAGENTS:
                del self._parents[next(iter(self._parents))]
        if session.id != message.session or call.parent:
            return
        if settings := modes.reported(news, self._held.provider):
            session.settings |= {k: v for k, v in settings.items() if k in session.guarded}
            self._reconfigured(session)
        else:
            session.publish(news, call if is_call else None)
        if session.agent == "claude" and turns.claude_is_done(news):
            self._end_own_turn(session, "end_turn")

    async def _ask_after_reading(
        self, request_id: str, waiting: Waiting, offer: PermissionOffer, subagent: Subagent | None
    ) -> None:
        try:
            await offer.read_disk()
            self._ask(request_id, waiting, subagent)
        except Exception as error:  # Nobody awaits this, and the agent must not wait unseen.
            if self._has_editor:
                outline = self._held.not_shown(why_unfit(error), waiting.request.params)
                waiting.offer = TerminalOffer(outline)
                self._ask(request_id, waiting, subagent)
            else:
                self.declined(waiting.request, why_unfit(error))
                self.withdraw(request_id)

    def _ask(self, request_id: str, waiting: Waiting, subagent: Subagent | None) -> None:
        try:
            waiting.prompt = waiting.session.conversation.ask(waiting.offer.ask, subagent=subagent)
        except SettingError as error:
            raise Unfit(str(error)) from None
        waiting.prompt.on_decided = lambda decision: self.on_decided(request_id, decision)

    def _withdraw(
        self, session: Session, reason: str, which: Callable[[Waiting], bool] = lambda _: True
    ) -> None:
        for request_id, each in list(self.waiting.items()):
            if each.session is session and which(each):
                self.withdraw(request_id, reason)


def why_unfit(error: Exception) -> str:
    return str(error) if isinstance(error, Unfit) else "it is malformed, or nested too deeply"


def _subagent(session: Session, asker: str, call: ToolCall) -> Subagent | None:
    if asker != session.id:
        return Subagent(as_id(asker), None)
    if call.parent:
        title = text(session.calls.get(call.parent, ToolCall()).known, "title")
        return Subagent(as_id(f"{session.id}:{call.parent}"), title[:200] or None)
    return None
