"""What a connected connector cannot do just now. `status`, `pending` and the metrics show it."""

import logging
from collections.abc import Callable
from time import monotonic
from typing import Literal

log = logging.getLogger(__name__)

MOST_SHOWN = 10
DELIVERY_SECONDS = 300
"""How long a failed delivery is shown, if no later one shows that deliveries work again."""

Step = Literal["deliver", "reconcile"]


class Problems:
    def __init__(self, count: Callable[[str], None], of_runtime: Callable[[], list[str]]) -> None:
        self._of_runtime = of_runtime
        self._count = count
        self._causes: dict[tuple[Step, str | None], str] = {}
        self._delivery_failed = 0.0

    def note(self, step: Step, cause: str, place: str | None = None) -> None:
        """It stays until the same step succeeds in the same place, such as a directory."""
        self._count(step)
        if step == "deliver":
            self._delivery_failed = monotonic()
        if self._causes.get((step, place)) != cause:
            about = {"cause": cause} | ({"directory": place} if place else {})
            log.warning(f"could not {step}{' a directory' if place else ''}", extra=about)
        self._causes[step, place] = cause

    def clear(self, step: Step, place: str | None = None) -> None:
        self._causes.pop((step, place), None)

    def lines(self) -> list[str]:
        if monotonic() - self._delivery_failed > DELIVERY_SECONDS:
            self.clear("deliver")
        return self._of_runtime() + [
            f"cannot {step}{f' {place}' if place else ''}: {cause}"
            for (step, place), cause in list(self._causes.items())[:MOST_SHOWN]
        ]
