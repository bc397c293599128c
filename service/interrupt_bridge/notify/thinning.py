"""A receiver that refuses an update gets its thin form, so that it blocks no later one."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from time import monotonic
from typing import Any

import msgspec

from interrupt_bridge.notify.failures import SendFailure
from interrupt_bridge.notify.follower import Logged
from interrupt_bridge.notify.posting import BrokenOff
from interrupt_bridge.timing import SEND_SECONDS

ABOUT_THE_BODY = 400, 413, 415, 422
PERHAPS_THE_BODY = 403, 500
"""A firewall may object to a command in it, or the receiver may crash on it."""
PATIENCE_SECONDS = 4 * SEND_SECONDS
LEFT_OUT = "[Left out, since the receiver refused the whole update. Read it in the inbox.]"


class WholeOrThin:
    """The attempts to post one update."""

    def __init__(self, post: Callable[[bytes], Awaitable[bool]], whole: bytes, logged: Logged):
        self._post, self._body, self._logged = post, whole, logged
        self._is_thin, self._began = False, monotonic()

    async def __call__(self) -> bool:
        try:
            return await self._post(self._body)
        except SendFailure as failure:
            failure.final = failure.status in ABOUT_THE_BODY
            suspect = failure.status in PERHAPS_THE_BODY or isinstance(failure, BrokenOff)
            overdue = suspect and monotonic() - self._began > PATIENCE_SECONDS
            if self._is_thin or not (failure.final or overdue) or not (thin := _thin(self._logged)):
                raise
            if not failure.final:
                return await self._post(thin)  # The next attempt begins with the whole again.
        self._body, self._is_thin = thin, True
        return await self()


def _thin(logged: Logged) -> bytes | None:
    """The update with its ids and its state, and none of the agent's text. None if it has none."""
    update: dict[str, Any] = deepcopy(logged.update)
    interrupt = update["metadata"]["shared"].get("interrupt", {})
    if details := interrupt.get("details"):
        kept = {name: details[name] for name in ("replies", "answer_in") if name in details}
        interrupt["details"] = {"display_message": LEFT_OUT, "input_unknown": True, **kept}
    interrupt.get("subagent", {}).pop("title", None)
    if holder := update.get("artifact") or update["status"].get("message"):
        holder["parts"] = [{"text": LEFT_OUT}]
    if update == logged.update:
        return None
    update["metadata"]["bridge"]["thin"] = True
    return msgspec.json.encode({"statusUpdate" if logged.is_status else "artifactUpdate": update})
