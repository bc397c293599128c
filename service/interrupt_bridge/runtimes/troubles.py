"""What a connected connector cannot do just now. `status`, `pending` and the metrics show it."""

import logging
from collections.abc import Callable
from typing import Literal

log = logging.getLogger(__name__)

MOST_SHOWN = 10

Step = Literal["deliver", "reconcile"]


class Troubles:
    def __init__(self, count: Callable[[str], None]) -> None:
        self._count = count
        self._causes: dict[tuple[Step, str | None], str] = {}

    def note(self, step: Step, cause: str, place: str | None = None) -> None:
        """It stays until the same step succeeds in the same place, such as a directory."""
        self._count(step)
        if self._causes.get((step, place)) != cause:
            about = {"cause": cause} | ({"directory": place} if place else {})
            log.warning(f"could not {step}{' a directory' if place else ''}", extra=about)
        self._causes[step, place] = cause

    def clear(self, step: Step, place: str | None = None) -> None:
        self._causes.pop((step, place), None)

    def places(self, step: Step) -> list[str | None]:
        return [place for its, place in self._causes if its == step]

    def lines(self) -> list[str]:
        return [
            f"cannot {step}{f' {place}' if place else ''}: {cause}"
            for (step, place), cause in list(self._causes.items())[:MOST_SHOWN]
        ]
