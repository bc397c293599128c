"""Follows the threads of one connection.

Every client hears when a thread turns active, but only its subscribers get its prompts. A thread
is joined while it is at work, and left soon after: a subscriber keeps it loaded, MCP servers and
all, after its terminal has gone.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from itertools import product
from time import time
from weakref import WeakValueDictionary

from interrupt_bridge.agents.codex.app_server import AppServer, TooLarge
from interrupt_bridge.agents.codex.conversations import ThreadConversation
from interrupt_bridge.agents.codex.plans import is_unread
from interrupt_bridge.agents.codex.turns import Turns
from interrupt_bridge.agents.kit import unshown
from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.agents.kit.waits import TerminalWait
from interrupt_bridge.agents.runtime import RuntimeFailure
from interrupt_bridge.jobs import Backoff

log = logging.getLogger(__name__)

STATUS = "thread/status/changed"
WAITING_FLAGS = ("waitingOnApproval", "waitingOnUserInput")
LINGER_SECONDS = 5.0
RETRY_SECONDS = 0.1, 0.2, 0.4, 0.8, 2.0
"""A thread cannot be joined until its first turn is on disk. The last pause is repeated."""
READ_TRIES = 8
LATEST_TURN = {"limit": 1, "sortDirection": "desc", "itemsView": "full"}
"""With its items, since a request to change files has no diff of its own."""


class Threads:
    def __init__(self, held: HeldPrompts, server: AppServer, disconnected_at: float) -> None:
        """Turns that ended after `disconnected_at` have not been published."""
        self._disconnected_at = disconnected_at
        self.held = held
        self.server = server
        self.followed: dict[str, Thread] = {}
        self._new: asyncio.Queue[Thread] = asyncio.Queue()
        self._conversations: WeakValueDictionary[str, ThreadConversation] = WeakValueDictionary()

    def heard(self, message: Message) -> None:
        thread_id = text(message.params, "threadId")
        # Other news is also sent of threads that are not loaded.
        loaded = message.method == STATUS or message.id is not None or thread_id in self.followed
        if thread_id and loaded:
            thread = self._thread(thread_id)
            thread.messages.put_nowait(message)
            if isinstance(sent := message.body.get("emittedAtMs"), int):
                thread.since = min(thread.since, sent // 1000)
            if message.method == STATUS:
                thread.status_heard(member(message.params, "status"))

    async def run(self) -> None:
        await self.server.introduce()
        loaded = (await self.server.call("thread/loaded/list")).get("data")
        for thread_id in loaded if isinstance(loaded, list) else []:
            self._thread(str(thread_id)).since = self._disconnected_at
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._follow(await self._new.get()))

    def turns(self) -> list[Turns]:
        return [thread.turns for thread in self.followed.values() if thread.turns]

    async def read(self, thread_id: str) -> Json:
        backoff = Backoff()
        for _ in range(READ_TRIES):
            with suppress(RuntimeFailure):
                return await self.server.call("thread/read", threadId=thread_id)
            await backoff.wait()
        return await self.server.call("thread/read", threadId=thread_id)

    async def conversation_of(self, thread: Json) -> ThreadConversation:
        seen = {text(thread, "id")}
        while (parent := text(thread, "parentThreadId")) and parent not in seen:
            seen.add(parent)
            try:
                thread = member(await self.read(parent), "thread")
            except RuntimeFailure:
                break  # Its prompts matter more than its ancestry.
        root = text(thread, "id")
        conversation = self._conversations.setdefault(root, ThreadConversation(self.held, root))
        conversation.describe(thread)
        return conversation

    def _thread(self, thread_id: str) -> "Thread":
        if thread_id not in self.followed:
            thread = self.followed[thread_id] = Thread(self, thread_id)
            self._new.put_nowait(thread)
        return self.followed[thread_id]

    async def _follow(self, thread: "Thread") -> None:
        while True:
            try:
                await thread.run()
            except RuntimeFailure as error:
                about = {"session": thread.id, "cause": str(error)}
                log.warning("cannot read a thread", extra=about)
                thread.problem = f"cannot see the prompts of thread {thread.id}: {error}"
                if thread.may_be_active:
                    continue  # It may wait for a person, and would then send nothing more.
            break
        thread.end_waits()
        del self.followed[thread.id]


class Thread:
    """Takes its messages in order, so a call that one of them needs delays no other thread."""

    def __init__(self, threads: Threads, thread_id: str) -> None:
        self.id = thread_id
        self.messages: asyncio.Queue[Message] = asyncio.Queue()
        self.turns: Turns | None = None
        """None for a thread that cannot be joined, such as the one that makes a title."""
        self.problem: str | None = None
        self._latest: Json | None = None
        """Its latest status, which may still be among the messages."""
        self.since = time()
        """A turn that ended before this is history, and becomes no task."""
        self._threads = threads
        self._unread = False
        self._wait: TerminalWait | None = None
        self._status = ""
        self._joined = False
        self._behind = False
        """It has been at work since it was last followed."""
        self._failures = 0

    async def run(self) -> None:
        threads = self._threads
        reply = await threads.read(self.id)
        thread = member(reply, "thread")
        self.problem, self._unread = None, is_unread(reply)
        conversation = await threads.conversation_of(thread)
        if not thread.get("ephemeral"):
            self.turns = Turns(threads.server, thread, conversation)
        self._wait = TerminalWait(conversation, self.turns.subagent if self.turns else None)
        self.status_heard(self._latest or member(thread, "status"))
        # A thread with no preview has had no turn yet, and cannot be joined.
        if self.turns and not self.turns.subagent and text(thread, "preview"):
            self._behind = self._unread or not self._is_old(thread.get("updatedAt", 0))
        self._set_status(thread)
        while self._status != "notLoaded" or not self.messages.empty():
            if self._behind and self.turns and self._status != "notLoaded":
                await self._join(self.turns)
            self._show_wait()
            try:
                async with asyncio.timeout(self._seconds_to_wait()):
                    message = await self.messages.get()
            except TimeoutError:
                await self._leave()
            else:
                await self._take(message)

    @property
    def may_be_active(self) -> bool:
        return self._latest is None or self._latest.get("type") == "active"

    def status_heard(self, status: Json) -> None:
        """At once, so that a wait shows even while a call about this thread gets no reply."""
        self._latest = status
        self._show_wait()

    def end_waits(self) -> None:
        if self._wait:
            self._wait.update(None)
        if self.turns:
            self.turns.plan.clear()

    def _show_wait(self) -> None:
        """The status tells of a wait even where no request comes, as in a thread not saved."""
        flags = (self._latest or {}).get("activeFlags")
        waits = isinstance(flags, list) and any(flag in flags for flag in WAITING_FLAGS)
        unexplained = waits and not (self.turns and self.turns.waiting)
        if self._wait:
            self._wait.update(
                unshown.in_words("Codex waits in its terminal") if unexplained else None
            )

    def _is_old(self, seconds: object) -> bool:
        """Codex counts whole seconds."""
        return isinstance(seconds, int | float) and seconds < int(self.since)

    async def _take(self, message: Message) -> None:
        try:
            if message.method == STATUS:
                self._set_status(message.params)
            elif self.turns and message.method.startswith("turn/") and message.oversized:
                self._behind = True  # Joining again tells how the turn stands.
            elif self.turns:
                await self.turns.heard(message)
                if message.method == "item/completed":
                    self._tell_waiting_plans([member(message.params, "item")])
        except Exception:
            # One odd message must not stop every other thread's prompts.
            log.exception("cannot use a message", extra={"method": message.method[:100]})

    def _tell_waiting_plans(self, items: list[Json]) -> None:
        for item, other in product(items, self._threads.turns()):
            other.plan.note_elsewhere(item)

    def _set_status(self, holder: Json) -> None:
        self._status = text(member(holder, "status"), "type")
        if self._status == "active" and not self._joined:
            self._behind = self.turns is not None
        elif self._status == "notLoaded" and self.turns:
            self._joined = self._behind = False
            self.turns.unloaded()

    def _seconds_to_wait(self) -> float | None:
        if self._behind:
            return RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS)) - 1]
        return LINGER_SECONDS if self._joined and self._status != "active" else None

    async def _join(self, turns: Turns) -> None:
        try:
            joined = await self._resume()
        except RuntimeFailure as error:
            self._failures += 1
            if self._failures == len(RETRY_SECONDS):
                self.problem = f"cannot see the prompts of thread {self.id}: {error}"
                log.warning("cannot join a thread", extra={"session": self.id, "cause": str(error)})
            if self._failures < len(RETRY_SECONDS) or self._status == "active":
                return
        else:
            self._joined = True
            latest = next(iter(objects(member(joined, "initialTurnsPage"), "data")), {})
            if not self._is_old(latest.get("completedAt")):
                await turns.catch_up(member(joined, "thread"), latest)
            elif self._unread:
                turns.recall(latest)
            self._unread = False
            self._tell_waiting_plans(objects(latest, "items")[:1])
        self._behind, self._failures, self.problem = False, 0, None

    async def _resume(self) -> Json:
        call = self._threads.server.call
        resume = partial(call, "thread/resume", threadId=self.id, excludeTurns=True)
        try:
            return await resume(initialTurnsPage=LATEST_TURN)
        except TooLarge:
            return await resume(initialTurnsPage=LATEST_TURN | {"itemsView": "notLoaded"})

    async def _leave(self) -> None:
        turns = self.turns
        if self._joined and turns and not turns.running and not turns.waiting:
            self._joined = False
            with suppress(RuntimeFailure):
                await self._threads.server.call("thread/unsubscribe", threadId=self.id)
                log.debug("left an idle thread", extra={"session": self.id})
