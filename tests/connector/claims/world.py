"""The real client, connector and worker on a real Redis, around an agent that keeps the truth."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager

from prometheus_client import CollectorRegistry

from interrupt_bridge import errors, settings
from interrupt_bridge.agents.runtime import Declaration, Receipt, Runtime
from interrupt_bridge.client.grants import Grant, Token
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.connector.presence import State
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.events import builders as build
from interrupt_bridge.jobs import stop
from interrupt_bridge.settings import services
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.stream import Store
from interrupt_bridge.worker.metrics import Metrics
from interrupt_bridge.worker.supervisor import Supervisor
from interrupt_contracts.commands import Answer
from tests.support import events as e
from tests.support.waiting import eventually


class Agent(Runtime):
    """A server that outlives its connectors. What it is handed waits until it reads."""

    def __init__(self):
        self.waiting = set()
        self.handed = defaultdict(list)
        """By request: every answer that was written to it, a deadline's rejection aside."""
        self.got = {}
        """By request: the one answer that it acted on."""
        self.receipt = lambda: Receipt.CONFIRMED
        self.before_writing = lambda: None
        self._unread = []
        self._reading = asyncio.Event()
        self._reading.set()
        self._events = asyncio.Queue()

    async def declare(self):
        return Declaration("test")

    @asynccontextmanager
    async def events(self):
        self._events = events = asyncio.Queue()

        async def each():
            while True:
                yield await events.get()

        yield each()

    def emit(self, event):
        self._events.put_nowait(event)

    async def answer(self, answer):
        self.before_writing()
        self.handed[answer.request_id].append(answer)
        self._unread.append((answer, taken := asyncio.Future()))
        if self._reading.is_set():
            self.read()
        return self.receipt() if await asyncio.shield(taken) else Receipt.REFUSED

    async def dismiss(self, rejection):
        await self._reading.wait()
        self.take(rejection)

    def stop_reading(self):
        self._reading.clear()

    def read(self):
        while self._unread:
            answer, taken = self._unread.pop(0)
            taken.set_result(self.take(answer))
        self._reading.set()

    def take(self, answer):
        if answer.request_id not in self.waiting:
            return False
        self.waiting.remove(answer.request_id)
        self.got[answer.request_id] = answer
        self.emit(build.answered(answer.model_copy(update={"answered_by": None})))
        return True


class Link(Connection):
    """A connector's link to Redis. Once it is frozen, the connector can do nothing more."""

    def __init__(self, url):
        super().__init__(url)
        self.open_for_use = asyncio.Event()
        self.open_for_use.set()
        self.freeze_at = lambda command: False
        self.killed = False

    async def _execute(self, *command, **options):
        await self._pass(command)
        reply = await super()._execute(*command, **options)
        await self._pass(command)
        return reply

    async def _pass(self, command):
        if self.killed:
            raise OSError("killed")
        if self.freeze_at(command):
            self.open_for_use.clear()
        await self.open_for_use.wait()


class World:
    def __init__(self, rig, clock):
        self.rig, self.clock, self.agent = rig, clock, Agent()
        self.worker_paused = False
        self.link = None
        self._connectors = {}
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        rig, stack = self.rig, self._stack
        self.client = await stack.enter_async_context(Client(rig.url, rig.stream))
        connection = Connection(rig.url)
        stack.push_async_callback(connection.close)
        given = settings.load(services.WorkerSettings, interrupt_ttl=3600, redis_url=rig.url)
        metrics = Metrics(CollectorRegistry())
        supervisor = Supervisor(None, connection, rig.stream, given, metrics, "worker")
        self._sweep = supervisor._pacing._sweep
        await self._sweep.run()
        stack.push_async_callback(stop, worker := asyncio.create_task(self._work()))
        self._worker = worker
        await self.start_connector()
        return self

    async def __aexit__(self, *_):
        assert not self._worker.done(), self._worker.exception()
        for link in list(self._connectors):
            await self.kill(link)
        await self._stack.aclose()

    async def _work(self):
        while True:
            self._sweeping = not self.worker_paused
            if self._sweeping:
                await self._sweep.run()
            await asyncio.sleep(0.005)

    async def pause_worker(self):
        self.worker_paused = True
        await eventually(lambda: not self._sweeping)

    async def start_connector(self):
        """It takes over at once, as if the last one's lease had run out."""
        self.rig.redis.hdel(self.rig.key("connectors"), "default")
        self.link = link = Link(self.rig.url)
        connector = RuntimeConnector(self.agent, "default", Store(link, self.rig.stream))
        self._connectors[link] = asyncio.create_task(connector.run())
        await eventually(lambda: connector.state is not State.STARTING)

    async def kill(self, link):
        link.killed = True
        await stop(self._connectors.pop(link))
        await link.close()

    def step_clock(self, seconds):
        self.clock.step(seconds)
        self.agent.emit(build.session_busy(e.ROOT))  # Its append renews the lease.

    def ask(self, request, **properties):
        self.agent.waiting.add(request)
        self.rig.send((e.question if request.startswith("que") else e.asked)(request, **properties))

    async def shown(self, request):
        await eventually(lambda: f"input-required asked {request}" in self.rig.briefs())

    async def answer(self, name, request, *reply, timeout=10, **said):
        """As the gateway does for a named token. Returns the error, or None."""
        grant = Grant({self.rig.stream: Token(name=name, can="answer")})
        try:
            await self.client.narrowed(self.client.scope.acting_for(grant)).answer(
                request, *reply, timeout=timeout, **said
            )
        except errors.AnswerError as error:
            return error

    def forge(self, request):
        """Queue an approval as a program would that writes to Redis by itself."""
        forged = as_command(request, reply="once", answered_by="forged").model_dump_json()
        self.rig.redis.xadd(self.rig.key("commands:default"), {"command": forged})

    async def history(self):
        return {record.request_id: record async for record in self.client.history()}

    async def record(self, request):
        async def found():
            return (await self.history()).get(request)

        return await eventually(found)


def as_command(request, **said):
    kind = "question" if request.startswith("que") else "permission"
    return Answer(request_id=request, type=kind, session_id=e.ROOT, **said)
