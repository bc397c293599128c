"""`answer`: a person's reply to a prompt."""

import json
import threading
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import get_args

import click

from interrupt_bridge.cli import dialogue
from interrupt_bridge.cli.connecting import operations
from interrupt_bridge.cli.dialogue import TypedAnswer
from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import complain, say
from interrupt_bridge.cli.pending import say_none_waits, warn_of_doubts
from interrupt_bridge.client.operations import Operations
from interrupt_bridge.errors import (
    AmbiguousId,
    AnswerError,
    AnswerNotOffered,
    BridgeError,
    SettingError,
    UnknownRequest,
)
from interrupt_bridge.jobs import in_thread
from interrupt_bridge.machine import user_name
from interrupt_bridge.settings import PersonSettings
from interrupt_contracts import api
from interrupt_contracts.events import Question, Reply
from interrupt_contracts.updates import StatusUpdate


@click.command()
@with_settings(PersonSettings)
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
    settings: PersonSettings,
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
    async with operations(settings) as bridge:
        person = Person(bridge, by or user_name(), message, name_was_given=bool(by))
        if request_id is None:
            await person.answer_all(runtime)
            return
        which = api.WhichPrompt(request_id=request_id, runtime=runtime)
        if reply or labels or picks:
            try:
                answers = await _chosen(bridge, which, labels, picks)
                await person.send(which, TypedAnswer(reply, answers, message))
            except UnknownRequest:
                waiting = await _by_prefix(bridge, request_id, runtime)
                complain(f"{request_id!r} is only the start of an id, so nothing was sent yet.")
                await person.decide_one(waiting)
        else:
            try:
                waiting = await bridge.prompt(which)
            except UnknownRequest:
                waiting = await _by_prefix(bridge, request_id, runtime)
            await person.decide_one(waiting)


def address_of(update: StatusUpdate) -> api.WhichPrompt:
    assert update.interrupt is not None
    request_id, runtime = update.interrupt.request_id, update.metadata.bridge.runtime
    return api.WhichPrompt(request_id=request_id, runtime=runtime, stream=update.stream)


@dataclass
class Person:
    """Whoever is at this terminal."""

    bridge: Operations
    name: str | None
    message: str | None = None
    name_was_given: bool = False

    async def answer_all(self, runtime: str | None) -> None:
        doubted, seen, failed = await warn_of_doubts(self.bridge), set[tuple[str, str]](), 0
        with suppress(dialogue.Quit):
            # Each answer may settle other prompts, or let the agent ask the next.
            while waiting := await self._next(runtime, seen):
                if seen:
                    say()
                seen.add((waiting.update.stream, waiting.update.offset))
                try:
                    await self.decide(waiting)
                except AnswerError as error:
                    failed += 1
                    complain(f"error: {error}")
        if not seen and runtime is not None:
            say(f"No prompt is listed for runtime {runtime!r}. `status` has the runtimes' names.")
        elif not seen:
            say_none_waits(doubted)
        if failed:
            raise BridgeError(f"{failed} answer(s) were not taken, or not confirmed")

    async def decide_one(self, waiting: api.Waiting) -> None:
        with suppress(dialogue.Quit):
            if await self.decide(waiting):
                return
        interrupt = waiting.update.interrupt
        if interrupt and interrupt.details and interrupt.details.answer_in:
            raise AnswerNotOffered("this prompt can be answered only in the agent's terminal")
        raise BridgeError("nothing was sent, and the prompt still waits")

    async def decide(self, waiting: api.Waiting, over: threading.Event | None = None) -> bool:
        """Show the prompt, and send the answer. False if it was skipped."""
        stop = over or threading.Event()
        # An empty message keeps the dialogue from offering one that the agent cannot be given.
        message = self.message if waiting.passes_messages else self.message or ""
        if said := await in_thread(lambda: dialogue.ask(waiting, message, stop)):
            await self.send(address_of(waiting.update), said)
        return said is not None

    async def send(self, which: api.WhichPrompt, said: TypedAnswer) -> None:
        answer = api.Answer(**dict(which), **vars(said), answered_by=self.name)
        taken = await self.bridge.answer(answer)
        what = said.reply or "; ".join(", ".join(map(_quoted, each)) for each in said.answers or ())
        if taken.reply != said.reply:
            what = "once, since always would also have approved a prompt that is over"
        if said.message and taken.message_passed:
            what += f", with the message {_quoted(said.message)}"
        elif said.message and said.reply != "reject":
            what += ", without your message: an agent reads one only with a rejection"
        elif said.message:
            what += ", without your message: this agent's protocol has no room for one"
        say(f"Answered {which.request_id}: {what}.")
        if self.name_was_given and taken.answered_by != self.name:
            complain(f"The record names {taken.answered_by!r}, whose token this is, and not --by.")

    async def _next(self, runtime: str | None, seen: set[tuple[str, str]]) -> api.Waiting | None:
        async with aclosing(self.bridge.pending(api.Where())) as pending:
            async for waiting in pending:
                update = waiting.update
                wanted = runtime in (None, update.metadata.bridge.runtime)
                if wanted and (update.stream, update.offset) not in seen:
                    return waiting
        return None


async def _by_prefix(bridge: Operations, prefix: str, runtime: str | None) -> api.Waiting:
    matches = [
        waiting
        async for waiting in bridge.pending(api.Where())
        if address_of(waiting.update).request_id.startswith(prefix)
        and runtime in (None, waiting.update.metadata.bridge.runtime)
    ]
    if not prefix or not matches:
        raise UnknownRequest(f"no prompt has the request id {prefix!r}") from None
    if len(matches) > 1:
        ids = ", ".join(address_of(each.update).request_id for each in matches[:10])
        raise AmbiguousId(f"{len(matches)} prompts have an id that starts with {prefix!r}: {ids}")
    return matches[0]


async def _chosen(
    bridge: Operations, which: api.WhichPrompt, labels: tuple[str, ...], picks: tuple[str, ...]
) -> list[list[str]] | None:
    numbered = _numbered(labels)
    if picks:
        interrupt = (await bridge.prompt(which)).update.interrupt
        questions = (interrupt and interrupt.details and interrupt.details.questions) or []
        if not questions:
            raise SettingError(f"--pick: {which.request_id!r} has no options to pick from")
        for number, pick in _numbered(picks, only_one=len(questions) == 1):
            numbered += [(number, _label(questions, number, one)) for one in pick.split(",")]
    numbers = sorted({number for number, _ in numbered})
    if numbers != list(range(1, len(numbers) + 1)):
        raise SettingError("--answer, --pick: number the questions from 1, and leave none out")
    return [[text for n, text in numbered if n == number] for number in numbers] or None


def _numbered(values: tuple[str, ...], *, only_one: bool = False) -> list[tuple[int, str]]:
    """Each value with its question: the one that it names, or else the next."""
    split = [value.partition("=") for value in values]
    has_number = [
        bool(equals) and n.isascii() and n.isdigit() and len(n) < 4 for n, equals, _ in split
    ]
    if all(has_number):
        return [(int(number), text) for number, _, text in split]
    if any(has_number):
        raise SettingError("--answer, --pick: begin each with its question's number and =, or none")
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
