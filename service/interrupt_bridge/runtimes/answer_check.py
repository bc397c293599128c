"""The last check before an answer leaves: does the agent still wait for it?"""

from collections.abc import Collection

from interrupt_bridge.lifecycle.states import RequestPhase
from interrupt_bridge.runtimes.appender import Appender
from interrupt_bridge.runtimes.base import Rereadable, Runtime, Standing
from interrupt_contracts.commands import Answer


async def deliverable(
    answer: Answer, runtime: Runtime, appender: Appender, canceling: Collection[str]
) -> Answer | None:
    """The answer as it may be delivered, once the worker has applied all that was heard."""
    # The runtime may have sent an abort that has yet to arrive.
    standing = await runtime.standing(answer) if isinstance(runtime, Rereadable) else Standing(True)
    if not standing.waits:
        return None
    await appender.applied()
    known = await appender.mailbox.requests(appender.runtime, {answer.request_id, *standing.others})
    request = known[answer.request_id]
    if not request or request.phase != RequestPhase.PENDING or request.task in canceling:
        return None
    expired = any(each and each.expired for each in known.values())
    if answer.reply == "always" and (standing.leftovers or expired):
        # `always` would also approve the session's requests that are over.
        return answer.model_copy(update={"reply": "once"})
    return answer
