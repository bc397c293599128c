"""People's messages on their way to a runtime, and the session that each context goes on in."""

from collections.abc import Iterable, Sequence
from secrets import token_hex
from typing import NamedTuple, cast

import msgspec

from interrupt_bridge.events.builders import UNDELIVERED, Fields, never_started
from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.claims import HOLD_MS
from interrupt_bridge.lifecycle.records import (
    Chunk,
    Latest,
    Mark,
    Piece,
    Submission,
    decode_record,
    encode_record,
)
from interrupt_bridge.store.audit import Actor
from interrupt_bridge.store.commit import pack
from interrupt_bridge.store.flat_lists import as_arguments
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script
from interrupt_contracts.commands import Prompt, Steer

BINDING_SECONDS = 30 * 86400

_SUBMIT, _TAKE, _REMEMBER = Script("submit"), Script("take"), Script("remember")
_STEER, _WITHDRAW = Script("steer"), Script("withdraw")


class SentMessage(NamedTuple):
    at: int
    id: str
    content: str
    """Of an opening, an A2A message as JSON. Otherwise its text."""
    sent_by: str | None


class Submissions(Reader):
    async def submit(
        self,
        runtime: str,
        prompt: Prompt,
        digest: str,
        text_digest: str,
        context_key: str,
        latest: Latest | None,
        opening: str,
        actor: Actor,
    ) -> str:
        """One of the results that submit.lua lists. `latest` is the context's, as last read."""
        now, task_id = await self.now(), prompt.task_id
        model = (prompt.model.provider, prompt.model.name) if prompt.model else None
        keys = {
            "message_key": records.message_key(digest),
            "context_key": context_key,
            "submission_key": records.submission_key(task_id),
            "opening_key": records.opening_key(task_id),
        }
        submission = Submission(now, task_id, runtime, prompt.context_id, text_digest, model)
        reply = await self.run(
            _SUBMIT,
            commands=self.keys.commands(runtime),
            runtime=runtime,
            task_id=task_id,
            command=prompt.model_dump_json(exclude_none=True),
            deliver_ms=HOLD_MS,
            context_was=encode_record(latest) if latest else "",
            journal_entry=pack(list(keys.values())),
            latest=encode_record(Latest(now, task_id)),
            submission=encode_record(submission),
            opening=_as_chunk(now, prompt, opening),
            note=_note(actor, runtime, prompt),
            **keys,
        )
        return str(reply.decode())

    async def steer(self, runtime: str, message: Steer, digest: str, actor: Actor) -> bool:
        """False if no connector takes it."""
        now = await self.now()
        keys = {
            "message_key": records.message_key(digest),
            "steering_key": records.steering_key(message.task_id, message.message_id),
        }
        reply = await self.run(
            _STEER,
            commands=self.keys.commands(runtime),
            runtime=runtime,
            command=message.model_dump_json(exclude_none=True),
            journal_entry=pack(list(keys.values())),
            latest=encode_record(Latest(now, message.task_id)),
            steering=_as_chunk(now, message, message.text),
            note=_note(actor, runtime, message),
            **keys,
        )
        return bool(reply == b"queued")

    async def sent(self, keys: Sequence[str]) -> list[SentMessage | None]:
        """What clients sent, by `opening_key` or `steering_key`."""
        values = await self.connection.call("HMGET", self.keys.messages, *keys)
        return [_from_chunk(k, v) if v else None for k, v in zip(keys, values, strict=True)]

    async def marks(self, task_id: str, numbers: range) -> list[Mark]:
        if not (keys := [records.mark_key(task_id, number) for number in numbers]):
            return []
        values = await self.connection.call("HMGET", self.keys.messages, *keys)
        return [msgspec.json.decode(stored, type=Mark) for stored in values if stored]

    async def opening(self, task_id: str) -> str | None:
        """The message that began a task, as its sender gave it to `submit`."""
        (message,) = await self.sent([records.opening_key(task_id)])
        return message.content if message else None

    async def remember_message(self, digest: str, task_id: str) -> None:
        key, record = records.message_key(digest), encode_record(Latest(await self.now(), task_id))
        await self.run(_REMEMBER, key=key, record=record, journal_entry=pack([key]))

    async def take(self, task_id: str, entries: Iterable[Fields], attempt: str = "") -> bool:
        """Begin a submitted task with these events, unless it has been begun.

        A call with the `attempt` that took it says True again.
        """
        attempt = attempt or token_hex(12)
        return bool(await self.run(_TAKE, *as_arguments(entries), task_id=task_id, attempt=attempt))

    async def withdraw(self, task_id: str, entries: Iterable[Fields], note: bytes) -> bool:
        """`take`, for a person's cancel."""
        named = {"task_id": task_id, "attempt": token_hex(12), "note": note}
        return bool(await self.run(_WITHDRAW, *as_arguments(entries), **named))

    async def fail_undelivered(self, now: int) -> None:
        late = await self.connection.call(
            "ZRANGEBYSCORE", self.keys.submitted, 0, now, "LIMIT", 0, 100
        )
        for task_id in map(bytes.decode, late):
            task = await self.record(records.submission_key(task_id))
            why = "undelivered", UNDELIVERED
            await self.take(task_id, never_started(task, "failed", *why) if task else ())

    async def bound_session(self, runtime: str, context_id: str) -> str | None:
        """The session of a context's last message. It is remembered for longer than its record."""
        session = await self.connection.call("GET", self.keys.context(runtime, context_id))
        return session and str(session.decode())

    async def bound_directory(self, runtime: str, context_id: str) -> str | None:
        directory = await self.connection.call("GET", self.keys.directory(runtime, context_id))
        return directory and str(directory.decode())

    async def bind(
        self, runtime: str, context_id: str, session_id: str, directory: str | None
    ) -> None:
        call, expiry = self.connection.call, ("EX", BINDING_SECONDS)
        if directory:
            await call("SET", self.keys.directory(runtime, context_id), directory, *expiry)
        await call("SET", self.keys.context(runtime, context_id), session_id, *expiry)


def _note(actor: Actor, runtime: str, message: Prompt | Steer) -> bytes:
    claimed = None if message.sent_by == actor.name else message.sent_by
    return actor.note("message", runtime=runtime, task=message.task_id, signed_as=claimed)


def _as_chunk(now: int, message: Prompt | Steer, content: str) -> bytes:
    pieces = [Piece(message.message_id, "message", content, append=False)]
    if message.sent_by:
        pieces.append(Piece(message.message_id, "sender", message.sent_by, append=False))
    return encode_record(Chunk(now, pieces))


def _from_chunk(key: str, stored: bytes) -> SentMessage:
    chunk = cast(Chunk, decode_record(key, stored))
    message, *sender = chunk.pieces
    sent_by = sender[0].content if sender else None
    return SentMessage(chunk.at, message.artifact_id, message.content, sent_by)
