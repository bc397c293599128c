"""Each runtime's queue of commands. A claim queues its answer, and a submission its message."""

from contextlib import suppress

from pydantic import ValidationError

from interrupt_bridge.store.bounded import FEW
from interrupt_bridge.store.scripts import Script, StreamKeys
from interrupt_contracts.commands import Answer, Cancel

_SEND = Script("send")


class Commands(StreamKeys):
    async def cancel(self, runtime: str, cancel: Cancel, note: bytes) -> bool:
        """False if no connector takes it."""
        reply = await self.run(
            _SEND,
            commands=self.keys.commands(runtime),
            runtime=runtime,
            kind=cancel.kind,
            note=note,
            command=cancel.model_dump_json(exclude_none=True),
        )
        return bool(reply == b"queued")

    async def read(self, runtime: str, after: str) -> list[tuple[str, bytes]]:
        """Commands that no connector has finished, with their ids. Waits a while for the first."""
        entries = await self.connection.read(self.keys.commands(runtime), after, FEW)
        return [(entry.decode(), fields.get(b"command", b"")) for entry, fields in entries]

    async def answers(self, runtime: str) -> list[tuple[str, Answer]]:
        """The answers among those, without waiting."""
        key, answers = self.keys.commands(runtime), []
        for entry, fields in await self.connection.call("XRANGE", key, "-", "+"):
            with suppress(ValidationError):
                answer = Answer.model_validate_json(fields.get(b"command", b""))
                answers.append((entry.decode(), answer))
        return answers

    async def finish(self, runtime: str, command_id: str) -> bool:
        """False if it had been finished."""
        key = self.keys.commands(runtime)
        return bool(await self.connection.call("XDEL", key, command_id))
