"""Gives the policy's own answers. Any number of processes may run this: one answer wins the claim.

It keeps no place in the log. On a start, a gap or a new policy it looks at all that waits.
`Answering` holds people to the policy, whether this runs or not.
"""

import asyncio
import logging
from contextlib import aclosing, suppress

import msgspec
from pydantic import ValidationError

from interrupt_bridge import errors
from interrupt_bridge.client import requests
from interrupt_bridge.client.answering import Answering
from interrupt_bridge.client.following import follow
from interrupt_bridge.client.policies import SIGNER, UNREADABLE, Policy
from interrupt_bridge.jobs import run_together
from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.stream import Store
from interrupt_bridge.timing import SWEEP_SECONDS
from interrupt_contracts.commands import Answer
from interrupt_contracts.updates import StatusUpdate

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
"""Between two tries at a prompt that still waits."""
LOOK_SECONDS = 2 * SWEEP_SECONDS
"""Between two looks for a new policy."""


class PolicyApplier:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unresolved: set[tuple[str, str]] = set()
        """The runtime and the id of each prompt that the policy answers, until it is resolved."""

    async def run(self) -> None:
        logged = None
        while True:
            try:
                await self._apply(await Policy.of(self._store))
            except (errors.RedisUnavailable, errors.LogGap) as error:
                # Other parts of the process report an outage.
                if isinstance(error, RedisRefused) and logged != str(error):
                    logged = str(error)
                    log.warning("the policy cannot be applied", extra={"cause": logged})
                await asyncio.sleep(RETRY_SECONDS)

    async def _apply(self, policy: Policy) -> None:
        if policy.stored.entries is None:
            log.error(UNREADABLE, extra={"stream": self._store.stream})
        self._unresolved.clear()
        work = [self._follow(policy), self._retry(policy)] if policy.stored.entries else []
        await run_together(self._until_replaced(policy), *work)

    async def _until_replaced(self, policy: Policy) -> None:
        while (await policy.store.current()).revision == policy.stored.revision:
            if policy.stored.entries:
                await policy.store.note_applied()
            await asyncio.sleep(LOOK_SECONDS)

    async def _follow(self, policy: Policy) -> None:
        offset = await self._store.last_offset()
        async for page in self._store.asked_updates():
            for raw in page:
                await self._consider(policy, raw)
        async with aclosing(follow({self._store: offset})) as entries:
            async for raw in entries:
                if b'"phase":"asked"' in raw and raw.startswith(b'{"statusUpdate"'):
                    await self._consider(policy, raw)

    async def _consider(self, policy: Policy, raw: bytes) -> None:
        await asyncio.sleep(0)  # A backlog must not hold up the rest of the process.
        try:
            asked = StatusUpdate.model_validate(msgspec.json.decode(raw)["statusUpdate"])
            if asked.interrupt and (await policy.ruling(asked)).reply:
                prompt = asked.metadata.bridge.runtime, asked.interrupt.request_id
                if await self._answer(policy, *prompt):
                    self._unresolved.add(prompt)
        except (ValidationError, msgspec.DecodeError, KeyError, RecursionError):
            log.warning("the policy skips a prompt that cannot be read")

    async def _retry(self, policy: Policy) -> None:
        """Its connector may have been offline, or an earlier answer may never leave."""
        while True:
            await asyncio.sleep(RETRY_SECONDS + len(self._unresolved) / 100)
            for prompt in list(self._unresolved):
                if not await self._answer(policy, *prompt):
                    self._unresolved.discard(prompt)

    async def _answer(self, policy: Policy, runtime: str, request_id: str) -> bool:
        """False if the prompt needs no answer from the policy."""
        prompt = await requests.read(self._store, runtime, request_id)
        if not (prompt and prompt.asked and (ruling := await policy.ruling(prompt.asked)).reply):
            return False
        entry = ruling.entries[0]
        answer = Answer.model_validate(
            {"request_id": request_id, "type": prompt.request.type, "reply": ruling.reply}
            | {"session_id": prompt.request.session, "answered_by": SIGNER + entry.name}
            | {"message": entry.message}
        )
        with suppress(errors.AnswerError):
            await Answering(prompt, answer, verified=True, via="policy").queue_for(policy)
        return True

    def problems(self) -> list[str]:
        return []

    async def observe(self) -> None:
        """It has no gauge."""
