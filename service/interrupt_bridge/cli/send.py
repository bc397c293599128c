"""`send`: a message to an agent, and its answer, with no A2A client."""

import asyncio
import sys
import threading
from contextlib import aclosing, suppress

import click
from click.core import ParameterSource

from interrupt_bridge.cli import dialogue
from interrupt_bridge.cli.answer import Person, address_of
from interrupt_bridge.cli.connecting import operations
from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import complain, say, stream_text
from interrupt_bridge.cli.typed_text import decoded
from interrupt_bridge.client.operations import Operations
from interrupt_bridge.display import prompt_text
from interrupt_bridge.errors import AnswerError, BridgeError, SettingError
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.machine import user_name
from interrupt_bridge.settings import PersonSettings
from interrupt_contracts import api
from interrupt_contracts.events import MAX_DIRECTORY, MAX_ID_LENGTH
from interrupt_contracts.updates import ArtifactUpdate, StatusUpdate

MAX_MESSAGE_BYTES = 1024 * 1024
STEERED = {
    True: "The running turn has your message.",
    False: "Your message was sent to the running turn. The agent has not yet shown that it has it.",
}


@click.command()
@with_settings(PersonSettings)
@click.argument("text", metavar="TEXT|-")
@click.option(
    "--runtime",
    metavar="NAME",
    envvar="BRIDGE_RUNTIME",
    help="Which agent, if several are connected.",
)
@click.option("--context", metavar="ID", help="Go on with this conversation, or begin it.")
@click.option(
    "--directory", metavar="PATH", help="Where a new conversation works, on the agent's host."
)
@click.option("--no-wait", is_flag=True, help="Print the task's id, and return.")
async def send(
    settings: PersonSettings,
    text: str,
    runtime: str | None,
    context: str | None,
    directory: str | None,
    no_wait: bool,
) -> None:
    """Send an agent a message, and print what it writes.

    At a terminal it asks you the agent's prompts, and Ctrl-C cancels the turn. The exit status is
    0 if the task completed, and 1 if it failed or was canceled.
    """
    raw = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1) if text == "-" else text.encode()
    if len(raw) > MAX_MESSAGE_BYTES:
        raise SettingError("a message has at most 1 MiB: put the text in a file, and name that")
    text = decoded(raw, "standard input")
    if not text.strip():
        raise SettingError("the message is empty")
    if context and len(context) > MAX_ID_LENGTH:
        raise SettingError(f"--context: an id has at most {MAX_ID_LENGTH} characters")
    if directory and not (directory.startswith("/") and len(directory) <= MAX_DIRECTORY):
        raise SettingError(
            f"--directory: give an absolute path, of at most {MAX_DIRECTORY:,} characters"
        )
    # The variable also names `up`'s first agent, and must not draw a reply away from its session.
    source = click.get_current_context().get_parameter_source("runtime")
    is_default = context and source is ParameterSource.ENVIRONMENT
    message = api.Message(
        text=text,
        runtime=None if is_default else runtime,
        default_runtime=runtime if is_default else None,
        context_id=context or None,
        directory=directory or None,
        sent_by=user_name(),
    )
    async with operations(settings) as bridge:
        sent = await bridge.send(message)
        for warning in sent.warnings:
            complain(f"warning: {warning}")
        complain(f"To go on with this conversation: --context {sent.context_id}")
        if sent.steered:
            complain(STEERED[sent.delivery == "delivered"])
        if no_wait:
            say(sent.task_id)
            return
        task = api.TaskAfter(task_id=sent.task_id, stream=sent.stream, after=sent.after)
        following = _Following(bridge)
        await run_together(following.run(task), following.ask(), until_signalled())
        if following.last is None and sent.steered:
            raise BridgeError("the turn goes on: it was running before this message")
        if following.last is None:
            await bridge.cancel(task)
            raise BridgeError("the task was canceled")
    if (state := following.last.status.state.removeprefix("TASK_STATE_")) != "COMPLETED":
        raise BridgeError(f"the task {'failed' if state == 'FAILED' else 'was canceled'}")


class _Following:
    def __init__(self, bridge: Operations) -> None:
        self.last: StatusUpdate | None = None
        self._bridge = bridge
        self._asks: asyncio.Queue[tuple[StatusUpdate, threading.Event]] = asyncio.Queue()
        self._is_asking = sys.stdin.isatty() and sys.stdout.isatty()
        self._over: dict[str, threading.Event] = {}
        self._artifact: str | None = None
        """The text whose last line is still open on the screen."""

    async def run(self, task: api.TaskAfter) -> None:
        async with aclosing(self._bridge.updates(task)) as updates:
            async for update in updates:
                if isinstance(update, ArtifactUpdate):
                    self._show_output(update)
                    continue
                self._show_status(update)
                if update.final:
                    self.last = update
                    return

    async def ask(self) -> None:
        person = Person(self._bridge, user_name())
        while True:
            update, over = await self._asks.get()
            try:
                waiting = await self._bridge.prompt(address_of(update))
            except AnswerError:
                continue  # It has been resolved meanwhile.
            with suppress(dialogue.NoInput):
                try:
                    if self._is_asking and not over.is_set():
                        await asyncio.shield(person.decide(waiting, over))
                except dialogue.Quit:
                    self._is_asking = False
                    complain("The turn goes on, and its prompts wait for `answer`. Ctrl-C cancels.")
                except AnswerError as error:
                    complain(f"error: {error}")

    def _show_output(self, update: ArtifactUpdate) -> None:
        artifact, part = update.artifact, update.artifact.parts[0]
        if artifact.name == "text" and part.text:
            if artifact.artifact_id != self._artifact or not update.append:
                self._end_line()
            stream_text(part.text)
            self._artifact = artifact.artifact_id
        elif part.data and part.data.get("status") in ("completed", "error"):
            self._end_line()
            complain(f"[{part.data['status']}] {part.data.get('title') or part.data.get('tool')}")

    def _show_status(self, update: StatusUpdate) -> None:
        self._end_line()
        if update.status.message:
            for line in (update.status.message.parts[0].text or "").split("\n"):
                complain(line)
        if not (interrupt := update.interrupt):
            return
        if not interrupt.details:
            self._over.pop(interrupt.request_id, threading.Event()).set()
        elif self._is_asking:
            self._asks.put_nowait(
                (update, self._over.setdefault(interrupt.request_id, threading.Event()))
            )
        else:
            complain(f"Waiting for `interrupt-bridge answer {interrupt.request_id}`:")
            for line in prompt_text.render(interrupt.details.to_wire()).split("\n"):
                complain(f"    {line}")

    def _end_line(self) -> None:
        if self._artifact:
            say()
        self._artifact = None
