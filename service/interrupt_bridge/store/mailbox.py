"""The way back: commands, claims, submitted tasks and connectors' declarations."""

import logging
from collections.abc import Iterable
from itertools import chain
from secrets import token_hex
from typing import Any

import msgspec
from pydantic import ValidationError

from interrupt_bridge.event_builders import UNDELIVERED, Fields, never_started
from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.records import (
    Chunk,
    Latest,
    Piece,
    Request,
    Submission,
    Task,
    encode_record,
    request_key,
)
from interrupt_bridge.store.bounded import FEW
from interrupt_bridge.store.commit import pack
from interrupt_bridge.store.connection import Script
from interrupt_bridge.store.flat_lists import counted
from interrupt_bridge.store.history import Said
from interrupt_bridge.store.keys import CLAIM_MS, claim_field
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.validation import first_problem
from interrupt_contracts.commands import Answer, Cancel, Connector, Prompt

log = logging.getLogger(__name__)

DEADLINE = "deadline"
"""The claimant of a request that its deadline has won."""
REFUSED = "refused"
BINDING_SECONDS = 30 * 86400

_ANSWER, _SUBMIT, _SEND = Script("answer"), Script("submit"), Script("send")
_REJECT = Script("reject")
_TAKE, _REMEMBER, _DROP = Script("take"), Script("remember"), Script("drop")


