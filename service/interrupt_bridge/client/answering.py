"""Seeing an answer through, and telling the truth about what became of it.

From the moment that the answer may be queued, there are three results: the agent got this answer,
it certainly did not, or `AnswerUnconfirmed`. No failure of Redis is reported as anything else.
"""

import asyncio
import json
from collections.abc import Coroutine
from dataclasses import replace
from hashlib import blake2b
from time import monotonic
from typing import Any, TypeVar

from interrupt_bridge import errors
from interrupt_bridge.client import answer_fit, requests
from interrupt_bridge.client.requests import Found
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle.records import digest_of_answers, session_key
from interrupt_bridge.lifecycle.states import Reason, RequestPhase, Resolution
from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.mailbox import DEADLINE, REFUSED
from interrupt_contracts.commands import Answer

Result = TypeVar("Result")

QUEUE_SECONDS = 2.0
"""Redis gets this long to queue the answer, however short the timeout."""
GRACE_SECONDS = 0.5
"""And this long after the timeout, to say where the answer has got to."""
RESOLUTION_SECONDS = 2.0
"""If the runtime no longer waits, how long the event that says why gets to arrive."""


class Answering:
    def __init__(self, found: Found, answer: Answer, verified: bool) -> None:
        self._verified = verified
        self._found = found
        self._answer = answer
        said = json.dumps([answer.reply, answer.answers, answer.message])
        self._digest = blake2b(said.encode(), digest_size=12).hexdigest()

    async def run(self, timeout: float) -> None:
        found, answer = self._found, self._answer
        answer_fit.check(found, answer)
        if found.request.phase == RequestPhase.CLOSED:
            await self._judge(found)
            return
        session = await found.mailbox.record(session_key(found.runtime, answer.session_id))
        answer.directory = session and session.directory
        deadline = monotonic() + timeout
        queued = False
        try:
            await _within(max(timeout, QUEUE_SECONDS), self._queue())
            queued = True
            left = max(deadline - monotonic(), 0) + GRACE_SECONDS
            await _within(left, self._wait(deadline))
        except (errors.RedisUnavailable, TimeoutError) as error:
            if isinstance(error, RedisRefused) and not queued:
                raise
            silent = str(error) or f"Redis at {found.mailbox.connection.address} does not answer"
            raise self._unconfirmed(silent) from None

    async def _queue(self) -> None:
        found = self._found
        match await found.mailbox.answer(found.runtime, self._answer, self._digest, self._verified):
            case "taken":
                raise errors.AlreadyAnswered(f"another answer to {found.id!r} is on its way")
            case "expired":
                raise errors.RequestExpired(f"{found.id!r} has passed its deadline")
            case "offline":
                raise errors.RuntimeOffline(
                    f"no connector that takes answers is connected to {found}"
                )

    async def _wait(self, deadline: float) -> None:
        found, outage = self._found, None
        async for _ in polls(0.1):
            try:
                latest = await requests.read(found.mailbox, found.runtime, found.id)
            except errors.RedisUnavailable as error:
                outage = error
            else:
                if latest is None:
                    raise self._unconfirmed("Redis has lost the prompt")
                if latest.claimant == DEADLINE:
                    # It has replaced a claim that was void, and with it the delivery's marks.
                    latest = replace(found, request=latest.request)
                if latest.request.phase == RequestPhase.CLOSED:
                    await self._judge(latest)
                    return
                if latest.claimant == REFUSED:
                    deadline = min(deadline, monotonic() + RESOLUTION_SECONDS)
                found, outage = latest, None
            if monotonic() >= deadline:
                break
        if found.claimant == REFUSED:
            raise errors.RequestExpired(f"the runtime no longer waits for {found.id!r}")
        if not (found.taken and found.claimant == self._digest):
            raise outage or self._unconfirmed(await _silent_part(found))

    async def _judge(self, closed: Found) -> None:
        """Raise unless the agent got this answer."""
        ours = closed.claimant == self._digest
        if ours and closed.taken:
            return
        if closed.request.resolution == Resolution.EXPIRED:
            # A connector that marks nothing may have sent it, and died before it could say so.
            lost = closed.request.detail in (Reason.DEADLINE, Reason.RUNTIME_LOST)
            if ours and (closed.sent or (lost and not await _confirms(closed))):
                raise errors.AnswerUnconfirmed(
                    f"the answer to {closed.id!r} may have been taken: the runtime fell silent"
                    " before it confirmed"
                )
            raise requests.why_closed(closed)
        same = self._same_as_published(closed, ours)
        if same is None and ours:
            if not await _confirms(closed):
                return  # Its event is the only confirmation that such a connector gives.
            if closed.sent:
                raise self._unconfirmed("the runtime took an answer, and did not say which")
        if not same:
            raise requests.why_closed(closed)

    def _same_as_published(self, closed: Found, ours: bool) -> bool | None:
        """Whether the resolution shows that the agent got the same. None if it cannot tell."""
        request, answer = closed.request, self._answer
        if closed.taken:
            return False  # The runtime took a different answer from the bridge.
        if answer.answers is not None:
            if request.resolution != Resolution.REPLIED:
                return False
            known = request.answers_digest
            return None if known is None else known == digest_of_answers(answer.answers)
        if answer.type == "question":
            if ours and request.resolution == Resolution.REPLIED and not request.answers_digest:
                return None  # All that is known is that the question is over.
            return request.resolution == Resolution.REJECTED
        # A connector sends `once` for `always` if that would also approve an expired prompt.
        if request.detail is None or (answer.reply, request.detail) == ("always", "once"):
            return None
        if request.detail != answer.reply:
            return False
        # A resolution does not tell its message.
        others = not ours and closed.claimant not in (None, REFUSED, DEADLINE)
        return None if answer.message or others else True

    def _unconfirmed(self, why: str) -> errors.AnswerUnconfirmed:
        return errors.AnswerUnconfirmed(
            f"the answer to {self._found.id!r} is not confirmed, and may still take effect: {why}"
        )


async def _confirms(found: Found) -> bool:
    declared = await found.mailbox.connector(found.runtime)
    return declared is not None and declared.confirms


async def _silent_part(found: Found) -> str:
    mailbox, who = found.mailbox, f"the connector of runtime {found.runtime!r}"
    declared, now = await mailbox.connector(found.runtime), await mailbox.now()
    if found.sent and declared and declared.until > now:
        return f"runtime {found.runtime!r} was sent it, and has not replied"
    if not declared or declared.until <= now:
        return f"{who} has gone offline"
    status = await mailbox.status()
    if not status.workers or await mailbox.is_stuck(now):
        return f"no worker is reading stream {mailbox.stream!r}"
    return "; ".join([f"{who} has not delivered it", *declared.problems])


async def _within(seconds: float, job: Coroutine[Any, Any, Result]) -> Result:
    """Unlike `asyncio.timeout`, this does not wait for a stalled connection to be torn down."""
    task = asyncio.create_task(job)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            raise TimeoutError
        return task.result()
    finally:
        task.cancel()
