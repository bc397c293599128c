"""One of Claude Code's prompts, from its hook until something shows that it is over."""

import asyncio
from collections.abc import Callable
from time import monotonic, time

from interrupt_bridge.agents.claude_code import asks, session_files
from interrupt_bridge.agents.claude_code.away import Away, KeyWatch
from interrupt_bridge.agents.claude_code.hook_socket import Hook
from interrupt_bridge.agents.claude_code.session_files import Status
from interrupt_bridge.agents.claude_code.transcript import Transcript
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import EXPIRED, UNKNOWN, Decision, Subagent
from interrupt_bridge.agents.kit.json_fields import Json, text
from interrupt_bridge.agents.kit.offer import Offer
from interrupt_bridge.agents.kit.terminals import EVIDENCE_SECONDS, TERMINAL_ONLY, Dialog
from interrupt_bridge.timing import DETAIL_SECONDS, LEASE_SECONDS

APPEAR_SECONDS = 5.0
"""A dialog that the status has not shown by then was answered before it could."""
STATUS_LAG_SECONDS = 0.4
TRANSCRIPT_LAGS = 0.1, 0.2
"""The pauses between looks for a call that is not in the transcript yet."""
OUT_OF_STEP_SECONDS = 2 * LEASE_SECONDS
"""Without Redis or a worker for this long, a hidden dialog goes back to the terminal."""