class Mailbox(Reader):
    async def connectors(self, *, quietly: bool = False) -> dict[str, Connector]:
        """The last declaration for each runtime. It is connected if `until` is after `now()`."""
        stored = await self.connection.call("HGETALL", self.keys.connectors)
        found = {}
        for raw_name, text in stored.items():
            name = raw_name.decode(errors="replace")
            try:
                if name:
                    found[name] = Connector.model_validate_json(text)
            except ValidationError as error:
                # Other programs write these. One mistake must not hide the other runtimes.
                if not quietly:
                    problem = first_problem(error)
                    log.warning("the declaration of runtime %a is ignored: %a", name, problem)
        return found

    async def connector(self, runtime: str) -> Connector | None:
        stored = await self.connection.call("HGET", self.keys.connectors, runtime)
        try:
            return Connector.model_validate_json(stored or b"")
        except ValidationError:
            return None

    async def answer(self, runtime: str, answer: Answer, digest: str, verified: bool) -> str:
        """One of the results that answer.lua lists."""
        k, key = self.keys, request_key(runtime, answer.request_id)
        keys = k.state, k.pending, k.connectors, k.commands(runtime), k.deadlines, k.answers
        said = Said(
            digest, verified, answer.reply, answer.answers, answer.message, answer.answered_by
        )
        arguments = (
            key,
            claim_field(key),
            digest,
            _json(answer),
            CLAIM_MS,
            msgspec.json.encode(said),
        )
        return str((await self.connection.run(_ANSWER, keys, runtime, *arguments)).decode())

    async def owed(self, after: bytes, count: int) -> list[str]:
        """Keys of requests whose runtime has yet to be told of their deadline, in their order."""
        arguments = self.keys.owed, b"(" + after, "+", "LIMIT", 0, count
        return [key.decode() for key in await self.connection.call("ZRANGEBYLEX", *arguments)]

    async def is_owed(self, runtime: str, request_id: str) -> bool:
        key = request_key(runtime, request_id)
        return await self.connection.call("ZSCORE", self.keys.owed, key) is not None

    async def reject(self, runtime: str, rejections: dict[str, Answer | None]) -> None:
        """See to the rejection of each owed request, by its key. None means that none is due."""
        k = self.keys
        arguments = chain.from_iterable(
            (key, claim_field(key), _json(answer) if answer else "")
            for key, answer in rejections.items()
        )
        keys = k.state, k.owed, k.connectors, k.commands(runtime)
        await self.connection.run(_REJECT, keys, runtime, CLAIM_MS, *arguments)

    async def submit(
        self,
        runtime: str,
        prompt: Prompt,
        digest: str,
        text_digest: str,
        context_key: str,
        latest: Latest | None,
        opening: str,
    ) -> str:
        """One of the results that submit.lua lists. `latest` is the context's, as last read."""
        k, now = self.keys, await self.now()
        model = (prompt.model.provider, prompt.model.name) if prompt.model else None
        written = {
            records.message_key(digest): Latest(now, prompt.task_id),
            context_key: Latest(now, prompt.task_id),
            records.submission_key(prompt.task_id): Submission(
                now, prompt.task_id, runtime, prompt.context_id, text_digest, model
            ),
            records.opening_key(prompt.task_id): Chunk(
                now, [Piece(prompt.message_id, "message", opening, append=False)]
            ),
        }
        reply = await self.connection.run(
            _SUBMIT,
            (k.state, k.journal, k.submitted, k.connectors, k.commands(runtime)),
            *(runtime, prompt.task_id, _json(prompt), CLAIM_MS),
            *(encode_record(latest) if latest else "", pack(list(written))),
            *chain.from_iterable((key, encode_record(record)) for key, record in written.items()),
        )
        return str(reply.decode())

    async def remember_message(self, digest: str, task_id: str) -> None:
        key, record = records.message_key(digest), encode_record(Latest(await self.now(), task_id))
        keys = self.keys.state, self.keys.journal
        await self.connection.run(_REMEMBER, keys, key, record, pack([key]))

    async def cancel(self, runtime: str, cancel: Cancel) -> bool:
        """False if no connector takes it."""
        keys = self.keys.connectors, self.keys.commands(runtime)
        reply = await self.connection.run(_SEND, keys, runtime, cancel.kind, _json(cancel))
        return bool(reply == b"queued")

    async def take(self, task_id: str, entries: Iterable[Fields], attempt: str = "") -> bool:
        """Begin a submitted task with these events, unless it has been begun.

        A call with the `attempt` that took it says True again.
        """
        keys, attempt = (self.keys.input, self.keys.submitted), attempt or token_hex(12)
        arguments = as_arguments(entries)
        return bool(await self.connection.run(_TAKE, keys, task_id, attempt, *arguments))

    async def fail_undelivered(self, now: int) -> None:
        late = await self.connection.call(
            "ZRANGEBYSCORE", self.keys.submitted, 0, now, "LIMIT", 0, 100
        )
        for task_id in map(bytes.decode, late):
            task = await self.record(records.submission_key(task_id))
            why = "undelivered", UNDELIVERED
            await self.take(task_id, never_started(task, "failed", *why) if task else ())

    async def drop_connector(
        self, runtime: str, owner: str, until: int | None, endings: Iterable[Fields]
    ) -> bool:
        """Remove a declaration and append these entries, unless its lease has changed."""
        keys, arguments = (self.keys.input, self.keys.connectors), as_arguments(endings)
        until_or_any = "" if until is None else until
        return bool(
            await self.connection.run(_DROP, keys, runtime, owner, until_or_any, *arguments)
        )

    async def requests(self, runtime: str, ids: Iterable[str]) -> dict[str, Request | None]:
        names = list(ids)
        found = await self.records([request_key(runtime, name) for name in names])
        return dict(zip(names, found, strict=True))

    async def seconds_left(self, runtime: str, request_id: str) -> float | None:
        """Until a pending request's deadline, by Redis's clock."""
        key, now = request_key(runtime, request_id), await self.now()
        deadline = await self.connection.call("ZSCORE", self.keys.pending, key)
        return None if deadline is None else (float(deadline) - now) / 1000

    async def open_tasks(self, runtime: str) -> list[Task]:
        return [
            task
            async for page in self.pages(self.keys.open)
            for task in await self.records(list(map(records.task_key, page)))
            if task and task.runtime == runtime and not task.ended
        ]

    async def commands(self, runtime: str, after: str) -> list[tuple[str, bytes]]:
        """Commands that no connector has finished, with their ids. Waits a while for the first."""
        entries = await self.connection.read(self.keys.commands(runtime), after, FEW)
        return [(entry.decode(), fields.get(b"command", b"")) for entry, fields in entries]

    async def finish(self, runtime: str, command_id: str) -> None:
        await self.connection.call("XDEL", self.keys.commands(runtime), command_id)

    async def bound_session(self, runtime: str, context_id: str) -> str | None:
        session = await self.connection.call("GET", self.keys.context(runtime, context_id))
        return session and str(session.decode())

    async def bound_directory(self, runtime: str, context_id: str) -> str | None:
        directory = await self.connection.call("GET", self.keys.directory(runtime, context_id))
        return directory and str(directory.decode())

    async def bind(
        self, runtime: str, context_id: str, session_id: str, directory: str | None
    ) -> None:
        k, expiry = self.keys, ("EX", BINDING_SECONDS)
        if directory:
            await self.connection.call("SET", k.directory(runtime, context_id), directory, *expiry)
        await self.connection.call("SET", k.context(runtime, context_id), session_id, *expiry)


def _json(command: Answer | Prompt | Cancel) -> str:
    return command.model_dump_json(exclude_none=True)


def as_arguments(entries: Iterable[Fields]) -> Iterable[Any]:
    return counted(list(chain.from_iterable(fields.items())) for fields in entries)
