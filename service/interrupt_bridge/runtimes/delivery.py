"""Takes an answer to the runtime: at most once, and never for a prompt that is over."""

import logging
from collections.abc import Collection
from secrets import token_hex

from interrupt_bridge import event_builders as build
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import until_redis_answers
from interrupt_bridge.lifecycle.records import request_key
from interrupt_bridge.runtimes.answer_check import deliverable
from interrupt_bridge.runtimes.appender import Appender
from interrupt_bridge.runtimes.base import NotSent, Runtime, RuntimeFailure, Unconfirmed
from interrupt_bridge.store import leases
from interrupt_contracts.commands import Answer

log = logging.getLogger(__name__)


class Delivery:
    def __init__(
        self, answer: Answer, runtime: Runtime, appender: Appender, canceling: Collection[str]
    ) -> None:
        self._answer = answer
        self._runtime = runtime
        self._appender = appender
        self._canceling = canceling
        self._attempt = token_hex(4)

    async def run(self) -> str:
        """Return the outcome. It raises only if nothing has left, and may then be run again."""
        troubles = self._appender.troubles
        try:
            outcome = await self._dismiss() or await self._deliver()
        except RuntimeFailure as error:
            troubles.note("deliver", str(error))
            raise
        if outcome == "done":
            troubles.clear("deliver")
        return outcome

    async def _dismiss(self) -> str | None:
        """The worker's rejection at a deadline is for a prompt that has been closed already."""
        answer, appender = self._answer, self._appender
        if answer.reply != "reject":
            return None
        request = await appender.mailbox.record(request_key(appender.runtime, answer.request_id))
        if not request or not request.passed_deadline:
            return None
        await self._runtime.dismiss(answer)
        return "done"

    async def _deliver(self) -> str:
        while True:
            closings = self._appender.closings
            allowed = await deliverable(
                self._answer, self._runtime, self._appender, self._canceling
            )
            if allowed is None:
                return "unconfirmed" if await self._mark("refused") == "sent" else "refused"
            match await self._mark("sending"):
                case "unclaimed":
                    return "refused"
                case "sent":
                    return "unconfirmed"
                case "lapsed":
                    raise RedisUnavailable("the lease has run out")
            # Anything that was heard meanwhile may have ended the prompt.
            if closings == self._appender.closings:
                return await self._hand_over(allowed)

    async def _hand_over(self, answer: Answer) -> str:
        with self._appender.delivering() as put_first:
            try:
                taken = await self._runtime.answer(answer)
            except NotSent:
                raise
            except RuntimeFailure as error:
                about = {"request": answer.request_id, "cause": str(error)}
                log.warning("an answer may not have arrived, and is not sent again", extra=about)
                if not isinstance(error, Unconfirmed):
                    self._appender.troubles.note("deliver", str(error))
                return "unconfirmed"
            try:
                await until_redis_answers(lambda: self._mark("taken" if taken else "refused"))
            finally:
                if taken:
                    put_first(build.answered(answer))
        return "done" if taken else "refused"

    async def _mark(self, news: leases.Delivery) -> str:
        return await self._appender.lease.mark(self._answer.request_id, news, self._attempt)
