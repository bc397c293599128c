"""Decides what a client's message does: start a task, answer a prompt, or rejoin a running task."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import blake2b
from time import monotonic
from typing import Any
from uuid import uuid4

from a2a import types
from a2a.utils import errors as a2a
from google.protobuf.json_format import MessageToDict

from interrupt_bridge.client import protobuf_fit, requests
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.gateway.a2a import directories, hub_retries
from interrupt_bridge.gateway.a2a.content import DIRECTORY, MODEL, SESSION, Content, read
from interrupt_bridge.gateway.a2a.convert import Json, interrupt_of
from interrupt_bridge.gateway.a2a.new_tasks import NewTasks
from interrupt_bridge.jobs import polls
from interrupt_bridge.settings.services import GatewayOptions

COPY_SECONDS = 2
MAX_PICKS = 100
"""Text with more commas is no list of options, and is taken as it stands."""
ID_KEYS = "request_id", "requestId", "requestID"
SAID_KEYS = "reply", "answers", "message"

Check = Callable[[str, str], Awaitable[None]]
"""Gets the stream and the id of the message's task, before any effect. It refuses by raising."""


@dataclass(frozen=True)
class Received:
    stream: str
    task_id: str
    unclear: Snapshot | None = None
    """The task, if prompts wait in it and the message was no clear answer to one of them."""


class MessageRouter:
    def __init__(
        self, client: Client, options: GatewayOptions, runtime: str | None, *, hub: bool
    ) -> None:
        self._client = client
        self._new = NewTasks(client, list(options.directory), runtime, hub)
        self._hub = hub

    async def receive(self, request: types.SendMessageRequest, check: Check) -> Received:
        message, content = request.message, read(request)
        digest = _digest_of(message, content)
        said = _digest(content.text, *(file.base64 for file in content.files.values()))
        context_id = message.context_id or await self._context_for(content)
        while True:
            # The task is read first. If a copy of this message has changed it, the digest shows it.
            if message.task_id:
                named = await self._client.tasks.read(message.task_id, output=False)
            else:
                known = await self._client.tasks.conversation(context_id)
            repeated, digest = await self._repeated(digest)
            if repeated:
                return repeated
            if message.task_id:
                return await self._continue(_open(named, message), content, digest, check)
            may_be_retry = self._hub and content.answer is None
            if may_be_retry and (task := await hub_retries.retried_task(self._client, known, said)):
                await self._client.tasks.remember_message(task, digest)
                return Received(task.stream, task.task.id)
            if known.open:
                return await self._continue(known.open, content, digest, check)
            await self._check_first_use(digest, None)
            try:
                runtime, prompt = await self._new.command(
                    content, message.message_id, context_id, known
                )
            except a2a.UnsupportedOperationError:
                # A session may be in use because a copy of this message has just got there.
                if repeated := (await self._repeated(digest))[0]:
                    return repeated
                raise
            as_sent = protobuf_fit.message(MessageToDict(message))
            await check(runtime.stream, prompt.task_id)
            text_digest = hub_retries.FROM_HUB + said if self._hub else said
            if await self._client.tasks.submit(
                runtime, prompt, digest, text_digest, known, as_sent
            ):
                return Received(runtime.stream, prompt.task_id)

    async def _context_for(self, content: Content) -> str:
        """For a message that names none."""
        if content.session_id and (named := (await self._new.recipient(content.session_id)).named):
            return named.context or named.own_context
        return f"ctx_{uuid4().hex}"

    async def _repeated(self, digest: str) -> tuple[Received | None, str]:
        """What became of a copy of this message, and the digest to store it under.

        A copy that has begun to answer a prompt gets a moment to succeed.
        """
        tried, _ = await self._client.tasks.of_message(_tried(digest))
        deadline = monotonic() + (COPY_SECONDS if tried else 0)
        async for _ in polls():
            repeated, free = await self._client.tasks.of_message(digest)
            if repeated or monotonic() >= deadline:
                break
        return Received(repeated.stream, repeated.task.id) if repeated else None, free

    async def _continue(
        self, snapshot: Snapshot, content: Content, digest: str, check: Check
    ) -> Received:
        task = snapshot.task
        if not snapshot.asked:
            raise a2a.UnsupportedOperationError(f"task {task.id} is at work: wait, or cancel it")
        await self._check_unchanged(snapshot, content)
        interrupts = list(map(interrupt_of, snapshot.asked))
        if place := next(iter(content.files), None):
            raise a2a.ContentTypeNotSupportedError(
                f"{place} is no answer, and cannot be passed on while a prompt waits"
            )
        answer = _as_answer(interrupts, content.text, content.answer)
        if answer is None:
            return Received(snapshot.stream, task.id, unclear=snapshot)
        if content.answer and content.text.strip():
            answer["message"] = await self._as_reason(snapshot, answer, content.text)
        await self._check_first_use(digest, answer["request_id"])
        await check(snapshot.stream, task.id)
        # The answer takes effect before it is confirmed, and a copy may arrive in between.
        await self._client.tasks.remember_message(snapshot, _tried(digest, answer["request_id"]))
        await self._client.tasks.remember_message(snapshot, _tried(digest))
        await self._client.of_stream(snapshot.stream).answer(**answer, runtime=task.runtime)
        # Sent again, this message must not answer the next question.
        await self._client.tasks.remember_message(snapshot, digest)
        return Received(snapshot.stream, task.id)

    async def _check_first_use(self, digest: str, request_id: str | None) -> None:
        """An unconfirmed answer may have arrived, so its retry is good for that prompt alone."""
        if (await self._client.tasks.of_message(_tried(digest)))[0] and not (
            request_id and (await self._client.tasks.of_message(_tried(digest, request_id)))[0]
        ):
            raise a2a.InvalidParamsError(
                "this message was sent for a prompt that is now over, and has no further effect:"
                " read the task, and answer what waits with a new messageId"
            )

    async def _check_unchanged(self, snapshot: Snapshot, content: Content) -> None:
        """A client may repeat its metadata with an answer, but a turn cannot change course."""
        task, changed = snapshot.task, None
        if content.session_id not in (None, task.root):
            changed = SESSION
        if content.directory:
            session = await self._client.tasks.session(snapshot.stream, task.runtime, task.root)
            if session and directories.differ(content.directory, session.directory):
                changed = DIRECTORY
        if model := content.model:
            began = await self._client.tasks.submission(snapshot)
            if not began or began.model != (model.provider, model.name):
                changed = MODEL
        if changed:
            raise a2a.InvalidParamsError(f"{changed} is not that of task {task.id}, which is open")

    async def _as_reason(self, snapshot: Snapshot, answer: Json, text: str) -> str:
        """Words beside an approval may be its condition, and the agent would never read them."""
        types_by_id = {
            each["request_id"]: each["type"] for each in map(interrupt_of, snapshot.asked)
        }
        request_id = answer["request_id"]
        if (
            (types_by_id[request_id], answer.get("reply")) == ("permission", "reject")
            and "message" not in answer
            and await requests.passes_messages(
                await requests.find(self._client.scope, request_id, snapshot.task.runtime)
            )
        ):
            return text
        raise a2a.InvalidParamsError(
            "the text part would not reach the agent with this answer, so nothing was answered:"
            " send the data part alone"
        )


