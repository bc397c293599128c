"""The last check before an answer leaves: does the agent still wait for it, as it was shown?"""

import json
from collections.abc import Collection
from time import monotonic
from typing import Any

from interrupt_bridge.agents.runtime import Rereadable, Runtime, Standing
from interrupt_bridge.connector.appender import Appender
from interrupt_bridge.events.builders import request_expired
from interrupt_bridge.lifecycle.records import request_key, session_key
from interrupt_bridge.lifecycle.states import Reason, RequestPhase
from interrupt_bridge.store.keys import asked_field
from interrupt_contracts.commands import Answer

FRESH_SECONDS = 0.1
"""The runtime is asked again if the worker and the disk have taken longer."""


async def deliverable(
    answer: Answer, runtime: Runtime, appender: Appender, canceling: Collection[str]
) -> Answer | None:
    """The answer as it may be delivered, once the worker has applied all that was heard."""
    standing = await _standing(answer, runtime)
    if standing.waits:
        read_at = monotonic()
        await appender.applied()
        await _expire_if_files_changed(answer, runtime, appender)
        if monotonic() - read_at > FRESH_SECONDS:
            standing = await _standing(answer, runtime)
    if not standing.waits:
        return None
    known = await appender.store.requests(appender.runtime, {answer.request_id, *standing.others})
    request = known[answer.request_id]
    if not request or request.phase != RequestPhase.PENDING or request.task in canceling:
        return None
    expired = any(each and each.expired for each in known.values())
    if answer.reply == "always" and (standing.leftovers or expired):
        # `always` would also approve the session's requests that are over.
        return answer.model_copy(update={"reply": "once"})
    return answer


async def _standing(answer: Answer, runtime: Runtime) -> Standing:
    """The runtime may have sent an abort that has yet to arrive."""
    return await runtime.standing(answer) if isinstance(runtime, Rereadable) else Standing(True)


async def _expire_if_files_changed(answer: Answer, runtime: Runtime, appender: Appender) -> None:
    if answer.reply in ("once", "always") and isinstance(runtime, Rereadable):
        details = await shown_details(appender, answer.request_id)
        if details and "files" in details and await runtime.loses_more(answer, details["files"]):
            # The reconciler then rejects the request, and tells the agent why.
            appender.put(request_expired(answer.request_id, Reason.CHANGED))
            await appender.applied()


async def shown_details(appender: Appender, request_id: str) -> dict[str, Any] | None:
    """The `details` of a pending prompt, as they were published."""
    (asked,) = await appender.store.fields([asked_field(request_key(appender.runtime, request_id))])
    if not asked:
        return None
    interrupt = json.loads(asked)["statusUpdate"]["metadata"]["shared"]["interrupt"]
    return dict(interrupt.get("details", {}))


async def session_and_ancestors(appender: Appender, session_id: str) -> set[str]:
    """The sessions whose end would also end a prompt of this one."""
    names: set[str] = set()
    name: str | None = session_id
    while name and name not in names:
        names.add(name)
        session = await appender.store.record(session_key(appender.runtime, name))
        name = session.parent if session else None
    return names
