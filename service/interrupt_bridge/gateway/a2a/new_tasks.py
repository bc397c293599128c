"""Makes the command that begins a task: for which runtime and session, and with what.

A connector ignores fields that it does not know. So what it has not declared is refused here.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from uuid import uuid4

from a2a.utils import errors as a2a

from interrupt_bridge.client import runtimes
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.client.tasks import Conversation
from interrupt_bridge.errors import RuntimeOffline
from interrupt_bridge.gateway.a2a import directories
from interrupt_bridge.gateway.a2a.content import MODEL, SESSION, Content
from interrupt_bridge.lifecycle.records import Session
from interrupt_contracts.commands import Connector, Prompt


@dataclass(frozen=True)
class Recipient:
    runtime: RuntimeInfo | None
    named: Session | None
    """The session that the message names, if that runtime has it."""


@dataclass(frozen=True)
class NewTasks:
    client: Client
    allowed_directories: list[str]
    usual_runtime: str | None
    hub: bool

    async def recipient(self, session_id: str | None, runtime: str | None = None) -> Recipient:
        """`runtime` or the usual one, unless only another that the caller sees has the session."""
        connected = await runtimes.connected(self.client.scope)
        usual = runtimes.for_messages(connected, runtime or self.usual_runtime)
        owners = [
            Recipient(each, session)
            for each in connected
            if session_id and "prompt" in each.declared.commands
            if (session := await self.client.tasks.session(each.stream, each.name, session_id))
        ]
        if len(owners) > 1:
            owners = [each for each in owners if each.runtime is usual]
        return owners[0] if owners else Recipient(usual, None)

    async def command(
        self, content: Content, message_id: str, context_id: str, known: Conversation
    ) -> tuple[RuntimeInfo, Prompt]:
        if content.answer is not None:
            raise a2a.InvalidParamsError(
                "the data part is an answer, and no prompt waits in this context"
            )
        if not (content.text.strip() or content.files):
            raise a2a.InvalidParamsError("a message needs a text part or a file")
        recipient = await self.recipient(content.session_id, known.runtime)
        if (runtime := recipient.runtime) is None:
            if known.runtime:
                raise RuntimeOffline(f"this context's runtime, {known.runtime!r}, is not connected")
            raise RuntimeOffline(
                "no runtime that takes messages is connected, or --runtime must pick one"
            )
        _check_declared(content, runtime.declared)
        prompt = Prompt(
            task_id=f"task_{uuid4().hex}",
            context_id=context_id,
            message_id=message_id,
            text=content.text,
            files=list(content.files.values()) or None,
            model=content.model,
        )
        session = known.session if known.session and known.session.runtime == runtime.name else None
        if content.session_id:
            session = recipient.named
            await self._continue_named(prompt, content.session_id, runtime, session)
        await self.place(prompt, runtime, session, content.directory)
        if session and directories.differ(content.directory, session.directory):
            raise a2a.InvalidParamsError("this context works in another directory: begin a new one")
        return runtime, prompt

    async def place(
        self, prompt: Prompt, runtime: RuntimeInfo, session: Session | None, wanted: str | None
    ) -> None:
        """Give the command its directory, and refuse it if it would work where it may not."""
        prompt.directory = prompt.directory or wanted or next(iter(self.allowed_directories), None)
        # A context that was begun elsewhere, or by `send`, may work anywhere.
        if session and (session.own_context, session.runtime) == (prompt.context_id, runtime.name):
            _require(self.may_continue(session.directory, runtime))
            prompt.session_id = session.id
        elif bound := await self.client.tasks.bound_directory(runtime, prompt.context_id):
            _require(self.may_continue(bound, runtime))
        # The hub repeats the directory of the session that it continues.
        if wanted and session and wanted == session.directory:
            _require(self.may_continue(wanted, runtime))
        elif wanted:
            _require(directories.is_allowed(wanted, self._roots(runtime)))

    def may_continue(self, directory: str | None, runtime: RuntimeInfo) -> bool:
        if runtime.declared.continues_anywhere and not self.allowed_directories:
            return True
        return directories.is_allowed(directory, self._roots(runtime))

    async def _continue_named(
        self, prompt: Prompt, session_id: str, runtime: RuntimeInfo, session: Session | None
    ) -> None:
        declared = "same_session" in runtime.declared.prompt_fields
        if await self.client.tasks.bound_session(runtime, prompt.context_id) == session_id:
            # The hub names its context's session unasked, and could not go on if that were lost.
            # A terminal's agent loses only a session that a person has closed or deleted.
            if declared and (runtime.declared.continues_anywhere or not self.hub):
                prompt.session_id, prompt.same_session = session_id, True
            return
        # One error for all of these, so that it tells nothing of a session out of reach.
        if not (session and self.may_continue(session.directory, runtime)):
            raise a2a.InvalidParamsError(f"{SESSION} names no session that can be continued here")
        if not declared:
            raise a2a.UnsupportedOperationError(
                f"{SESSION}: this agent's connector cannot continue a session by name"
            )
        earlier = await self.client.tasks.conversation(session.context or session.own_context)
        if session.task or (earlier.open and earlier.open.task.root in ("", session_id)):
            raise a2a.UnsupportedOperationError(f"{SESSION}: that session has a task open")
        prompt.session_id, prompt.same_session = session_id, True
        prompt.directory = session.directory

    def _roots(self, runtime: RuntimeInfo) -> list[str]:
        return self.allowed_directories or list(filter(None, [runtime.declared.directory]))


def _require(is_allowed: bool) -> None:
    if not is_allowed:
        raise a2a.InvalidParamsError("that working directory is not among those allowed")


def _check_declared(content: Content, declared: Connector) -> None:
    if content.model and "model" not in declared.prompt_fields:
        raise a2a.UnsupportedOperationError(f"{MODEL}: this agent offers no choice of model")
    for place, file in content.files.items():
        if not any(fnmatchcase(file.media_type, each) for each in declared.media_types):
            takes = ", ".join(["text parts", *declared.media_types])
            raise a2a.ContentTypeNotSupportedError(
                f"{place} is {file.media_type}, and this agent takes only {takes}"
            )
