"""`send`: a message to an agent, and its answer, with no A2A client."""

import asyncio
import sys
import threading
from contextlib import aclosing, suppress
from secrets import token_hex

import click

from interrupt_bridge.cli import dialogue
from interrupt_bridge.cli.answer import Person
from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import complain, say, stream_text
from interrupt_bridge.client.tasks import Connected, TaskClient, runtime_for_messages
from interrupt_bridge.errors import AnswerError, BridgeError, RuntimeOffline, SettingError
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.lifecycle import prompt_text
from interrupt_bridge.runtimes.children import user_name
from interrupt_bridge.settings import RedisSettings
from interrupt_contracts.commands import Prompt
from interrupt_contracts.events import MAX_ID_LENGTH
from interrupt_contracts.updates import ArtifactUpdate, StatusUpdate


@click.command()
@with_settings(RedisSettings)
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
    given: RedisSettings,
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
    raw = sys.stdin.buffer.read() if text == "-" else text.encode(errors="surrogateescape")
    if not (text := raw.decode("utf-8-sig", errors="replace")).strip():
        raise SettingError("the message is empty")
    if len(context := context or f"ctx_{token_hex(6)}") > MAX_ID_LENGTH:
        raise SettingError(f"--context: an id has at most {MAX_ID_LENGTH} characters")
    if directory and not directory.startswith("/"):
        raise SettingError("--directory: give an absolute path")
    ids = {"task_id": f"task_{token_hex(16)}", "message_id": token_hex(16), "context_id": context}
    prompt = Prompt(**ids, text=text, directory=directory)
    async with TaskClient(given.redis(), streams=given.stream) as bridge:
        after = await bridge.offsets()
        stream = await _submit(bridge, runtime, prompt)
        complain(f"To go on with this conversation: --context {context}")
        if no_wait:
            say(prompt.task_id)
            return
        following = _Following(bridge.of_stream(stream), prompt.task_id)
        await run_together(following.run(after[stream]), following.ask(), until_signalled())
        if following.last is None:
            if snapshot := await bridge.task(prompt.task_id):
                snapshot = await bridge.cancel(snapshot)
            done = snapshot and snapshot.task.ended
            raise BridgeError("the task was canceled" if done else "the cancel is not confirmed")
    if (state := following.last.status.state.removeprefix("TASK_STATE_")) != "COMPLETED":
        raise BridgeError(f"the task {'failed' if state == 'FAILED' else 'was canceled'}")


async def _submit(bridge: TaskClient, name: str | None, prompt: Prompt) -> str:
    while True:
        known = await bridge.conversation(prompt.context_id)
        if known.open:
            raise BridgeError(f"that conversation is still at task {known.open.task.id}")
        connected = await bridge.connected()
        runtime = runtime_for_messages(
            connected, name or (known.session.runtime if known.session else None)
        )
        if runtime is None:
            raise _nobody(connected, name)
        if known.session and known.session.id == prompt.context_id:
            prompt.session_id = known.session.id
        if await bridge.submit(runtime, prompt, prompt.message_id, "", known):
            for doubt in await bridge.of_stream(runtime.stream).worker_doubts():
                complain(f"warning: {doubt}")
            return runtime.stream


def _nobody(connected: list[Connected], name: str | None) -> BridgeError:
    able = ", ".join(repr(each.name) for each in connected if "prompt" in each.declared.commands)
    if not able:
        return RuntimeOffline("no agent that takes messages is connected: see `status`")
    return SettingError(
        f"{f'{name!r} takes no messages now: ' if name else ''}give --runtime, one of {able}"
    )


class _Following:
    def __init__(self, bridge: TaskClient, task_id: str) -> None:
        self.last: StatusUpdate | None = None
        self._bridge = bridge
        self._task_id = task_id
        self._asks: asyncio.Queue[tuple[StatusUpdate, threading.Event]] = asyncio.Queue()
        self._over: dict[str, threading.Event] = {}
        self._artifact: str | None = None
        """The text whose last line is still open on the screen."""

    async def run(self, after: str) -> None:
        async with aclosing(self._bridge.subscribe(after, artifacts=True)) as updates:
            async for update in updates:
                if update.task_id != self._task_id:
                    continue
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
            with suppress(dialogue.NoInput):
                try:
                    if not over.is_set():
                        await asyncio.shield(person.decide(update, over))
                except dialogue.Quit:
                    return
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
        elif sys.stdin.isatty() and sys.stdout.isatty():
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
