"""Decides what a client's message does: start a task, answer a prompt, or rejoin a running task."""

import json
import posixpath
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path, PurePosixPath
from time import monotonic
from typing import Any
from uuid import uuid4

from a2a import types
from a2a.utils import errors as a2a
from google.protobuf.json_format import MessageToDict

from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.client.tasks import Conversation, TaskClient, runtime_for_messages
from interrupt_bridge.errors import RuntimeOffline
from interrupt_bridge.gateway.a2a.convert import Json, interrupt_of
from interrupt_bridge.jobs import polls
from interrupt_bridge.settings import GatewayOptions
from interrupt_contracts.commands import Prompt
from interrupt_contracts.events import MAX_ID_LENGTH

COPY_SECONDS = 2


@dataclass(frozen=True)
class Received:
    task_id: str
    was_waiting: bool = False
    """The task was waiting for an answer, so even a blocking call returns at once."""
    unclear: Snapshot | None = None
    """The task, if prompts wait in it and the message was no clear answer to one of them."""


class MessageRouter:
    def __init__(self, client: TaskClient, options: GatewayOptions, runtime: str | None) -> None:
        self._client = client
        self._directories = options.directory
        self._runtime = runtime

    async def receive(self, request: types.SendMessageRequest, *, hub: bool) -> Received:
        message = request.message
        text, data = _content(message)
        # Clients reuse a message id for other content, so a repeat must match in all of this.
        digest = _digest(message.message_id, message.context_id, message.task_id, text, data)
        context_id = message.context_id or f"ctx_{uuid4().hex}"
        while True:
            # The task is read first. If a copy of this message has changed it, the digest shows it.
            if message.task_id:
                named = await self._client.task(message.task_id, output=False)
            else:
                known = await self._client.conversation(context_id)
            repeated, digest = await self._repeated(digest)
            if repeated:
                return repeated
            if message.task_id:
                return await self._continue(_open(named, message), text, data, digest)
            # After a broken stream, the hub sends the same text again under a new message id.
            if known.open and hub and known.prompt_digest == _digest(text):
                return Received(known.open.task.id)
            if known.open:
                return await self._continue(known.open, text, data, digest)
            if task_id := await self._submit(request, context_id, text, digest, known):
                return Received(task_id)

    async def _repeated(self, digest: str) -> tuple[Received | None, str]:
        """What became of a copy of this message, and the digest to store it under.

        A copy that has begun to answer a prompt gets a moment to succeed.
        """
        tried, _ = await self._client.task_of_message(_tried(digest))
        deadline = monotonic() + (COPY_SECONDS if tried else 0)
        async for _ in polls():
            repeated, free = await self._client.task_of_message(digest)
            if repeated or monotonic() >= deadline:
                break
        return Received(repeated.task.id, was_waiting=bool(tried)) if repeated else None, free

    async def _continue(
        self, open: Snapshot, text: str, data: Json | None, digest: str
    ) -> Received:
        task = open.task
        if not open.asked:
            raise a2a.UnsupportedOperationError(f"task {task.id} is at work: wait, or cancel it")
        answer = _as_answer(list(map(interrupt_of, open.asked)), text, data)
        if answer is None:
            return Received(task.id, was_waiting=True, unclear=open)
        # The answer takes effect before it is confirmed, and a copy may arrive in between.
        await self._client.remember_message(open, _tried(digest))
        await self._client.answer(**answer, runtime=task.runtime)
        # Sent again, this message must not answer the next question.
        await self._client.remember_message(open, digest)
        return Received(task.id, was_waiting=True)

    async def _submit(
        self,
        request: types.SendMessageRequest,
        context_id: str,
        text: str,
        digest: str,
        known: Conversation,
    ) -> str | None:
        """The new task's id, or None if another message came in between."""
        if not text.strip():
            raise a2a.InvalidParamsError("a prompt needs a text part")
        runtime = runtime_for_messages(await self._client.connected(), self._runtime)
        if runtime is None:
            raise RuntimeOffline(
                "no runtime that takes prompts is connected, or --runtime must pick one"
            )
        allowed = self._directories or list(filter(None, [runtime.declared.directory]))
        wanted = _wanted_directory(request)
        session = known.session if known.session and known.session.runtime == runtime.name else None
        # A session that was begun outside the bridge may work anywhere, so its directory is
        # checked too. If that is unknown, "?" stands for it, which is inside no allowed directory.
        foreign = session if session and session.id == context_id else None
        for directory in (wanted, foreign and (foreign.directory or "?")):
            if directory and not any(_inside(directory, root) for root in allowed):
                raise a2a.InvalidParamsError("that working directory is not among those allowed")
        if wanted and session and session.directory and not _same(wanted, session.directory):
            raise a2a.InvalidParamsError("this context works in another directory: begin a new one")
        prompt = Prompt(
            task_id=f"task_{uuid4().hex}",
            context_id=context_id,
            message_id=request.message.message_id,
            text=text,
            directory=wanted or next(iter(self._directories), None),
            session_id=foreign.id if foreign else None,
        )
        submitted = await self._client.submit(runtime, prompt, digest, _digest(text), known)
        return prompt.task_id if submitted else None


