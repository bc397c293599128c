"""Shows a prompt at a terminal, and asks for its answer. There is never a default."""

import select
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import click

from interrupt_bridge.cli.output import print_waiting, say
from interrupt_bridge.cli.typed_text import decoded
from interrupt_bridge.errors import SettingError
from interrupt_contracts.api import Waiting
from interrupt_contracts.events import Question, Reply

MAX_LINE_BYTES = 64 * 1024
WORDS: dict[str, Reply] = {
    **dict.fromkeys(("y", "yes", "once"), "once"),
    **dict.fromkeys(("n", "no", "reject"), "reject"),
    "always": "always",
}
HINTS = {"once": "y or once", "always": "always", "reject": "n or reject"}


@dataclass(frozen=True)
class TypedAnswer:
    reply: Reply | None = None
    answers: list[list[str]] | None = None
    message: str | None = None


class NoInput(SettingError):
    """Standard input has ended."""


class Quit(Exception):
    """The person wants no more prompts."""


class _Over(Exception):
    """The prompt has been resolved elsewhere."""


Read = Callable[[str], str]


def ask(waiting: Waiting, message: str | None, over: threading.Event) -> TypedAnswer | None:
    """It blocks. None means that the person skipped the prompt, or that `over` has been set.

    A terminal-only prompt is shown and skipped. With no `message`, a rejection offers one.
    """
    # What was typed for an earlier prompt must not answer this one unseen.
    with suppress(termios.error, OSError, ValueError):
        termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)
    update, policy = waiting.update, waiting.policy
    print_waiting(update, policy=policy)
    assert update.interrupt is not None
    details = update.interrupt.details
    assert details is not None
    if details.answer_in:
        return None  # Its text has said where to go.
    if policy and policy.then in ("allow", "reject"):
        return None
    taken = {"once": policy.may_approve, "always": policy.may_always} if policy else {}
    offered = [reply for reply in details.replies or get_args(Reply) if taken.get(reply, True)]
    try:
        if details.questions is not None:
            said = _answers(partial(_read, over), details.questions)
            return said and replace(said, message=message or None)
        return _reply(partial(_read, over), offered, message)
    except _Over:
        say("This prompt no longer waits.")
        return None


def _reply(read: Read, offered: list[Reply], message: str | None) -> TypedAnswer | None:
    while True:
        typed = read("; ".join([*(HINTS[reply] for reply in offered), "skip; quit"])).lower()
        if typed.lstrip("/") in ("q", "quit"):
            raise Quit
        if typed.lstrip("/") in ("s", "skip"):
            return None
        if (reply := WORDS.get(typed)) in offered:
            break
    if reply == "reject" and message is None:
        with suppress(NoInput):
            message = read("a message for the agent, or Enter for none")
    return TypedAnswer(reply, message=message or None)


def _answers(read: Read, questions: list[Question]) -> TypedAnswer | None:
    answers: list[list[str]] = []
    while len(answers) < max(len(questions), 1):
        question = questions[len(answers)] if questions else Question(question="")
        which = f"question {len(answers) + 1}: " if len(questions) > 1 else ""
        # These begin with a slash, since any plain word may be the answer.
        match typed := read(f"{which}{_hint(question)}; /reject; /skip; /quit"):
            case "/quit":
                raise Quit
            case "/skip":
                return None
            case "/reject":
                return TypedAnswer("reject")
        if labels := _labels(question, typed):
            answers.append(labels)
    return TypedAnswer(answers=answers)


def _hint(question: Question) -> str:
    numbers = "numbers, with commas" if question.multiple else "a number"
    if question.custom is False:
        return numbers
    return f"{numbers}, or your own words" if question.options else "your answer"


def _labels(question: Question, typed: str) -> list[str] | None:
    labels = [option.label for option in question.options]
    known = {label.casefold(): label for label in labels}
    for word in {"yes", "no"} & known.keys():
        known.setdefault(word[0], known[word])
    numbered = {str(number): label for number, label in enumerate(labels, 1)}
    known |= {label: label for label in labels} | numbered
    known |= {
        f"#{number}": label for number, label in numbered.items() if f"#{number}" not in known
    }
    picks = typed.split(",") if question.multiple and typed.casefold() not in known else [typed]
    picks = [pick if pick in known else pick.casefold() for pick in map(str.strip, picks)]
    for pick in picks:
        if pick in labels and pick != known[pick]:
            own = labels.index(pick) + 1
            say(f"Type #{own} for the option {pick!r}, or #{pick} for {known[pick]!r}.")
            return None
    if typed and all(pick in known for pick in picks):
        return list(dict.fromkeys(known[pick] for pick in picks))
    if typed and question.custom is False:
        say("Only the listed options will do.")
        return None
    return [typed] if typed else None


def _read(over: threading.Event, hint: str) -> str:
    click.echo(f"({hint}) ", nl=False)
    while not select.select([sys.stdin.fileno()], [], [], 0.1)[0]:
        if over.is_set():
            raise _Over
    # Unbuffered: Python aborts at exit if a thread still waits on `sys.stdin`.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
        line = keyboard.readline(MAX_LINE_BYTES + 1)
    if len(line) > MAX_LINE_BYTES:
        raise SettingError("an answer may be 64 KiB at most")
    if not line or not sys.stdin.isatty():
        click.echo()
    if not line:
        raise NoInput("no answer was given: pass a whole id with a reply, --answer or --pick")
    return decoded(line, "nothing was sent").strip()
