"""The last check before an answer leaves: does the agent still wait for it?"""

from collections.abc import Collection

from interrupt_bridge.lifecycle.states import RequestPhase, Resolution
from interrupt_bridge.runtimes.appender import Appender
from interrupt_bridge.runtimes.base import Rereadable, Runtime
from interrupt_contracts.commands import Answer


async def deliverable(
    answer: Answer, runtime: Runtime, appender: Appender, canceling: Collection[str]
) -> Answer | None:
    """The answer as it may be delivered, once the worker has applied all that was heard."""
    stale = {answer.request_id: False}
    if isinstance(runtime, Rereadable):
        # The runtime may have sent an abort that has yet to arrive.
        listed = await runtime.listed(answer.directory, answer.session_id)
        stale = {each.id: each.stale for each in listed if each.type == answer.type}
        if stale.get(answer.request_id, True):
            return None
    await appender.applied()
    known = await appender.mailbox.requests(appender.runtime, stale)
    request = known[answer.request_id]
    if not request or request.phase != RequestPhase.PENDING or request.task in canceling:
        return None
    expired = (each and each.resolution == Resolution.EXPIRED for each in known.values())
    if answer.reply == "always" and (any(stale.values()) or any(expired)):
        # `always` would also approve the session's requests that are over.
        return answer.model_copy(update={"reply": "once"})
    return answer