def _open(named: Snapshot | None, message: types.Message) -> Snapshot:
    if named is None:
        raise a2a.TaskNotFoundError
    if message.context_id not in ("", named.task.context):
        raise a2a.InvalidParamsError("contextId is not the task's")
    if named.task.ended:
        raise a2a.UnsupportedOperationError("the task has ended: send its contextId alone")
    return named


def _tried(digest: str) -> str:
    """The digest under which an attempt to answer with this message is noted."""
    return _digest("tried", digest.rstrip("+"))


def _content(message: types.Message) -> tuple[str, Json | None]:
    if max(map(len, (message.message_id, message.context_id))) > MAX_ID_LENGTH:
        raise a2a.InvalidParamsError(f"an id has at most {MAX_ID_LENGTH} characters")
    texts, data = [], None
    for part in message.parts:
        if part.HasField("text"):
            texts.append(part.text)
        elif data is None and part.data.HasField("struct_value"):
            data = MessageToDict(part.data.struct_value)
        else:
            raise a2a.ContentTypeNotSupportedError("send text, or one data part with an answer")
    return "\n\n".join(texts), data


def _as_answer(interrupts: list[Json], text: str, data: Json | None) -> dict[str, Any] | None:
    """The arguments for `answer()`, if the message can mean only one thing."""
    if data is not None:
        named = data.get("request_id") or data.get("requestId")
        interrupts = [each for each in interrupts if named in (None, each["request_id"])]
    if len(interrupts) != 1:
        return None
    request = {"request_id": interrupts[0]["request_id"]}
    if data is not None:
        said = {name: data[name] for name in ("reply", "answers", "message") if name in data}
        return request | said if said else None
    # Free text can only answer a single question. It never approves a permission.
    questions = interrupts[0]["details"].get("questions") or []
    if len(questions) != 1 or not text.strip():
        return None
    labels = {option["label"].casefold(): option["label"] for option in questions[0]["options"]}
    picks = text.split(",") if questions[0]["multiple"] else [text]
    chosen = [labels.get(pick.strip().casefold()) for pick in picks]
    return request | {"answers": [chosen if all(chosen) else [text.strip()]]}


def _wanted_directory(request: types.SendMessageRequest) -> str | None:
    for metadata in (request.message.metadata, request.metadata):
        section = MessageToDict(metadata).get("opencode")
        if isinstance(section, dict) and (directory := section.get("directory")):
            return posixpath.normpath(str(directory))
    return None


def _inside(directory: str, root: str) -> bool:
    path = PurePosixPath(directory)
    if not path.is_relative_to(root):
        return False
    # A runtime may decode `%2e%2e` to `..`, and so leave the root.
    below = str(path.relative_to(root))
    if "%" in below or "\\" in below or not below.isprintable() or len(directory) > 1024:
        return False
    # This sees a symbolic link only if the gateway shares the runtime's files.
    return Path(directory).resolve().is_relative_to(Path(root).resolve())


def _same(directory: str, other: str) -> bool:
    return Path(directory).resolve() == Path(other).resolve()


def _digest(*values: object) -> str:
    return blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).hexdigest()
