"""`answer`: a person's reply to a prompt."""

import getpass
import sys
from contextlib import suppress
from typing import Any, get_args

import click

from interrupt_bridge import Client
from interrupt_bridge.cli.options import client, with_settings
from interrupt_bridge.cli.output import print_prompt, say
from interrupt_bridge.errors import SettingError
from interrupt_bridge.jobs import in_thread
from interrupt_bridge.settings import RedisSettings
from interrupt_contracts.events import Question, Reply
from interrupt_contracts.updates import Details

REPLIES = click.Choice(get_args(Reply))


@click.command()
@with_settings(RedisSettings)
@click.argument("request_id")
@click.argument("reply", type=REPLIES, required=False)
@click.option(
    "--message", metavar="TEXT", help="With `reject`: tell the agent why, and it goes on."
)
@click.option(
    "--answer",
    "labels",
    metavar="[N=]TEXT",
    multiple=True,
    help="One for each question, in order. To choose several, number them: --answer 1=SQLite"
    " --answer 2=Lint --answer 2=Tests.",
)
@click.option("--by", metavar="NAME", help="Who answers.  [default: your user name]")
@click.option("--runtime", metavar="NAME", help="Which runtime, if several know the id.")
async def answer(
    given: RedisSettings,
    request_id: str,
    reply: Reply | None,
    labels: tuple[str, ...],
    by: str | None,
    **options: Any,
) -> None:
    """Answer a permission with once, always or reject, or a question with --answer or reject.

    With neither, it shows the prompt and asks. `pending` lists the request ids.
    """
    answers = _grouped(labels) if labels else None
    if not by:
        with suppress(KeyError, OSError):
            by = getpass.getuser()
    async with client(given) as bridge:
        if reply is None and answers is None:
            details = await _details(bridge, request_id, options["runtime"])
            reply, answers = await in_thread(lambda: _ask(details))
        await bridge.answer(request_id, reply, answers=answers, answered_by=by, **options)
    say(f"Answered {request_id}.")


def _grouped(labels: tuple[str, ...]) -> list[list[str]]:
    split = [label.partition("=") for label in labels]
    if not all(equals and n.isascii() and n.isdigit() and len(n) < 4 for n, equals, _ in split):
        return [[label] for label in labels]
    numbers = sorted({int(number) for number, _, _ in split})
    if numbers != list(range(1, len(numbers) + 1)):
        raise SettingError("--answer: number the questions from 1, and leave none out")
    return [[text for n, _, text in split if int(n) == number] for number in numbers]


async def _details(bridge: Client, request_id: str, runtime: str | None) -> Details:
    interrupt = (await bridge.interrupt(request_id, runtime=runtime)).interrupt
    assert interrupt is not None
    assert interrupt.details is not None
    return interrupt.details


def _ask(details: Details) -> tuple[Reply | None, list[list[str]] | None]:
    if details.questions is not None:
        return None, [_choose(question) for question in details.questions]
    print_prompt(details)
    # There is no default: a stray Enter approves nothing.
    while (reply := _read("once, always or reject")) not in REPLIES.choices:
        pass
    return reply, None  # type: ignore[return-value]


def _choose(question: Question) -> list[str]:
    say((question.question, "yellow"))
    labels = {str(n): option.label for n, option in enumerate(question.options, 1)}
    for number, option in enumerate(question.options, 1):
        say(f"  {number}. {option.label}", (f"  {option.description}", "dim"))
    hint = "numbers, with commas" if question.multiple else "a number"
    while not (typed := _read(f"{hint}, or your own words" if labels else "your answer")):
        pass
    picks = [pick.strip() for pick in typed.split(",")] if question.multiple else [typed]
    return [labels[pick] for pick in picks] if all(pick in labels for pick in picks) else [typed]


def _read(hint: str) -> str:
    click.echo(f"({hint}) ", nl=False)
    # Unbuffered: Python aborts at exit if a thread still waits on `sys.stdin`.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
        line = keyboard.readline()
    if not line:
        raise SettingError("no answer was given: pass a reply or --answer")
    return line.decode(errors="replace").strip()
