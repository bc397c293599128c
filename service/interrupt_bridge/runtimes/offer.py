"""What an agent's request offers a person, and how each decision is told to the agent."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable

from interrupt_bridge.event_builders import Ask
from interrupt_bridge.runtimes.held import Decision
from interrupt_bridge.runtimes.json_fields import Json


class Unfit(Exception):
    """The request is neither a permission nor a form of choices and text. Says why."""


class Offer(ABC):
    ask: Ask

    @abstractmethod
    def result(self, decision: Decision) -> Json:
        """The reply to the agent. Anything but an approval that fits is a refusal."""

    @abstractmethod
    def decision(self, result: Json) -> Decision:
        """What an editor's reply amounts to."""


def distinct(labels: Iterable[str]) -> list[str]:
    """An answer names its choice by label, so no two may be the same."""
    found: list[str] = []
    repeats: Counter[str] = Counter()
    taken: set[str] = set()
    for label in labels:
        while (name := f"{label} ({repeats[label] + 1})" if repeats[label] else label) in taken:
            repeats[label] += 1
        taken.add(name)
        found.append(name)
    return found
