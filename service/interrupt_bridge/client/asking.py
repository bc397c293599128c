"""Waiting for a durable ask's decision, across outages, on Redis or through a gateway."""

from collections.abc import Callable
from secrets import token_hex
from time import monotonic, time
from typing import Protocol

from interrupt_bridge.errors import BridgeError, RedisUnavailable, ReplyLost, UnknownRequest
from interrupt_bridge.jobs import Backoff
from interrupt_bridge.timing import UNSHOWN_SECONDS
from interrupt_contracts.asks import Ask, AskDecision, WhichAsk

CALL_SECONDS = 20
"""One call waits this long at most, which is less than a proxy's usual limit."""
SLACK_SECONDS = 3
"""The deadline is rounded up, and its end has to be read."""
AUTO_ID = r"^auto-[0-9a-f]{24}$"


class Asker(Protocol):
    async def ask(self, ask: Ask) -> AskDecision:
        """A repeat finds the same prompt, or its decision."""

    async def withdraw(self, which: WhichAsk) -> AskDecision: ...


def new_ask_id() -> str:
    return f"auto-{token_hex(12)}"


class Asking:
    """Each call repeats the whole ask, so a decision is only ever taken for this content."""

    def __init__(self, asker: Asker, ask: Ask, tell: Callable[[str], None]) -> None:
        self._asker, self._ask, self._tell = asker, ask, tell
        self._began = self._shown_at = monotonic()
        self._told = ""
        self._last: AskDecision | None = None
        self._retry_until = self._began + UNSHOWN_SECONDS
        """Until when an outage is waited out."""
        self._may_be_open = False

    async def wait(self, seconds: float = float("inf")) -> AskDecision:
        """The state is `waiting` only if `seconds` have passed. Any doubt is a `BridgeError`."""
        ends, backoff = monotonic() + seconds, Backoff()
        while True:
            try:
                decision = await self._call(max(ends - monotonic(), 0))
            except (RedisUnavailable, UnknownRequest) as error:
                # An ask becomes unknown during a call if Redis comes back without its data.
                self._may_be_open |= isinstance(error, ReplyLost)
                if not self._may_be_open or monotonic() > self._retry_until:
                    raise
                if monotonic() >= ends:
                    if self._last is None:
                        raise
                    return self._last
                self._say_once("outage", f"warning: still waiting, and reconnecting: {error}")
                await backoff.wait()
                continue
            backoff.reset()
            self._may_be_open = decision.state == "waiting"
            if not self._may_be_open or monotonic() >= ends:
                return decision
            self._note(decision)

    async def _call(self, most_seconds: float) -> AskDecision:
        passed, last = monotonic() - self._began, self._last
        wait: float = CALL_SECONDS
        if not (last and last.shown):
            # These calls are short, so that the person at the terminal learns how it stands.
            wait = min(passed, 1) if last else 0
        changes: dict[str, float] = {"wait": min(wait, most_seconds)}
        if self._ask.expires_in:
            # If Redis has lost the ask, it is asked again, for the time that is left.
            changes["expires_in"] = max(self._ask.expires_in - passed, 0.001)
        self._last = await self._asker.ask(self._ask.model_copy(update=changes))
        return self._last

    def _note(self, waiting: AskDecision) -> None:
        if waiting.shown:
            self._shown_at = monotonic()
            self._say_once("shown", f"Waiting for an answer to {waiting.request_id}.")
        elif monotonic() > self._shown_at + UNSHOWN_SECONDS:
            raise BridgeError("no worker has shown the prompt: check --stream, and run `doctor`")
        elif monotonic() > self._shown_at + SLACK_SECONDS:
            self._say_once("unshown", "warning: no worker has shown the prompt yet")
        if waiting.expires_at:
            left = waiting.expires_at.timestamp() - time()
            self._retry_until = monotonic() + max(left, 0) + SLACK_SECONDS

    def _say_once(self, kind: str, text: str) -> None:
        if kind != self._told:
            self._told = kind
            self._tell(text)
