"""A machine that reaches a gateway and no Redis, and a network between them that can fail."""

import asyncio
import json
import shlex
from contextlib import asynccontextmanager, suppress

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from interrupt_bridge.connector.presence import State, WhenTaken
from interrupt_bridge.jobs import run_together, stop
from interrupt_bridge.link.machine import Link
from interrupt_contracts import link
from tests.support.a2a import start_gateway
from tests.support.ports import NOWHERE
from tests.support.waiting import eventually

NO_REDIS = f"redis://{NOWHERE}"


def add_token(rig, name, *flags):
    added = rig.run("tokens", "add", name, *flags)
    assert added.returncode == 0, added.stderr
    return added.stdout.strip()


def machine_token(rig, name="laptop", runtime="laptop*"):
    return add_token(rig, name, "--can", "connect", "--runtime", runtime)


class Machine:
    """Stands in for a rig. What it starts joins by a link, and an agent's command is `connect`."""

    def __init__(self, rig):
        self._rig = rig
        self.gateway = start_gateway(rig)
        way_in = {
            "BRIDGE_SERVER": self.gateway.url,
            "BRIDGE_TOKEN": machine_token(rig, runtime="*"),
        }
        self.env = rig.env | way_in | {"BRIDGE_REDIS_URL": NO_REDIS}

    def __getattr__(self, name):
        return getattr(self._rig, name)

    def start(self, *arguments, env=None, **options):
        kind, *rest = words = list(map(str, arguments))
        if kind == "acp":
            at = rest.index("--")
            words = ["connect", *rest[:at], "--acp", shlex.join(rest[at + 1 :])]
        elif kind == "opencode":
            words = ["connect", *("--opencode" if word == "--url" else word for word in rest)]
            words[1:1] = "--runtime", "default"
        elif kind in ("claude-code", "codex"):
            words = ["connect", f"--{kind}", *rest]
        elif "command" not in options:
            return self._rig.start(*arguments, env=env, **options)
        process = self._rig.start(*words, env=self.env | (env or {}), **options)
        process.ready = lambda: is_connected(process)
        return process


def is_connected(process):
    assert process.process.poll() is None, process.stderr
    return [line["message"] for line in process.logged("connected")[-1:]] == ["connected"]


@asynccontextmanager
async def linked(url, token, runtime, name="laptop", when_taken=WhenTaken.EXIT):
    """A machine's end in this process."""
    machine = Link(url, token)
    end = machine.add(runtime, name, when_taken)
    end.running = asyncio.create_task(machine.run())
    try:
        await eventually(lambda: end.state is State.CONNECTED or end.running.done())
        if end.running.done():
            end.running.result()
        yield end
    finally:
        await stop(end.running)


def dial(url, token, protocol=link.PROTOCOL, path=link.PATH):
    return connect(
        f"ws{url.removeprefix('http')}{path}",
        additional_headers={"Authorization": f"Bearer {token}"},
        subprotocols=[protocol],
        proxy=None,
        max_size=None,
    )


class Network:
    """Passes a link's frames on. `fault` sees each, and may return one of these."""

    CUT, HALF_OPEN, STALL = "cut", "half open", "stall"

    def __init__(self, upstream):
        self.upstream = upstream
        self.fault = lambda frame: None
        self.delay = 0
        self.is_up = True
        self.links = 0
        self.faults = 0
        self.mended = asyncio.Event()
        """Lets a frame that was stalled go on."""
        self._sockets = []

    async def __aenter__(self):
        def refuse_while_down(socket, _):
            return None if self.is_up else socket.respond(502, "")

        options = {"subprotocols": [link.PROTOCOL], "process_request": refuse_while_down}
        self._server = await serve(self._relay, "127.0.0.1", 0, close_timeout=0.1, **options)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self.cut()
        self.mended.set()
        self._server.close()

    def cut(self):
        while self._sockets:
            self._sockets.pop().transport.abort()

    def once(self, fault, matches):
        """For the first frame that matches."""
        seen = self.faults
        self.fault = lambda frame: fault if self.faults == seen and matches(frame) else None

    async def _relay(self, machine):
        token = machine.request.headers["Authorization"].removeprefix("Bearer ")
        with suppress(ConnectionClosed, OSError):
            gateway = await dial(self.upstream, token)
            self.links += 1
            self._sockets += machine, gateway
            methods, half_open = {}, asyncio.Event()

            async def pass_on(source, target):
                async for data in source:
                    frame = json.loads(data)
                    if frame["frame"] == "call":
                        methods[frame["id"]] = frame["method"]
                    fault = self.fault(frame | {"method": methods.get(frame.get("id"))})
                    self.faults += bool(fault)
                    if fault == self.STALL:
                        await self.mended.wait()
                    elif fault:
                        if fault == self.HALF_OPEN:
                            half_open.set()
                        return
                    if self.delay:
                        later = lambda data=data: asyncio.ensure_future(_send(target, data))  # noqa: E731
                        asyncio.get_running_loop().call_later(self.delay, later)
                    else:
                        await target.send(data)

            try:
                await run_together(pass_on(machine, gateway), pass_on(gateway, machine))
            finally:
                machine.transport.abort()
                if not half_open.is_set():  # Otherwise the gateway goes on getting its pongs.
                    gateway.transport.abort()


async def _send(socket, data):
    with suppress(ConnectionClosed):
        await socket.send(data)
