"""One run of an agent's process, and the calls that a client makes to it."""

import asyncio
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from interrupt_bridge.agents.acp import messages
from interrupt_bridge.agents.acp.input_pipe import InputPipe
from interrupt_bridge.agents.acp.messages import describe_error
from interrupt_bridge.agents.kit import oversized
from interrupt_bridge.agents.kit.children import guarded
from interrupt_bridge.agents.kit.json_fields import Json, member
from interrupt_bridge.agents.kit.json_limits import MAX_BYTES, is_too_large
from interrupt_bridge.agents.kit.json_rpc import Message, PendingCalls
from interrupt_bridge.agents.runtime import Receipt, Rejected, RuntimeFailure
from interrupt_bridge.jobs import stop

CALL_SECONDS = 45
MAX_UNREAD_BYTES = 32 * 1024 * 1024
EXIT_SECONDS = 3


class AgentProcess:
    def __init__(
        self, process: asyncio.subprocess.Process, pipe: InputPipe, writer: asyncio.WriteTransport
    ) -> None:
        assert process.stdout is not None
        self._process, self._output = process, process.stdout
        self._pipe, self._input = pipe, writer
        self._calls = PendingCalls()
        self._stderr = b""

    @classmethod
    @asynccontextmanager
    async def running(cls, command: Sequence[str]) -> AsyncIterator["AgentProcess"]:
        with guarded(command) as (arguments, options, lifeline):
            pipe, loop = InputPipe(), asyncio.get_running_loop()
            options |= {"stdin": pipe.reading_end, "stdout": PIPE, "stderr": PIPE}
            process = await asyncio.create_subprocess_exec(*arguments, limit=MAX_BYTES, **options)
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, pipe.writing_end)
            agent = cls(process, pipe, writer)
            draining = asyncio.create_task(agent._drain_stderr())
            try:
                yield agent
            finally:
                lifeline.close()
                writer.close()
                pipe.close_reading_end()
                agent._calls.abandon()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), EXIT_SECONDS)
                await stop(draining)

    def with_last_words(self, why: str) -> str:
        """Adds the end of its standard error. That may quote a prompt, so it is not for the log."""
        words = "\n".join(self._stderr.decode(errors="replace").strip().splitlines()[-3:])[-500:]
        return f"{why}. Its last words: {words}" if words else why

    async def read(self, handle: Callable[[Message], None]) -> None:
        """Hand over its requests and notifications in order, and raise `RuntimeFailure` at last."""
        while True:
            message = await self._next_message()
            if self._input.get_write_buffer_size() > MAX_UNREAD_BYTES:
                raise RuntimeFailure("The agent has stopped reading its input")
            self._calls.route(message, handle)
            # Lines that are buffered already would otherwise keep the lease from being renewed.
            await asyncio.sleep(0)

    async def receipt(self) -> Receipt:
        """Whether the agent reads what has been written to it."""
        return await self._pipe.receipt(self._input.get_write_buffer_size)

    def write(self, line: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(line)

    def request(
        self, method: str, params: Json, on_reply: Callable[[Message | None], None]
    ) -> None:
        """`on_reply` runs in order with the agent's other messages, or with None if it has gone."""
        self.write(messages.line(id=self._calls.add(on_reply), method=method, params=params))

    async def call(self, method: str, **params: Any) -> Json:
        call_id, replied = self._calls.expect()
        self.write(messages.line(id=call_id, method=method, params=params))
        try:
            reply = await asyncio.wait_for(replied, CALL_SECONDS)
        except TimeoutError:
            raise RuntimeFailure(f"The agent did not answer {method} in {CALL_SECONDS} s") from None
        if reply is None:
            raise RuntimeFailure(f"The agent exited during {method}")
        if "error" in reply.body:
            code = member(reply.body, "error").get("code")
            raise Rejected(f"The agent refused {method}: {describe_error(reply)}", code)
        return reply.result

    async def _next_message(self) -> Message | None:
        """None for noise. Of a line that is too long, only the two ends are ever kept."""
        head = tail = b""
        while True:
            try:
                line = await self._output.readuntil(b"\n")
                break
            except asyncio.LimitOverrunError as error:
                piece = await self._output.readexactly(error.consumed)
                head, tail = head or piece[: oversized.END_BYTES], piece[-oversized.END_BYTES :]
            except asyncio.IncompleteReadError as error:
                if line := error.partial:
                    break
                raise RuntimeFailure(f"The agent {await self._how_it_ended()}") from None
        if head or is_too_large(line):
            return oversized.outline(head or line, tail + line[-oversized.END_BYTES :])
        # Noise that lacks its own line end comes in front of a message.
        return Message.parse(line) or Message.parse(line[max(line.find(b'{"jsonrpc"'), 0) :])

    async def _how_it_ended(self) -> str:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
        code = self._process.returncode
        return "closed its output" if code is None else f"exited with code {code}"

    async def _drain_stderr(self) -> None:
        while self._process.stderr and (more := await self._process.stderr.read(65536)):
            self._stderr = (self._stderr + more)[-2000:]
