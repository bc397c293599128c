"""Takes an answer to the runtime: at most once, and never for a prompt that is over."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from hashlib import sha256
from secrets import token_hex

from interrupt_bridge import tracing
from interrupt_bridge.agents.runtime import (
    NotSent,
    Receipt,
    RemembersAnswers,
    Runtime,
    RuntimeFailure,
)
from interrupt_bridge.connector.answer_check import deliverable, session_and_ancestors
from interrupt_bridge.connector.appender import Appender
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.events import builders as build
from interrupt_bridge.jobs import at_most, polls, until_done, until_redis_answers
from interrupt_bridge.lifecycle.claims import (
    HOLD_MS,
    PAST_DEADLINE,
    TRANSITIONS,
    Claim,
    State,
    Step,
)
from interrupt_bridge.lifecycle.records import request_key
from interrupt_bridge.lifecycle.states import Reason, RequestPhase
from interrupt_bridge.store.claims import Marked
from interrupt_bridge.store.leases import process_of
from interrupt_contracts.commands import Answer

log = logging.getLogger(__name__)

MARGIN_MS = 5000
"""A command is given up this long before it is void, so that the two cannot overlap."""
LAST_TRY_SECONDS = 0.5
STEPS = {
    Receipt.CONFIRMED: Step.CONFIRM,
    Receipt.PRESUMED: Step.PRESUME,
    Receipt.REFUSED: Step.REFUSE,
}
OUTCOMES = {State.QUEUED: "void", State.CONFIRMED: "done", State.PRESUMED: "done"}


class Delivery:
    """One attempt at one `answer` command. Its outcome is a label of the commands' metric."""

    def __init__(
        self,
        command_id: str,
        answer: Answer,
        runtime: Runtime,
        appender: Appender,
        canceling: Collection[str],
    ) -> None:
        self._command_id = command_id
        self._answer = answer
        self._runtime = runtime
        self._appender = appender
        self._canceling = canceling
        self._claims = appender.store.claims
        self._process = sha256(process_of(appender.lease.holder.owner).encode()).hexdigest()[:8]
        self._attempt = self._process + token_hex(4)
        self._has_left = False
        self._time_limit = asyncio.timeout(None)

    async def run(self) -> str:
        answer, appender = self._answer, self._appender
        if not answer.traceparent:
            return await self._run()
        about = tracing.about_prompt(appender.store.stream, appender.runtime, answer.request_id)
        with tracing.span("deliver", "CONSUMER", answer.traceparent, about) as span:
            span.attributes["bridge.outcome"] = outcome = await self._run()
            span.attributes["error.type"] = None if outcome == "done" else outcome
        return outcome

    async def _run(self) -> str:
        claim = await self._claim()
        is_rejection = self._command_id == claim.rejection and claim.state in PAST_DEADLINE
        if not is_rejection and self._command_id != claim.command:
            return "unclaimed"
        left_ms = HOLD_MS
        if not is_rejection:
            now = await until_redis_answers(self._appender.store.now)
            left_ms = min(claim.until - now, HOLD_MS)
        ends = asyncio.get_running_loop().time() + (left_ms - MARGIN_MS) / 1000
        if is_rejection or claim.state in (State.QUEUED, State.POSTED):
            with suppress(TimeoutError):
                async with asyncio.timeout_at(ends) as self._time_limit:
                    if outcome := await until_done(partial(self._try, is_rejection)):
                        return outcome
        return "void" if is_rejection else await self._outcome_without_receipt(ends)

    async def recover(self, runtime: RemembersAnswers) -> None:
        """Finish an earlier attempt that was cut off, if it went to this same process."""
        claim = await self._claim()
        in_doubt = claim.command == self._command_id and claim.state in TRANSITIONS[Step.UNSEND]
        if not in_doubt or not claim.attempt.startswith(self._process):
            return
        self._attempt, answer = claim.attempt, self._answer
        receipt = await runtime.receipt_of(answer.request_id)
        if receipt is None:
            await self._mark(Step.UNSEND)
        elif receipt is not Receipt.UNCONFIRMED:
            as_sent = answer.model_copy(update={"reply": "once"}) if claim.narrowed else answer
            await self._mark(STEPS[receipt], as_sent)

    async def _try(self, is_rejection: bool) -> str | None:
        """It raises only if nothing has left. None if only the claim can tell the outcome."""
        try:
            outcome = await (self._dismiss() if is_rejection else self._deliver())
        except RuntimeFailure as error:
            self._appender.problems.note("deliver", str(error))
            raise
        if outcome == "done":
            self._appender.problems.clear("deliver")
        return outcome

    async def _dismiss(self) -> str:
        await self._runtime.dismiss(self._answer)
        return "done"

    async def _deliver(self) -> str | None:
        answer, appender = self._answer, self._appender
        while True:
            with appender.closing_sessions() as closing:
                allowed = await deliverable(answer, self._runtime, appender, self._canceling)
                if allowed is None:
                    return "refused" if await self._mark(Step.REFUSE) == "marked" else None
                its_sessions = await session_and_ancestors(appender, answer.session_id)
                match await self._mark(Step.SEND, allowed):
                    case "refused":
                        return None
                    case "lapsed":
                        raise RedisUnavailable("the lease has run out")
            # What was heard meanwhile may have ended the prompt. Other sessions do not count, or
            # an agent that keeps ending turns would never get the answer.
            if closing.isdisjoint({None, *its_sessions}):
                return await self._hand_over(allowed)
            await self._mark(Step.UNSEND)

    async def _hand_over(self, answer: Answer) -> str | None:
        with self._appender.delivering():
            self._has_left = True
            try:
                receipt = await self._runtime.answer(answer)
            except NotSent:
                self._has_left = False
                await self._mark(Step.UNSEND)
                raise
            except RuntimeFailure as error:
                about = {"request": answer.request_id, "cause": str(error)}
                log.warning("an answer may not have arrived, and is not sent again", extra=about)
                self._appender.problems.note("deliver", str(error))
                return None
            if receipt is Receipt.UNCONFIRMED:
                return None
            await self._record(STEPS[receipt], answer)
        return "refused" if receipt is Receipt.REFUSED else "done"

    async def _record(self, step: Step, answer: Answer) -> None:
        """What the agent did must reach Redis, however long that takes."""
        if not self._time_limit.expired():
            self._time_limit.reschedule(None)
        try:
            await until_redis_answers(partial(self._mark, step, answer))
        except asyncio.CancelledError:
            await at_most(LAST_TRY_SECONDS, self._mark(step, answer), BridgeError)
            raise

    async def _outcome_without_receipt(self, ends: float) -> str:
        """This attempt got no receipt. The claim says whether any attempt sent the answer."""
        if not self._has_left:
            await until_redis_answers(partial(self._mark, Step.UNSEND))
        request_id = self._answer.request_id
        read = partial(self._appender.store.record, request_key(self._appender.runtime, request_id))
        async for _ in polls(1):
            claim, request = await self._claim(), await until_redis_answers(read)
            if claim.command != self._command_id or claim.state is not State.SENT:
                return OUTCOMES.get(claim.state, "refused")
            if not request or request.phase != RequestPhase.PENDING:
                break
            if asyncio.get_running_loop().time() >= ends:
                # No second answer may follow this one, so the prompt must leave the screen.
                self._appender.put(build.request_expired(request_id, Reason.UNCONFIRMED))
                break
        return "unconfirmed"

    async def _claim(self) -> Claim:
        read = partial(self._claims.read, self._appender.runtime, self._answer.request_id)
        return await until_redis_answers(read)

    async def _mark(self, step: Step, as_sent: Answer | None = None) -> Marked:
        lease, resolution = self._appender.lease, []
        if as_sent and step in (Step.CONFIRM, Step.PRESUME):
            # The runtime's own event would not know who answered.
            resolution = [build.answered(as_sent).fields(lease.runtime, lease.holder.provider)]
        return await self._claims.mark(
            step,
            runtime=lease.runtime,
            owner=lease.holder.owner,
            request_id=self._answer.request_id,
            command=self._command_id,
            attempt=self._attempt,
            narrowed=as_sent is not None and as_sent.reply != self._answer.reply,
            resolution=resolution,
        )
