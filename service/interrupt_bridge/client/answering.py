"""Queues an answer, waits for its delivery, and reports what became of it.

From the moment that the answer may be queued, there are three results: the agent got this answer,
it certainly did not, or `AnswerUnconfirmed`. No failure of Redis is reported as anything else.
"""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from time import monotonic
from typing import Any, TypeVar

from interrupt_bridge import errors, tracing
from interrupt_bridge.client import answer_fit, requests
from interrupt_bridge.client.policies import Policy
from interrupt_bridge.client.requests import StoredPrompt
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle import claims
from interrupt_bridge.lifecycle.claims import Said, State
from interrupt_bridge.lifecycle.records import session_key
from interrupt_bridge.store.claims import ANY_POLICY, NO_POLICY
from interrupt_bridge.store.connection import RedisRefused
from interrupt_contracts.commands import Answer
from interrupt_contracts.history import Via

Result = TypeVar("Result")

QUEUE_SECONDS = 2.0
"""Redis gets this long to queue the answer, however short the timeout."""
GRACE_SECONDS = 0.5
"""After the timeout, Redis gets this long to say how far the answer has got."""
RESOLUTION_SECONDS = 2.0
"""Once the answer's fate is known, how long the worker gets to resolve the prompt."""


class Answering:
    def __init__(self, prompt: StoredPrompt, answer: Answer, verified: bool, via: Via) -> None:
        self._prompt = prompt
        self._answer = answer
        self._said = Said(
            digest=claims.digest_of(answer.reply, answer.answers, answer.message),
            verified=verified,
            reply=answer.reply,
            answers=answer.answers,
            message=answer.message,
            answered_by=answer.answered_by,
            via=via,
        )

    async def run(self, timeout: float) -> None:
        with self._traced():
            await self._run(timeout)

    async def _run(self, timeout: float) -> None:
        prompt, answer = self._prompt, self._answer
        answer_fit.check(prompt, answer)
        if prompt.ending:
            await self._conclude(prompt)
            return
        await self._add_directory()
        clearance = await self._clearance()
        deadline = monotonic() + timeout
        queued = False
        try:
            await _within(max(timeout, QUEUE_SECONDS), self._queue_cleared(*clearance))
            queued = True
            left = max(deadline - monotonic(), 0) + GRACE_SECONDS
            await _within(left, self._wait(deadline))
        except (errors.RedisUnavailable, TimeoutError) as error:
            if isinstance(error, RedisRefused) and not queued:
                raise
            silent = str(error) or f"Redis at {prompt.store.connection.address} does not answer"
            raise self._unconfirmed(silent) from None

    async def queue_for(self, policy: Policy) -> None:
        """Queue the policy's own answer, unless that policy has been replaced. Do not wait."""
        with self._traced() if self._prompt.claim.state is State.OPEN else nullcontext():
            await self._add_directory()
            await self._queue(policy.stored.revision)

    @contextmanager
    def _traced(self) -> Iterator[None]:
        prompt = self._prompt
        if not (parent := prompt.asked and prompt.asked.metadata.bridge.traceparent):
            yield
            return
        about = tracing.about_prompt(prompt.store.stream, prompt.runtime, prompt.id)
        about |= {"bridge.via": self._said.via, "bridge.reply": self._said.reply}
        with tracing.span("answer", "PRODUCER", parent, about) as span:
            self._answer.traceparent = span.traceparent
            yield

    async def _add_directory(self) -> None:
        prompt = self._prompt
        session = await prompt.store.record(session_key(prompt.runtime, self._answer.session_id))
        self._answer.directory = session and session.directory

    async def _clearance(self) -> tuple[str, str | None]:
        """The revision of the policy under which this answer may go, and else why it may not."""
        said = self._said
        if said.reply == "reject":
            return ANY_POLICY, None
        policy = await Policy.of(self._prompt.store)
        name = said.answered_by if said.verified else None
        refusal = await policy.refusal(self._prompt.asked, said.reply, name)
        return NO_POLICY if refusal else policy.stored.revision, refusal

    async def _queue_cleared(self, revision: str, refusal: str | None) -> None:
        """A refused answer goes to Redis too: it may repeat one that an earlier policy let by."""
        while not await self._queue(revision):
            if refusal:
                raise errors.RefusedByPolicy(refusal)
            revision, refusal = await self._clearance()

    async def _queue(self, revision: str) -> bool:
        """False if the stored policy has another revision."""
        prompt, answer, task_id = self._prompt, self._answer, self._prompt.request.task or ""
        match await prompt.store.claims.answer(
            prompt.runtime, answer, self._said, task_id, revision
        ):
            case "policy":
                return False
            case "taken":
                raise errors.AlreadyAnswered(f"another answer to {prompt.id!r} is on its way")
            case "expired":
                raise errors.RequestExpired(f"{prompt.id!r} has passed its deadline")
            case "offline":
                raise errors.RuntimeOffline(
                    f"no connector that takes answers is connected to {prompt}"
                )
        return True

    async def _wait(self, deadline: float) -> None:
        prompt, outage = self._prompt, None
        async for _ in polls(0.1):
            try:
                latest = await requests.read(prompt.store, prompt.runtime, prompt.id)
            except errors.RedisUnavailable as error:
                outage = error
            else:
                if latest is None:
                    raise self._unconfirmed("Redis has lost the prompt")
                prompt, outage = latest, None
                if prompt.ending:
                    break
                if not self._is_under_way(prompt):
                    deadline = min(deadline, monotonic() + RESOLUTION_SECONDS)
            if monotonic() >= deadline:
                break
        if outage and self._is_under_way(prompt):
            raise outage
        await self._conclude(prompt)

    def _is_under_way(self, prompt: StoredPrompt) -> bool:
        """Until the claim has been read again, `prompt` has the claim from before this answer."""
        claim = prompt.claim
        settled = claim.state in (*claims.TAKEN, *claims.WITHOUT_ANSWER)
        return prompt is self._prompt or (claim.digest == self._said.digest and not settled)

    async def _conclude(self, prompt: StoredPrompt) -> None:
        """Raise unless the agent got this answer, or the same from someone else."""
        claim, ending = prompt.claim, prompt.ending
        verdict = claims.judge(claim, self._said, ending)
        if verdict and verdict.delivery != "unconfirmed":
            return
        if ending is None:
            if self._is_under_way(prompt):
                raise self._unconfirmed(await _why_unconfirmed(prompt))
            if claim.state in claims.WITHOUT_ANSWER:
                raise errors.RequestExpired(f"the runtime no longer waits for {prompt.id!r}")
            raise errors.AlreadyAnswered(f"another answer to {prompt.id!r} is on its way")
        # A resolution does not tell its message, so it cannot show that another answer had none.
        no_other = claim.digest == self._said.digest or not claims.may_have_left(claim)
        if no_other and not self._said.message and ending.shows(self._said):
            return
        if verdict:
            raise errors.AnswerUnconfirmed(
                f"the answer to {prompt.id!r} may have been taken: the prompt is over, and the"
                " runtime did not confirm which answer it got"
            )
        raise requests.why_closed(prompt)

    def _unconfirmed(self, why: str) -> errors.AnswerUnconfirmed:
        return errors.AnswerUnconfirmed(
            f"the answer to {self._prompt.id!r} is not confirmed, and may still take effect: {why}"
        )


async def _why_unconfirmed(prompt: StoredPrompt) -> str:
    store, who = prompt.store, f"the connector of runtime {prompt.runtime!r}"
    declared, now = await store.leases.of(prompt.runtime), await store.now()
    if not declared or declared.until <= now:
        return f"{who} has gone offline"
    if prompt.claim.state is State.SENT:
        return f"runtime {prompt.runtime!r} was sent it, and has not replied"
    if await store.is_stuck(now):
        return f"no worker is reading stream {store.stream!r}"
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
