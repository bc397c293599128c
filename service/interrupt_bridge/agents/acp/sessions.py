"""An agent's sessions, as held turns and prompts. The connector and the proxy both feed this."""

from collections.abc import Callable
from dataclasses import dataclass, field

from interrupt_bridge import event_builders as build
from interrupt_bridge.errors import SettingError
from interrupt_bridge.lifecycle.properties import MAX_DIRECTORY
from interrupt_bridge.lifecycle.states import Reason
from interrupt_bridge.lifecycle.visible_text import digest
from interrupt_bridge.runtimes.acp import usage
from interrupt_bridge.runtimes.acp.messages import FORM
from interrupt_bridge.runtimes.acp.permissions import PermissionOffer
from interrupt_bridge.runtimes.acp.tool_calls import ToolCall
from interrupt_bridge.runtimes.forms import FormOffer
from interrupt_bridge.runtimes.held import (
    Decision,
    HeldPrompt,
    HeldPrompts,
    HeldTurn,
    Subagent,
    new_id,
    title_of,
)
from interrupt_bridge.runtimes.json_fields import Json, member, text
from interrupt_bridge.runtimes.json_rpc import Message
from interrupt_bridge.runtimes.offer import Offer, Unfit
from interrupt_bridge.runtimes.turn_output import TurnOutput
from interrupt_contracts.events import TerminalState

STATUSES = {"in_progress": "running", "completed": "completed", "failed": "error"}
MAX_CALLS = 200
MAX_WAITING = 1000
STOPS = {
    "max_tokens": "The model reached its limit of tokens",
    "max_turn_requests": "The agent reached its limit of requests in one turn",
    "refusal": "The agent refused to go on",
}


@dataclass(eq=False)
class Session:
    id: str
    directory: str | None
    title: str | None = None
    turn: HeldTurn | None = None
    output: TurnOutput | None = None
    prompted: bool = False
    """The agent has yet to reply to `session/prompt`."""
    canceled: bool = False
    """Until its next message, whatever it asks is refused unseen."""
    rejected: Offer | None = None
    """The latest request of this turn, if it was turned down."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    opened: Json = field(default_factory=dict)
    """The agent's reply when the connector opened it, which lists its options."""
    configured: bool = False
    """The connector's options are known to hold."""
    bill: usage.Bill = field(default_factory=usage.Bill)


@dataclass(eq=False)
class Waiting:
    session: Session
    offer: Offer
    prompt: HeldPrompt
    own_call: bool
    """The root agent announced the call itself, so the request is void once its turn has ended."""
    withdrawn: bool = False