def _open(named: Snapshot | None, message: types.Message) -> Snapshot:
    if named is None:
        raise a2a.TaskNotFoundError
    if message.context_id not in ("", named.task.context):
        raise a2a.InvalidParamsError("contextId is not the task's")
    if named.task.ended:
        raise a2a.UnsupportedOperationError("the task has ended: send its contextId alone")
    return named


def _tried(digest: str, *request_id: str) -> str:
    """The digest under which an attempt to answer with this message is noted."""
    # `Tasks.of_message` adds a + to pass over a task that the caller cannot see.
    return _digest("tried", digest.rstrip("+"), *request_id)


def _as_answer(interrupts: list[Json], text: str, data: Json | None) -> dict[str, Any] | None:
    """The arguments for `answer()`, if the message can mean only one thing."""
    if data is not None:
        named = next((data[key] for key in ID_KEYS if data.get(key) is not None), None)
        # A misspelt id must not pass for none, which would answer whichever prompt waits.
        if named is None and (unknown := sorted(data.keys() - {*ID_KEYS, *SAID_KEYS})):
            raise a2a.InvalidParamsError(
                f"the answer has {unknown[0][:100]!r} and no request_id, so nothing was answered"
            )
        interrupts = [each for each in interrupts if named in (None, each["request_id"])]
    if len(interrupts) != 1:
        return None
    request = {"request_id": interrupts[0]["request_id"]}
    if data is not None:
        said = {name: data[name] for name in SAID_KEYS if name in data}
        return request | said if said else None
    # Free text can only answer a single question. It never approves a permission.
    questions = interrupts[0]["details"].get("questions") or []
    if len(questions) != 1 or not text.strip():
        return None
    labels = [option["label"] for option in questions[0]["options"]]
    is_list = questions[0]["multiple"] and text.count(",") < MAX_PICKS
    chosen = [_label(pick.strip(), labels) for pick in (text.split(",") if is_list else [text])]
    return request | {"answers": [chosen if all(chosen) else [text.strip()]]}


def _label(pick: str, labels: list[str]) -> str | None:
    folded = pick.casefold()
    alike = [label for label in labels if label.casefold() == folded]
    if pick in alike:
        return pick
    return alike[0] if len(alike) == 1 else None


def _digest_of(message: types.Message, content: Content) -> str:
    """Clients reuse a message id for other content, so a repeat must match in all of it."""
    ids = message.message_id, message.context_id, message.task_id
    digest = _digest(*ids, content.text, content.answer, *content.extras)
    return _digest(digest, content.directory) if content.directory else digest


def _digest(*values: object) -> str:
    return blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).hexdigest()
