"""One run of an agent's process, and the calls that a client makes to it."""

import asyncio
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any

from interrupt_bridge.jobs import stop
from interrupt_bridge.runtimes.acp import messages
from interrupt_bridge.runtimes.acp.messages import MAX_LINE_BYTES
from interrupt_bridge.runtimes.acp.sessions import describe_error
from interrupt_bridge.runtimes.base import Rejected, RuntimeFailure
from interrupt_bridge.runtimes.children import guarded
from interrupt_bridge.runtimes.json_fields import Json
from interrupt_bridge.runtimes.json_rpc import Message, id_key

CALL_SECONDS = 45
MAX_UNREAD_BYTES = 32 * 1024 * 1024
EXIT_SECONDS = 3


class AgentProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._ids = count(1)
        self._replies: dict[str, Callable[[Message | None], None]] = {}
        self._stderr = b""

    @classmethod
    @asynccontextmanager
    async def running(cls, command: Sequence[str]) -> AsyncIterator["AgentProcess"]:
        with guarded(command) as (arguments, options, lifeline):
            process = await asyncio.create_subprocess_exec(
                *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=MAX_LINE_BYTES, **options
            )
            agent = cls(process)
            draining = asyncio.create_task(agent._drain_stderr())
            try:
                yield agent
            finally:
                lifeline.close()
                agent._input.close()
                for on_reply in list(agent._replies.values()):
                    on_reply(None)
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), EXIT_SECONDS)
                await stop(draining)

    @property
    def last_words(self) -> str:
        """The end of its standard error. It may quote a prompt, so it is not for the log."""
        return "\n".join(self._stderr.decode(errors="replace").strip().splitlines()[-3:])[-500:]

    async def read(self, handle: Callable[[Message], None]) -> None:
        """Hand over its requests and notifications in order, and raise `RuntimeFailure` at last."""
        while True:
            try:
                line = await self._output.readline()
            except ValueError:
                raise RuntimeFailure("The agent sent a message of more than 64 MiB") from None
            if not line:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
                code = self._process.returncode
                how = "closed its output" if code is None else f"exited with code {code}"
                raise RuntimeFailure(f"The agent {how}")
            if self._input.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
                raise RuntimeFailure("The agent has stopped reading its input")
            # Noise that lacks its own line end comes in front of a message.
            message = Message.parse(line) or Message.parse(line[max(line.find(b'{"jsonrpc"'), 0) :])
            if message and message.method:
                handle(message)
            elif message and (on_reply := self._replies.pop(message.id or "", None)):
                on_reply(message)
            # Lines that are buffered already would otherwise keep the lease from being renewed.
            await asyncio.sleep(0)

    def write(self, line: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(line)

    def request(
        self, method: str, params: Json, on_reply: Callable[[Message | None], None]
    ) -> None:
        """`on_reply` runs in order with the agent's other messages, or with None if it has gone."""
        self._replies[id_key(number := next(self._ids))] = on_reply
        self.write(messages.line(id=number, method=method, params=params))

    async def call(self, method: str, **params: Any) -> Json:
        replied: asyncio.Future[Message | None] = asyncio.Future()
        self.request(method, params, lambda m: None if replied.done() else replied.set_result(m))
        try:
            reply = await asyncio.wait_for(replied, CALL_SECONDS)
        except TimeoutError:
            raise RuntimeFailure(f"The agent did not answer {method} in {CALL_SECONDS} s") from None
        if reply is None:
            raise RuntimeFailure(f"The agent exited during {method}")
        if "error" in reply.body:
            raise Rejected(f"The agent refused {method}: {describe_error(reply)}")
        return reply.result

    async def _drain_stderr(self) -> None:
        while self._process.stderr and (more := await self._process.stderr.read(65536)):
            self._stderr = (self._stderr + more)[-2000:]
