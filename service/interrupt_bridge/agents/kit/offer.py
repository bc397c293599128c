"""What an agent's request offers a person, and how each decision is told to the agent."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable

from interrupt_bridge.agents.kit.held import UNKNOWN, Decision
from interrupt_bridge.agents.kit.json_fields import Json, objects, text
from interrupt_bridge.events.builders import Ask, Questions
from interrupt_contracts.events import Option, Question

MAX_QUESTIONS = 100
MAX_OPTIONS = 10_000


class Unfit(Exception):
    """The request is neither a permission nor a form of choices and text. Says why."""


class Offer(ABC):
    ask: Ask

    @abstractmethod
    def result(self, decision: Decision) -> Json:
        """The reply to the agent. Anything but an approval that fits is a refusal."""

    def decision(self, record: Json, ours: Decision | None = None) -> Decision:
        """What was decided, by an editor's reply or the agent's record of the call.

        `ours` is the answer that the bridge sent, and is returned only if the record is of it.
        """
        return UNKNOWN


class TerminalOffer(Offer):
    """A request that only the agent's own dialog can answer."""

    def __init__(self, ask: Ask) -> None:
        self.ask = ask

    def result(self, decision: Decision) -> Json:
        raise Unfit("only the agent's own dialog can answer it")


def questions_in(arguments: Json, *, own_words: bool = True) -> Questions:
    """The arguments of a tool for asking. `own_words` is for a question that does not say."""
    listed = objects(arguments, "questions")
    check_size(len(listed), sum(len(objects(each, "options")) for each in listed))
    if not listed:
        raise Unfit("it has no question")
    if any(each.get("isSecret") for each in listed):
        raise Unfit("it asks for a secret")
    return Questions([_question(each, own_words) for each in listed])


def _question(asked: Json, own_words: bool) -> Question:
    options = []
    for option in objects(asked, "options"):
        about = filter(None, (text(option, "description"), text(option, "preview")))
        options.append(Option(label=text(option, "label"), description="\n".join(about)))
    return Question(
        question=text(asked, "question"),
        header=text(asked, "header"),
        options=options,
        multiple=asked.get("multiSelect") is True,
        custom=False if options and not asked.get("isOther", own_words) else None,
    )


def check_size(questions: int, options: int) -> None:
    if questions > MAX_QUESTIONS or options > MAX_OPTIONS:
        raise Unfit(f"it has more than {MAX_QUESTIONS} questions or {MAX_OPTIONS:,} options")


def distinct(labels: Iterable[str]) -> list[str]:
    """An answer names its choice by label, so no two may be the same."""
    names: list[str] = []
    repeats: Counter[str] = Counter()
    taken: set[str] = set()
    for label in labels:
        while (name := f"{label} ({repeats[label] + 1})" if repeats[label] else label) in taken:
            repeats[label] += 1
        taken.add(name)
        names.append(name)
    return names