class Sessions:
    def __init__(
        self, held: HeldPrompts, decided: Callable[[str, Waiting, Decision], None]
    ) -> None:
        """`decided` is called once for each request that was shown, with its JSON-RPC id."""
        self._held = held
        self._decided = decided
        self.known: dict[str, Session] = {}
        self.waiting: dict[str, Waiting] = {}
        self._parents: dict[str, Session] = {}
        """The root of each subagent that has a session of its own."""

    def open(self, session_id: str, directory: str | None) -> Session:
        directory = directory[:MAX_DIRECTORY] if directory else None
        session = self.known.setdefault(session_id, Session(session_id, directory))
        session.directory = directory or session.directory
        return session

    def begin(self, session: Session, message: str, task_id: str | None = None) -> None:
        if task_id and session.turn:
            self.end(session, "completed")
        session.title = session.title or title_of(message)
        session.prompted, session.canceled, session.rejected = True, False, None
        self._turn(session, task_id)

    def replied(self, session: Session, reply: Message) -> None:
        """The agent has answered `session/prompt`."""
        session.prompted = False
        if session.turn and session.output and (tokens := usage.tokens(reply.result)):
            session.output.used(tokens)
        stop, rejected = reply.result.get("stopReason"), session.rejected
        if session.canceled or (stop == "cancelled" and not rejected):
            self.end(session, "canceled")
        elif "error" in reply.body:
            # Reasonix ends its turn with an error when a question is declined.
            if isinstance(rejected, PermissionOffer) and rejected.is_reasonix_question:
                self.end(session, "completed")
            else:
                self.end(session, "failed", describe_error(reply))
        elif stop in ("end_turn", "cancelled"):  # Codex reports a rejection as a cancel.
            # A subagent in the background may still need its answer.
            self._withdraw(
                session, Reason.TURN_ENDED, lambda each: each.own_call or stop != "end_turn"
            )
            self._settle(session)
        else:
            self.end(session, "failed", STOPS.get(str(stop), f"The agent stopped: {stop!r:.100}"))

    def cancel(self, session: Session) -> None:
        session.canceled = True
        self._withdraw(session, Reason.CANCELED)
        self._settle(session)

    def end(
        self, session: Session, state: TerminalState, why: str | None = None, lost: bool = False
    ) -> None:
        turn, session.turn = session.turn, None
        if turn and session.output:
            session.output.finish_text()
            for each in self.waiting.values():
                each.withdrawn |= each.session is session
            self._held.end_turn(turn, state, why, Reason.RUNTIME_LOST if lost else None)

    def lose_all(self, why: str) -> None:
        for session in self.known.values():
            self.end(session, "failed", why, lost=True)
        self.known.clear()
        self._parents.clear()

    def withdraw(self, request_id: str, reason: str = Reason.CANCELED) -> None:
        if waiting := self.waiting.get(request_id):
            waiting.withdrawn = True
            self._held.withdraw(waiting.prompt, reason)

    def update(self, message: Message) -> None:
        session = self.known.get(message.session) or self._parents.get(message.session)
        if session is None:
            return
        news = member(message.params, "update")
        kind, call = news.get("sessionUpdate"), ToolCall(news)
        of_root = session.id == message.session and not call.parent
        output = session.output if session.turn and session.prompted and of_root else None
        if kind in ("tool_call", "tool_call_update"):
            call = self._remember(session, news, fresh=kind == "tool_call")
            if output and not call.parent:
                _show_call(output, call)
        elif kind == "agent_message_chunk" and output:
            output.text("text", text(member(news, "content"), "text"))
        elif kind == "agent_thought_chunk" and output:
            output.text("reasoning", text(member(news, "content"), "text"))
        elif kind == "usage_update" and of_root:
            if (cost := session.bill.increase(news)) is not None and output:
                output.used({}, cost)
        elif kind == "subagent_update":
            self._parents[text(news, "sessionId")] = session
        elif kind == "session_info_update" and of_root and (title := text(news, "title")[:200]):
            session.title = title
            if session.turn:
                session.turn.title = title
                self._held.emit(build.session_updated(session.turn.session_id, title=title))

    def show(self, request_id: str, message: Message) -> bool:
        """False if its turn has been canceled. Raises `Unfit` if it cannot be shown."""
        session = self.known.get(message.session) or self._parents.get(message.session)
        if session is None:
            raise Unfit("it names no session that is open")
        if session.canceled:
            return False
        if len(self.waiting) >= MAX_WAITING:
            raise Unfit(f"{MAX_WAITING} requests wait already")
        asked = member(message.params, "toolCall")
        earlier = session.calls.get(text(asked, "toolCallId"))
        (call := ToolCall(earlier.known if earlier else {})).merge(asked)
        offer: Offer
        if message.method == FORM:
            offer = FormOffer(message.params)
        else:
            offer = PermissionOffer(message.params, call, session.directory)
        subagent = _subagent(session, message.session, call)
        try:
            prompt = self._held.ask(self._turn(session), offer.ask, subagent=subagent)
        except SettingError as error:
            self._settle(session)
            raise Unfit(str(error)) from None
        own_call = earlier is not None and subagent is None
        self.waiting[request_id] = Waiting(session, offer, prompt, own_call)
        prompt.on_decided = lambda decision: self._on_decided(request_id, decision)
        return True

    def _on_decided(self, request_id: str, decision: Decision) -> None:
        waiting = self.waiting.pop(request_id)
        if not waiting.withdrawn:
            waiting.session.rejected = None if decision.approved else waiting.offer
        self._decided(request_id, waiting, decision)
        # Later, so that the event which resolves the prompt goes before the end of its task.
        waiting.prompt.decision.add_done_callback(lambda _: self._settle(waiting.session))

    def _turn(self, session: Session, task_id: str | None = None) -> HeldTurn:
        """Its open turn. A subagent that asks after its parent's turn gets a task of its own."""
        if session.turn is None:
            name = _as_id(session.id)
            session.turn = HeldTurn(
                name, task_id or new_id("task"), session.title, session.directory
            )
            session.output = TurnOutput(name, self._held.emit)
            self._held.open_turn(session.turn)
        return session.turn

    def _settle(self, session: Session) -> None:
        if not session.prompted and not any(w.session is session for w in self.waiting.values()):
            self.end(session, "canceled" if session.canceled else "completed")

    def _withdraw(
        self, session: Session, reason: str, which: Callable[[Waiting], bool] = lambda _: True
    ) -> None:
        for request_id, each in list(self.waiting.items()):
            if each.session is session and which(each):
                self.withdraw(request_id, reason)

    def _remember(self, session: Session, news: Json, *, fresh: bool) -> ToolCall:
        call = session.calls.pop(call_id := text(news, "toolCallId"), None)
        if call is None or fresh:
            call = ToolCall()
        call.merge(news)
        if text(news, "status") not in ("completed", "failed"):
            session.calls[call_id] = call
        if len(session.calls) > MAX_CALLS:
            del session.calls[next(iter(session.calls))]
        return call


def describe_error(reply: Message) -> str:
    error = member(reply.body, "error")
    data = member(error, "data")
    more = text(data, "details") or text(data, "message") or text(error, "data")
    said = ": ".join(filter(None, [text(error, "message") or "The agent failed", more]))[:2000]
    return f"{said} (the agent may need you to sign in)" if error.get("code") == -32000 else said


def _show_call(output: TurnOutput, call: ToolCall) -> None:
    known = call.known
    status = STATUSES.get(text(known, "status"), "pending")
    result = {"completed": "output", "error": "error"}.get(status)
    fields = {"title": text(known, "title"), "input": known.get("rawInput")}
    fields |= {result: call.words or known.get("rawOutput")} if result else {}
    output.tool(text(known, "toolCallId"), call.name, status, **fields)


def _subagent(session: Session, asker: str, call: ToolCall) -> Subagent | None:
    if asker != session.id:
        return Subagent(_as_id(asker), None)
    if call.parent:
        title = text(session.calls.get(call.parent, ToolCall()).known, "title")
        return Subagent(_as_id(f"{session.id}:{call.parent}"), title[:200] or None)
    return None


def _as_id(session_id: str) -> str:
    return session_id if 0 < len(session_id) <= 500 else digest(ascii(session_id).encode())