class HookDialog(Dialog):
    def __init__(
        self, conversation: Conversation, hook: Hook, on_screen: Callable[[], list["HookDialog"]]
    ) -> None:
        """`on_screen` gives the dialogs that its terminal shows."""
        event, agent = hook.event, text(hook.event, "agent_id")
        subagent = Subagent(f"{conversation.id}:{agent}", text(event, "agent_type"))
        super().__init__(conversation, subagent if agent else None, event)
        self.hook = hook
        self.call_id: str | None = None
        self.is_form = event["hook_event_name"] == "Elicitation"
        self.hides = hook.hides_dialog
        # So looks an MCP tool with `requiresUserInteraction`, which no hook can allow.
        is_mcp = text(event, "tool_name").startswith("mcp__")
        self.needs_terminal = is_mcp and event.get("permission_suggestions") == []
        self._on_screen = on_screen
        self._transcript = Transcript(event)
        self._showing: asyncio.Task[None] | None = None
        self._kept_for_away: tuple[Away, KeyWatch] | None = None
        self._alike: dict[str, Json] = {}
        """By id, the calls of its tool that have run while it did not know its own."""
        self._began = monotonic()
        self._since = time()
        self._seen_in_status = False
        self._status_at_answer: Status | None = None
        self._answered: float | None = None
        self._gone: float | None = None
        self._hook_lost: float | None = None
        hook.printed.add_done_callback(self._hook_ended)

    @property
    def hidden(self) -> bool:
        """The terminal does not show it for as long as the hook waits."""
        return self.hides and not self.hook.printed.done()

    @property
    def on_screen(self) -> bool:
        answered_unseen = self.hides and self.ours is not None
        return not (self.hidden or self._gone or answered_unseen or self.evidence.done())

    @property
    def explains_wait(self) -> bool:
        """A status of `waiting` may be this dialog's."""
        if self.ours is None:
            return self.on_screen
        return not (self._gone or _is_past(self._answered, EVIDENCE_SECONDS))

    def open(self, hidden_wait: float, away: Away, said: set[str]) -> None:
        """`said` has the ids of the model's replies whose text has been published."""
        self.hook.beat()  # From now on it outlasts a pause or a restart.
        if self.hides and away.on:
            self._kept_for_away = away, KeyWatch(self.hook.pid)
        expires_in = hidden_wait if self.hides and not away.on else None
        self._showing = asyncio.create_task(self._show_with_words(expires_in, said))
        self._showing.add_done_callback(self._release_unless_answerable)

    async def read(self) -> Offer:
        return await asks.of(self.hook.event)

    async def waits(self, answer: Decision) -> bool:
        self.look(self._status())
        if not (self._seen_in_status or self.hidden):
            await asyncio.sleep(STATUS_LAG_SECONDS)
            self.look(self._status())
        alive = session_files.is_alive(self.hook.pid)
        return alive and self._gone is None and not self.hook.printed.done()

    async def send(self, answer: Decision) -> bool:
        self._status_at_answer, self._answered = self._status(), monotonic()
        # The status is the session's, so it speaks for a dialog only if there is no other.
        others = [each for each in self._on_screen() if each is not self]
        seen_waiting = self.hidden or (not others and _is_waiting(self._status_at_answer))
        self.hook.decide_event(self.offer.result(answer))
        return seen_waiting and not self.needs_terminal

    def ignored_approval(self) -> bool:
        status = self._status()
        unmoved = status == self._status_at_answer and self._on_screen() == [self]
        return _is_waiting(status) and (self.needs_terminal or unmoved)

    def prompt_closed(self) -> None:
        answerable = self.prompt is not None and not self.prompt.ask.answer_in
        if self.hidden and answerable and self.conversation.turn:
            self.leave_to_terminal()  # Its dialog appears now.
        self.hook.release()

    def look(self, status: Status | None) -> None:
        """Catch up with what no hook tells."""
        self._look_for_denial()
        if self.hidden:
            self._since = time()
        elif _is_waiting(status):
            # A status from just before the dialog may have been taken for its end.
            self._gone = self._gone if self._seen_in_status else None
            self._seen_in_status = True
        elif status and (
            self._seen_in_status
            or status.since > self._since
            or time() > self._since + APPEAR_SECONDS
        ):
            self._gone = self._gone or monotonic()
        if self.ours is None:  # An answer of ours may still be waiting for its evidence.
            self._end_if_over()

    def call_ran(self, event: Json) -> None:
        if self.prompt and not self.is_form:
            self.settle(self.offer.decision(event, self.ours))
        # No form is shown while its hook waits, so the tool can only have gone on with our answer.
        self.settle(self.ours if self.is_form and self.ours is not None else UNKNOWN)

    def note_if_alike(self, event: Json) -> None:
        """An answer can change a call's arguments, and then only its batch tells whose it was."""
        same = all(event.get(name) == self.request.get(name) for name in ("agent_id", "tool_name"))
        if same and not self.call_id:
            self._alike[text(event, "tool_use_id")] = event

    def ended_unreported(self, batch: Hook, told: str) -> None:
        """A call that ends with no event of its own has not run, unless that event was lost."""
        if ran := self._alike.get(self.call_id or ""):
            self.call_ran(ran)
            return
        self._look_for_denial()
        if batch.lost_before == self.hook.lost_before:
            self._denied(told)
        self.settle(UNKNOWN)

    async def _show_with_words(self, expires_in: float | None, said: set[str]) -> None:
        words = self._transcript.words_before(self.call_id)
        for seconds in TRANSCRIPT_LAGS if self.call_id else ():
            if words is None:
                await asyncio.sleep(seconds)
                words = self._transcript.words_before(self.call_id)
        self.reason_given = words.text if words else ""
        if words and words.text and not self.subagent and words.message_id not in said:
            said.add(words.message_id)
            self.conversation.say(words.text)
        await self.show(expires_in)

    def _belongs_to_terminal(self) -> bool:
        """Whether a hidden dialog should appear before its time."""
        if self._kept_for_away:
            away, keys = self._kept_for_away
            return not away.on or keys.pressed()
        in_step_at = max(self._began, self.conversation.held.in_step_at)
        return _is_past(in_step_at, OUT_OF_STEP_SECONDS)

    def _end_if_over(self) -> None:
        gone = _is_past(self._gone, DETAIL_SECONDS)
        if (prompt := self.prompt) and not (prompt.ask.answer_in or prompt.decision.done()):
            # A yes in the terminal leaves the hook running.
            if (self._hook_lost and gone) or _is_past(self._hook_lost, DETAIL_SECONDS):
                self.settle(EXPIRED)
            elif self.hidden and self._belongs_to_terminal():
                self.conversation.held.withdraw(prompt, TERMINAL_ONLY)
        if gone:
            self.settle(UNKNOWN)

    def _release_unless_answerable(self, showing: asyncio.Task[None]) -> None:
        # If the connector is stopping, the hook waits for the next one.
        if not showing.cancelled() and (self.prompt is None or self.prompt.ask.answer_in):
            self.hook.release()
            showing.result()

    def _status(self) -> Status | None:
        return session_files.status(self.hook.config, self.hook.pid)

    def _look_for_denial(self) -> None:
        if self.call_id and (told := self._transcript.denial(self.call_id)) is not None:
            self._denied(told)

    def _denied(self, told: str) -> None:
        ours = self.ours
        if ours is not None and not ours.approved and told.strip() == asks.denial_text(ours):
            self.settle(ours)
        self.settle(Decision("reject"))

    def _hook_ended(self, printed: asyncio.Future[bool]) -> None:
        self._hook_lost = monotonic()
        if self.ours is not None and not printed.result():
            self.settle(UNKNOWN)  # Our answer may never have been printed.


def _is_waiting(status: Status | None) -> bool:
    return status is not None and status.word == "waiting"


def _is_past(moment: float | None, seconds: float) -> bool:
    return moment is not None and monotonic() - moment > seconds
