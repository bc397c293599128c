"""A notice for a person, and how it is cut to what a service takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from interrupt_bridge.display.visible_text import shorten

WIDTHS = 300, 160, 100, 60


@dataclass(frozen=True)
class Message:
    title: str
    body: str


@dataclass(frozen=True)
class Notice:
    title: str
    lines: Sequence[str]
    unlisted: int = 0
    """How many more it is about than it has lines for."""
    links: Sequence[str] = ()
    """The most exact one first."""
    advice: str = ""
    """Stands in for a link if there is none."""

    def fitted(self, fits: Callable[[Message], bool]) -> Message:
        """The fullest form that fits. Text goes before the link does, as the link leads to it."""
        for message in self._ever_shorter():
            if fits(message):
                break
        return message

    def _ever_shorter(self) -> Iterator[Message]:
        for ending in self.links or [self.advice]:
            yield from self._ever_shorter_with(ending)
        yield from self._ever_shorter_with("")

    def _ever_shorter_with(self, ending: str) -> Iterator[Message]:
        for kept, width in product(range(len(self.lines), -1, -1), WIDTHS):
            lines = [shorten(line, width) for line in self.lines[:kept]]
            if kept and (more := self.unlisted + len(self.lines) - kept):
                lines.append(f"And {more} more.")
            body = "\n".join(filter(None, [*lines, ending]))
            yield Message(shorten(self.title, width), body or "…")


TEST = Notice("A test from interrupt-bridge", ["Prompts will arrive here."])
