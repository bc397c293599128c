"""`answer`: a person's reply to a prompt."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

import click

from interrupt_bridge.cli import dialogue
from interrupt_bridge.cli.dialogue import Said
from interrupt_bridge.cli.doubts import say_none_waits, warn_of_doubts
from interrupt_bridge.cli.options import client, with_settings
from interrupt_bridge.cli.output import complain, say
from interrupt_bridge.client.screens import ScreenClient
from interrupt_bridge.errors import (
    AmbiguousId,
    AnswerError,
    BridgeError,
    SettingError,
    UnknownRequest,
)
from interrupt_bridge.jobs import in_thread
from interrupt_bridge.runtimes.children import user_name
from interrupt_bridge.settings import RedisSettings
from interrupt_contracts.events import Question, Reply
from interrupt_contracts.updates import StatusUpdate


@click.command()
@with_settings(RedisSettings)
@click.argument("request_id", required=False)
@click.argument("reply", type=click.Choice(get_args(Reply)), required=False)
@click.option(
    "--message", metavar="TEXT", help="With `reject`: tell the agent why, and it goes on."
)
@click.option(
    "--answer",
    "labels",
    metavar="[N=]TEXT",
    multiple=True,
    help="Text, sent as it is; one for each question, in order. To choose several, number the"
    " questions: --answer 1=SQLite --answer 2=Lint --answer 2=Tests.",
)
@click.option(
    "--pick",
    "picks",
    metavar="[N=]NUMBER",
    multiple=True,
    help="As --answer, but by the option's number: --pick 2, or --pick 1=2 --pick 2=1,3.",
)
@click.option("--by", metavar="NAME", help="Who answers.  [default: your user name]")
@click.option("--runtime", metavar="NAME", help="Which runtime, if several know the id.")
async def answer(
    given: RedisSettings,
    request_id: str | None,
    reply: Reply | None,
    message: str | None,
    labels: tuple[str, ...],
    picks: tuple[str, ...],
    by: str | None,
    runtime: str | None,
) -> None:
    """Answer a permission with once, always or reject, or a question with --answer or --pick.

    With an id alone, or the start of one, it shows that prompt and asks. With nothing, it goes
    through all that wait.
    """
    if request_id is None and (labels or picks):
        raise SettingError("--answer and --pick need a request id: `pending` lists them")
    async with client(given) as bridge:
        person = Person(bridge, by or user_name(), message)
        if request_id is None:
            await person.walk(runtime)
        elif reply or labels or picks:
            try:
                answers = await _chosen(bridge, request_id, runtime, labels, picks)
                await person.send(bridge, request_id, runtime, Said(reply, answers, message))
            except UnknownRequest:
                update = await _by_prefix(bridge, request_id, runtime)
                complain(f"{request_id!r} is only the start of an id, so nothing was sent yet.")
                await person.decide_one(update)
        else:
            try:
                update = await bridge.interrupt(request_id, runtime=runtime)
            except UnknownRequest:
                update = await _by_prefix(bridge, request_id, runtime)
            await person.decide_one(update)


@dataclass
class Person:
    """Whoever is at this terminal."""

    bridge: ScreenClient
    name: str | None
    message: str | None = None

    async def walk(self, runtime: str | None) -> None:
        doubted, seen, failed = await warn_of_doubts(self.bridge), set[tuple[str, str]](), 0
        with suppress(dialogue.Quit):
            # Each answer may settle other prompts, or let the agent ask the next.
            while update := await self._next(runtime, seen):
                if seen:
                    say()
                seen.add((update.stream, update.offset))
                try:
                    await self.decide(update)
                except AnswerError as error:
                    failed += 1
                    complain(f"error: {error}")
        if not seen:
            say_none_waits(doubted)
        if failed:
            raise BridgeError(f"{failed} answer(s) were not taken, or not confirmed")

    async def decide_one(self, update: StatusUpdate) -> None:
        with suppress(dialogue.Quit):
            if await self.decide(update):
                return
        raise BridgeError("nothing was sent, and the prompt still waits")

    async def decide(self, update: StatusUpdate, over: threading.Event | None = None) -> bool:
        """Show the prompt, and send the answer. False if it was skipped."""
        assert update.interrupt is not None
        where, stop = self.bridge.of_stream(update.stream), over or threading.Event()
        # An empty message keeps the dialogue from offering one that the agent cannot be given.
        heard = await where.passes_messages(
            update.interrupt.request_id, update.metadata.bridge.runtime
        )
        message = self.message if heard else self.message or ""
        if said := await in_thread(lambda: dialogue.ask(update, message, stop)):
            await self.send(
                where, update.interrupt.request_id, update.metadata.bridge.runtime, said
            )
        return said is not None

    async def send(
        self, bridge: ScreenClient, request_id: str, runtime: str | None, said: Said
    ) -> None:
        heard = said.message and await bridge.passes_messages(request_id, runtime)
        await bridge.answer(request_id, **vars(said), answered_by=self.name, runtime=runtime)
        what = said.reply or "; ".join(", ".join(map(_quoted, each)) for each in said.answers or ())
        if said.reply == "always":
            with suppress(BridgeError):
                if await bridge.reply_given(request_id, runtime) == "once":
                    what = "once, since always would also have approved a prompt that is over"
        if said.message and said.reply != "reject":
            what += ", without your message: an agent reads one only with a rejection"
        elif said.message and heard:
            what += f", with the message {_quoted(said.message)}"
        elif said.message:
            what += ", without your message: this agent's protocol has no room for one"
        say(f"Answered {request_id}: {what}.")

    async def _next(self, runtime: str | None, seen: set[tuple[str, str]]) -> StatusUpdate | None:
        async for update in self.bridge.pending():
            wanted = runtime in (None, update.metadata.bridge.runtime)
            if wanted and (update.stream, update.offset) not in seen:
                return update
        return None


async def _by_prefix(bridge: ScreenClient, prefix: str, runtime: str | None) -> StatusUpdate:
    matches = await bridge.beginning_with(prefix, runtime) if prefix else []
    if not matches:
        raise UnknownRequest(f"no prompt has the request id {prefix!r}") from None
    if len(matches) > 1:
        ids = ", ".join(each.interrupt.request_id for each in matches[:10] if each.interrupt)
        raise AmbiguousId(f"{len(matches)} prompts have an id that starts with {prefix!r}: {ids}")
    return matches[0]


async def _chosen(
    bridge: ScreenClient,
    request_id: str,
    runtime: str | None,
    labels: tuple[str, ...],
    picks: tuple[str, ...],
) -> list[list[str]] | None:
    numbered = _numbered(labels)
    if picks:
        interrupt = (await bridge.interrupt(request_id, runtime=runtime)).interrupt
        questions = (interrupt and interrupt.details and interrupt.details.questions) or []
        if not questions:
            raise SettingError(f"--pick: {request_id!r} has no options to pick from")
        for number, pick in _numbered(picks, only_one=len(questions) == 1):
            numbered += [(number, _label(questions, number, one)) for one in pick.split(",")]
    numbers = sorted({number for number, _ in numbered})
    if numbers != list(range(1, len(numbers) + 1)):
        raise SettingError("--answer, --pick: number the questions from 1, and leave none out")
    return [[text for n, text in numbered if n == number] for number in numbers] or None


def _numbered(values: tuple[str, ...], *, only_one: bool = False) -> list[tuple[int, str]]:
    """Each value with its question: the one that it names, or else the next."""
    split = [value.partition("=") for value in values]
    if all(equals and n.isascii() and n.isdigit() and len(n) < 4 for n, equals, _ in split):
        return [(int(number), text) for number, _, text in split]
    return [(1 if only_one else number, value) for number, value in enumerate(values, 1)]


def _label(questions: list[Question], number: int, pick: str) -> str:
    if not 1 <= number <= len(questions):
        raise SettingError(f"--pick: there is no question {number}")
    labels = {str(n): option.label for n, option in enumerate(questions[number - 1].options, 1)}
    if pick.strip() not in labels:
        options = ", ".join(f"{n} for {label!r}" for n, label in labels.items()) or "none"
        raise SettingError(f"--pick: {pick!r} is no option of question {number}. It has {options}")
    return labels[pick.strip()]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
