"""What happens in one thread: its turns' items and requests become output and prompts."""

from interrupt_bridge.errors import SettingError
from interrupt_bridge.runtimes.base import Rejected
from interrupt_bridge.runtimes.codex import asks, async_questions
from interrupt_bridge.runtimes.codex.app_server import AppServer
from interrupt_bridge.runtimes.codex.async_questions import AsyncQuestion
from interrupt_bridge.runtimes.codex.conversations import Conversation
from interrupt_bridge.runtimes.codex.dialogs import Dialog, Place, RequestDialog
from interrupt_bridge.runtimes.held import EXPIRED, Subagent
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.json_rpc import Message, id_key
from interrupt_bridge.runtimes.offer import Unfit
from interrupt_bridge.runtimes.terminals import TerminalPrompts
from interrupt_contracts.events import TerminalState

ENDINGS: dict[str, TerminalState] = {"completed": "completed", "interrupted": "canceled"}
TOOL_CALL = "item/tool/call"
"""A request for the program that began the thread, and not for a person."""


class Turns:
    def __init__(
        self, held: TerminalPrompts, server: AppServer, thread: Json, conversation: Conversation
    ) -> None:
        self.conversation = conversation
        self.thread_id = text(thread, "id")
        self.running: str | None = None
        """The id of the turn in progress."""
        self.dialogs: dict[str, Dialog] = {}
        """By the id of the request, or of the question that is no request."""
        self._held = held
        self._server = server
        self._record = text(thread, "path")
        title = text(thread, "agentNickname") or text(thread, "agentRole") or None
        is_root = conversation.id == self.thread_id
        self._subagent = None if is_root else Subagent(self.thread_id, title)
        self._finished: str | None = None
        self._items: dict[str, Json] = {}
        """Those that have not ended."""
        self._left: set[str] = set()
        """The requests that only the terminal shows."""

    @property
    def waiting(self) -> bool:
        return any(not dialog.evidence.done() for dialog in self.dialogs.values())

    def catch_up(self, thread: Json, turn: Json) -> None:
        """Take in the latest turn, as it was when the thread was joined."""
        self._record = text(thread, "path") or self._record
        if not self._subagent:
            self.conversation.describe(thread)
        over = text(turn, "status") != "inProgress"
        # Then the thread is busy with something newer, and this turn is history.
        if not turn or (over and text(member(thread, "status"), "type") == "active"):
            return
        self._begin(turn)
        items = objects(turn, "items")
        answered = {name for item in items for name in async_questions.answered_in(item)}
        for item in items:
            # A message that is being written is empty here. Its end will give it whole.
            if item.get("text") != "":
                self._note(item, ended=text(item, "status") != "inProgress")
            if not over:
                self._ask_async(item, answered)
        if over:
            self._end(turn)

    def heard(self, message: Message) -> None:
        params = message.params
        if message.id is not None:
            self._requested(message, message.id)
            return
        match message.method:
            case "turn/started":
                self._begin(member(params, "turn"))
            case "item/started":
                self._note(member(params, "item"), ended=False)
            case "item/completed":
                self._item_ended(member(params, "item"))
            case "item/agentMessage/delta" if not self._subagent:
                self.conversation.add_text(text(params, "itemId"), text(params, "delta"))
            case "serverRequest/resolved":
                self._left.discard(name := id_key(params.get("requestId")))
                if isinstance(request := self.dialogs.get(name), RequestDialog):
                    request.resolved()
            case "turn/completed":
                if not self.running:
                    self._begin(member(params, "turn"))
                self._end(member(params, "turn"))
            case "thread/name/updated" if not self._subagent:
                self.conversation.describe({"name": params.get("threadName")})

    async def interrupt(self) -> bool:
        """False if it is not in a turn."""
        if not (turn_id := self.running):
            return False
        for dialog in (dialogs := list(self.dialogs.values())):
            dialog.aborting = True
        try:
            await self._server.call("turn/interrupt", threadId=self.thread_id, turnId=turn_id)
        except Rejected:
            for dialog in dialogs:
                dialog.aborting = False
            if self.running == turn_id:
                raise
        return True

    def unloaded(self) -> None:
        if self.running:
            self._end({"id": self.running, "status": "interrupted"})
        for dialog in self.dialogs.values():
            dialog.settle(EXPIRED)
        self.dialogs = {}

    def _begin(self, turn: Json) -> None:
        if text(turn, "id") not in (self.running, self._finished):
            self.running = text(turn, "id")
            self.dialogs = {n: d for n, d in self.dialogs.items() if not d.evidence.done()}
            if not self._subagent:
                self.conversation.begin()

    def _end(self, turn: Json) -> None:
        turn_id, state = text(turn, "id"), ENDINGS.get(text(turn, "status"), "failed")
        for name, dialog in list(self.dialogs.items()):
            if dialog.place.turn_id == turn_id:
                dialog.turn_ended(state)
                del self.dialogs[name]
        if turn_id == self.running:
            self.running, self._finished, self._items = None, turn_id, {}
            if not self._subagent:
                for item in objects(turn, "items"):
                    self.conversation.show(item, ended=True)
                self.conversation.end(state, text(member(turn, "error"), "message")[:4000] or None)

    def _note(self, item: Json, *, ended: bool) -> None:
        if ended:
            self._items.pop(text(item, "id"), None)
        else:
            self._items[text(item, "id")] = item
        if not self._subagent:
            self.conversation.show(item, ended=ended)

    def _item_ended(self, item: Json) -> None:
        answers = async_questions.answered_in(item)
        for name, dialog in self.dialogs.items():
            if isinstance(dialog, RequestDialog):
                dialog.item_ended(item)
            elif isinstance(dialog, AsyncQuestion) and name in answers:
                dialog.answered(answers[name])
        self._note(item, ended=True)
        self._ask_async(item, set())

    def _requested(self, message: Message, name: str) -> None:
        if isinstance(known := self.dialogs.get(name), RequestDialog):
            known.replayed()
        if known or name in self._left or message.method == TOOL_CALL:
            return
        # An item that asks again ends by its last answer, which says nothing of the earlier ones.
        for dialog in self.dialogs.values():
            if isinstance(dialog, RequestDialog) and dialog.item_id == message.params.get("itemId"):
                dialog.item_id = None
        try:
            asking = asks.of(message.method, message.params, self._items)
            prompt = self.conversation.ask(asking.ask, self._subagent)
        except (Unfit, SettingError) as error:
            self._left.add(name)
            self._held.not_shown(str(error))
        else:
            place = self._place(text(message.params, "turnId"))
            self.dialogs[name] = RequestDialog(place, prompt, message, asking, self._record)

    def _ask_async(self, item: Json, answered: set[str]) -> None:
        for name, ask in async_questions.asked_in(item).items():
            if self.running and name not in answered and name not in self.dialogs:
                try:
                    prompt = self.conversation.ask(ask, self._subagent)
                except SettingError as error:
                    self._held.not_shown(str(error))
                else:
                    self.dialogs[name] = AsyncQuestion(self._place(self.running), prompt, name, ask)

    def _place(self, turn_id: str) -> Place:
        return Place(self._held, self._server, self.thread_id, turn_id)
