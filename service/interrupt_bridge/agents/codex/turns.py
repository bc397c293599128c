"""What happens in one thread: its turns' items and requests become output and prompts."""

from interrupt_bridge.agents.codex import async_questions
from interrupt_bridge.agents.codex.app_server import AppServer
from interrupt_bridge.agents.codex.async_questions import AsyncQuestion
from interrupt_bridge.agents.codex.conversations import TOOLS, ThreadConversation
from interrupt_bridge.agents.codex.dialogs import Place, RequestDialog, TurnDialog
from interrupt_bridge.agents.codex.plans import PlanQuestion, is_unread
from interrupt_bridge.agents.kit.held import EXPIRED, Subagent
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.json_rpc import Message, id_key
from interrupt_bridge.agents.runtime import NotSent, Rejected
from interrupt_contracts.events import TerminalState

ENDINGS: dict[str, TerminalState] = {"completed": "completed", "interrupted": "canceled"}
FOR_PROGRAMS = ("item/tool/call", "account/chatgptAuthTokens/refresh", "attestation/generate")
"""Requests for the program that began the thread, and not for a person."""


class Turns:
    def __init__(self, server: AppServer, thread: Json, conversation: ThreadConversation) -> None:
        self.conversation = conversation
        self.thread_id = text(thread, "id")
        self.running: str | None = None
        """The id of the turn in progress."""
        self.dialogs: dict[str, TurnDialog] = {}
        """By the id of the request, or of the question that is no request."""
        self._server = server
        self._record = text(thread, "path")
        title = text(thread, "agentNickname") or text(thread, "agentRole") or None
        is_root = conversation.id == self.thread_id
        self.subagent = None if is_root else Subagent(self.thread_id, title)
        self._root = ""
        self._words: str | None = None
        """The last text, until a call that followed it has ended."""
        self._finished: str | None = None
        self._items: dict[str, Json] = {}
        """The items that have not ended, by id."""
        self.plan = PlanQuestion(server, conversation)

    @property
    def waiting(self) -> bool:
        return any(not dialog.evidence.done() for dialog in self.dialogs.values())

    def recall(self, turn: Json) -> None:
        """Take in an unread turn from before the connector's time. Its plan may still wait."""
        for item in objects(turn, "items") if turn.get("status") == "completed" else []:
            self.plan.note(item)
        self.plan.update(unread=True)

    async def catch_up(self, thread: Json, turn: Json) -> None:
        """Take in the latest turn, as it was when the thread was joined."""
        self._record = text(thread, "path") or self._record
        if not self.subagent:
            self.conversation.describe(thread)
        over = text(turn, "status") != "inProgress"
        if text(turn, "id") in ("", self._finished):
            return
        self._begin(turn)
        items = objects(turn, "items")
        answered = {name for item in items for name in async_questions.answered_in(item)}
        for item in items:
            # A message that is being written is empty here. Its end will give it whole.
            if item.get("text") != "":
                self._note(item, ended=text(item, "status") != "inProgress")
            if not over:
                await self._ask_async(item, answered)
        if over:
            self._end(turn)
            await self.plan.mark_unread()

    async def heard(self, message: Message) -> None:
        params = message.params
        if message.id is not None:
            await self._requested(message, message.id)
            return
        match message.method:
            case "turn/started":
                self._begin(member(params, "turn"))
            case "item/started":
                self._note(member(params, "item"), ended=False)
            case "item/completed":
                await self._item_ended(member(params, "item"))
            case "item/agentMessage/delta" if not self.subagent:
                self.conversation.add_text(text(params, "itemId"), text(params, "delta"))
            case "serverRequest/resolved":
                request = self.dialogs.get(id_key(params.get("requestId")))
                if isinstance(request, RequestDialog):
                    request.resolved()
            case "turn/completed":
                if not self.running:
                    self._begin(member(params, "turn"))
                self._end(member(params, "turn"))
                await self.plan.mark_unread()
            case "thread/readState/changed" if not self.running:
                self.plan.update(unread=is_unread(params))
            case "thread/name/updated" if not self.subagent:
                self.conversation.describe({"name": params.get("threadName")})

    async def interrupt(self) -> bool:
        """False if it is not in a turn."""
        if not (turn_id := self.running):
            return False
        dialogs = list(self.dialogs.values())
        for dialog in dialogs:
            dialog.aborting = True
        try:
            await self._server.call("turn/interrupt", threadId=self.thread_id, turnId=turn_id)
        except (Rejected, NotSent):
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
        self.plan.clear()

    def _begin(self, turn: Json) -> None:
        if text(turn, "id") in (self.running, self._finished):
            return
        root = text(turn, "rootTurnId")
        if self.running and root != self.running:
            self._end({"id": self.running, "status": "completed"})  # It ended as we joined.
        self.running, self._root = text(turn, "id"), root
        self.dialogs = {n: d for n, d in self.dialogs.items() if not d.evidence.done()}
        self.plan.clear()
        if not self.subagent:
            self.conversation.begin()

    def _end(self, turn: Json) -> None:
        turn_id, state = text(turn, "id"), ENDINGS.get(text(turn, "status"), "failed")
        for name, dialog in list(self.dialogs.items()):
            if dialog.place.turn_id == turn_id:
                dialog.turn_ended(state)
                del self.dialogs[name]
        # A review starts under an id of its own, and ends under its root's.
        if not self.running or turn_id not in (self.running, self._root):
            return
        self.running, self._finished, self._items = None, turn_id, {}
        if state != "completed":
            self.plan.clear()
        self.plan.update(unread=True)
        if not self.subagent:
            for item in objects(turn, "items"):
                self.conversation.show(item, ended=True)
            self.conversation.finish(state, text(member(turn, "error"), "message")[:4000] or None)

    def _note(self, item: Json, *, ended: bool) -> None:
        if ended:
            self._items.pop(text(item, "id"), None)
        else:
            self._items[text(item, "id")] = item
        if not self.subagent:
            self.plan.note(item)
            self.conversation.show(item, ended=ended)
        # The text of a question that does not stop the turn only repeats that question.
        is_step = item.get("type") in ("agentMessage", "userMessage", *TOOLS)
        if ended and is_step and item.get("delivery") != "async":
            self._words = text(item, "text") or None

    async def _item_ended(self, item: Json) -> None:
        answers = async_questions.answered_in(item)
        for name, dialog in self.dialogs.items():
            if isinstance(dialog, RequestDialog):
                dialog.item_ended(item)
            elif isinstance(dialog, AsyncQuestion) and name in answers:
                dialog.answered(answers[name])
        self._note(item, ended=True)
        await self._ask_async(item, set())

    async def _requested(self, message: Message, name: str) -> None:
        if isinstance(known := self.dialogs.get(name), RequestDialog):
            known.replayed()
        if known or message.method in FOR_PROGRAMS:
            return
        # An item that asks again ends by its last answer, which says nothing of the earlier ones.
        for dialog in self.dialogs.values():
            if isinstance(dialog, RequestDialog) and dialog.item_id == message.params.get("itemId"):
                dialog.item_id = None
        place = self._place(text(message.params, "turnId") or self.running or "")
        self.dialogs[name] = RequestDialog(place, message, dict(self._items), self._record)
        if self.subagent:  # The worker knows the root's words, which are output.
            self.dialogs[name].reason_given = self._words
        await self.dialogs[name].show()

    async def _ask_async(self, item: Json, answered: set[str]) -> None:
        for name, offer in async_questions.asked_in(item, self.conversation.held).items():
            if self.running and name not in answered and name not in self.dialogs:
                self.dialogs[name] = AsyncQuestion(self._place(self.running), offer)
                self.dialogs[name].reason_given = self._words or ""
                await self.dialogs[name].show()

    def _place(self, turn_id: str) -> Place:
        return Place(self.conversation, self.subagent, self._server, self.thread_id, turn_id)
