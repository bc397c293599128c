"""Follows the threads of one connection.

Every client hears when a thread turns active, but only its subscribers get its prompts. A thread
is joined while it is at work, and left soon after: a subscriber keeps it loaded, MCP servers and
all, after its terminal has gone.
"""

import asyncio
import logging
from contextlib import suppress
from weakref import WeakValueDictionary

from interrupt_bridge.jobs import Backoff
from interrupt_bridge.runtimes.base import RuntimeFailure
from interrupt_bridge.runtimes.codex.app_server import AppServer
from interrupt_bridge.runtimes.codex.conversations import Conversation
from interrupt_bridge.runtimes.codex.turns import Turns
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.json_rpc import Message
from interrupt_bridge.runtimes.terminals import TerminalPrompts

log = logging.getLogger(__name__)

STATUS = "thread/status/changed"
LINGER_SECONDS = 5.0
RETRY_SECONDS = 0.1, 0.2, 0.4, 0.8, 2.0
"""A thread cannot be joined until its first turn is on disk. The last pause is repeated."""
READ_TRIES = 8
LATEST_TURN = {"limit": 1, "sortDirection": "desc", "itemsView": "full"}
"""With its items, since a request to change files has no diff of its own."""


class Threads:
    def __init__(self, held: TerminalPrompts, server: AppServer) -> None:
        self.held = held
        self.server = server
        self.followed: dict[str, Thread] = {}
        self._new: asyncio.Queue[Thread] = asyncio.Queue()
        self._conversations: WeakValueDictionary[str, Conversation] = WeakValueDictionary()

    def heard(self, message: Message) -> None:
        thread_id = text(message.params, "threadId")
        # Other news is also sent of threads that are not loaded.
        loaded = message.method == STATUS or message.id is not None or thread_id in self.followed
        if thread_id and loaded:
            (thread := self._thread(thread_id)).messages.put_nowait(message)
            if message.method == STATUS:
                thread.said_active = text(member(message.params, "status"), "type") == "active"

    async def run(self) -> None:
        await self.server.introduce()
        loaded = (await self.server.call("thread/loaded/list")).get("data")
        for thread_id in loaded if isinstance(loaded, list) else []:
            self._thread(str(thread_id))
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._follow(await self._new.get()))

    def turns(self) -> list[Turns]:
        return [thread.turns for thread in self.followed.values() if thread.turns]

    async def read(self, thread_id: str) -> Json:
        backoff = Backoff()
        for _ in range(READ_TRIES):
            with suppress(RuntimeFailure):
                return member(await self.server.call("thread/read", threadId=thread_id), "thread")
            await backoff.wait()
        return member(await self.server.call("thread/read", threadId=thread_id), "thread")

    async def conversation_of(self, thread: Json) -> Conversation:
        seen = {text(thread, "id")}
        while (parent := text(thread, "parentThreadId")) and parent not in seen:
            seen.add(parent)
            try:
                thread = await self.read(parent)
            except RuntimeFailure:
                break  # Its prompts matter more than its ancestry.
        root = text(thread, "id")
        conversation = self._conversations.setdefault(root, Conversation(self.held, root))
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
                if thread.said_active:
                    continue  # It may wait for a person, and would then send nothing more.
            break
        del self.followed[thread.id]


class Thread:
    """Takes its messages in order, so a call that one of them needs delays no other thread."""

    def __init__(self, threads: Threads, thread_id: str) -> None:
        self.id = thread_id
        self.messages: asyncio.Queue[Message] = asyncio.Queue()
        self.turns: Turns | None = None
        """None for a thread that cannot be joined, such as the one that makes a title."""
        self.problem: str | None = None
        self.said_active = False
        """By its latest status, which may still be among the messages."""
        self._threads = threads
        self._status = ""
        self._joined = False
        self._behind = False
        """It has been at work since it was last followed."""
        self._failures = 0

    async def run(self) -> None:
        threads = self._threads
        thread = await threads.read(self.id)
        self.problem = None
        if not thread.get("ephemeral"):
            conversation = await threads.conversation_of(thread)
            self.turns = Turns(threads.held, threads.server, thread, conversation)
        self._set_status(thread)
        while self._status != "notLoaded" or not self.messages.empty():
            if self._behind and self.turns and self._status != "notLoaded":
                await self._join(self.turns)
            try:
                async with asyncio.timeout(self._patience()):
                    message = await self.messages.get()
            except TimeoutError:
                await self._leave()
            else:
                self._take(message)

    def _take(self, message: Message) -> None:
        try:
            if message.method == STATUS:
                self._set_status(message.params)
            elif self.turns:
                self.turns.heard(message)
            elif message.id is not None:
                self._threads.held.not_shown("its thread is not saved, and so cannot be joined")
        except Exception:
            # One odd message must not stop every other thread's prompts.
            log.exception("cannot use a message", extra={"method": message.method[:100]})

    def _set_status(self, holder: Json) -> None:
        self._status = text(member(holder, "status"), "type")
        if self._status == "active" and not self._joined:
            self._behind = self.turns is not None
        elif self._status == "notLoaded" and self.turns:
            self._joined = self._behind = False
            self.turns.unloaded()

    def _patience(self) -> float | None:
        if self._behind:
            return RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS)) - 1]
        return LINGER_SECONDS if self._joined and self._status != "active" else None

    async def _join(self, turns: Turns) -> None:
        try:
            joined = await self._threads.server.call(
                "thread/resume", threadId=self.id, excludeTurns=True, initialTurnsPage=LATEST_TURN
            )
        except RuntimeFailure as error:
            self._failures += 1
            if self._failures == len(RETRY_SECONDS):
                self.problem = f"cannot see the prompts of thread {self.id}: {error}"
                log.warning("cannot join a thread", extra={"session": self.id, "cause": str(error)})
            if self._failures < len(RETRY_SECONDS) or self._status == "active":
                return
        else:
            self._joined = True
            latest = objects(member(joined, "initialTurnsPage"), "data")
            turns.catch_up(member(joined, "thread"), latest[0] if latest else {})
        self._behind, self._failures, self.problem = False, 0, None

    async def _leave(self) -> None:
        turns = self.turns
        if self._joined and turns and not turns.running and not turns.waiting:
            self._joined = False
            with suppress(RuntimeFailure):
                await self._threads.server.call("thread/unsubscribe", threadId=self.id)
                log.debug("left an idle thread", extra={"session": self.id})
