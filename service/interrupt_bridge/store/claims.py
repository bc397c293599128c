"""Moves claims in Redis, by the table of lifecycle/claims.py. Each move is one script."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Literal

import msgspec

from interrupt_bridge.events.builders import Fields, answered
from interrupt_bridge.lifecycle import claims
from interrupt_bridge.lifecycle.claims import Claim, Said, State, Step
from interrupt_bridge.lifecycle.records import ask_key, request_key
from interrupt_bridge.store.flat_lists import as_arguments
from interrupt_bridge.store.keys import asked_field, claim_field
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script, lua
from interrupt_contracts.commands import Answer

_DEFINITIONS = {
    "transitions": claims.TRANSITIONS,
    "hold_ms": claims.HOLD_MS,
    "unclaimed": msgspec.json.encode(claims.UNCLAIMED).decode(),
    "in_doubt": msgspec.json.encode(claims.IN_DOUBT).decode(),
    "posted_expired": State.POSTED_EXPIRED,
    "without_answer": dict.fromkeys(claims.WITHOUT_ANSWER, True),
    "past_deadline": dict.fromkeys(claims.PAST_DEADLINE, True),
}
HELPERS = f"local CLAIMS = cjson.decode([[{json.dumps(_DEFINITIONS)}]])\n{lua('claims/helpers')}"

_ANSWER = Script("claims/answer", helpers=HELPERS)
_MARK = Script("claims/mark", helpers=HELPERS)
_REJECT = Script("claims/reject", helpers=HELPERS)
_EXPIRE = {oom: Script("claims/expire", helpers=HELPERS, allow_oom=oom) for oom in (False, True)}

ANY_POLICY, NO_POLICY = "any", "none"
"""In place of a policy's revision: every policy lets this answer through, or none does."""

Claimed = Literal["queued", "closed", "expired", "taken", "offline", "policy"]
Marked = Literal["marked", "refused", "lapsed"]


class Claims(Reader):
    async def read(self, runtime: str, request_id: str) -> Claim:
        (stored,) = await self.fields([claim_field(request_key(runtime, request_id))])
        return claims.decode(stored)

    async def under_way(self) -> list[tuple[str, Claim, Said]]:
        """Each request that has been given an answer and is not resolved yet, by its key."""
        stored = await self.connection.call("HGETALL", self.keys.answers)
        keys = sorted(key.decode() for key in stored if key)
        states = await self.fields(list(map(claim_field, keys))) if keys else []
        answers = []
        for key, state in zip(keys, states, strict=True):
            with suppress(msgspec.DecodeError):
                said = msgspec.json.decode(stored[key.encode()].lstrip(b"01"), type=Said)
                answers.append((key, claims.decode(state), said))
        return answers

    async def answer(
        self, runtime: str, answer: Answer, said: Said, task_id: str, revision: str = ANY_POLICY
    ) -> Claimed:
        """Claim the request for this answer, and queue its command. A durable ask keeps it."""
        key = request_key(runtime, answer.request_id)
        answer = answer.model_copy(update={"verified": said.verified or None})
        reply = await self.run(
            _ANSWER,
            *as_arguments([answered(answer).fields(runtime)]),
            ask_field=ask_key(task_id),
            commands=self.keys.commands(runtime),
            runtime=runtime,
            request=key,
            field=claim_field(key),
            digest=said.digest,
            command=answer.model_dump_json(exclude_none=True),
            said=msgspec.json.encode(said),
            revision=revision,
        )
        result: Claimed = reply.decode()
        return result

    async def mark(
        self,
        step: Step,
        *,
        runtime: str,
        owner: str,
        request_id: str,
        command: str,
        attempt: str,
        narrowed: bool = False,
        resolution: Iterable[Fields] = (),
    ) -> Marked:
        """Take a connector's step for the command with this id, under the lease of `owner`."""
        key = request_key(runtime, request_id)
        reply = await self.run(
            _MARK,
            *as_arguments(resolution),
            runtime=runtime,
            owner=owner,
            field=claim_field(key),
            asked_field=asked_field(key),
            command=command,
            attempt=attempt,
            step=step.value,
            narrowed=int(narrowed),
        )
        result: Marked = reply.decode()
        return result

    async def expire(self, events: Sequence[tuple[str, Fields]], *, overdraft: bool) -> int:
        """Append each request's event unless its claim holds. Return how many were left."""
        each = ((key, claim_field(key), entry["runtime"], entry["event"]) for key, entry in events)
        return int(await self.run(_EXPIRE[overdraft], *chain.from_iterable(each)))

    async def owed(self, after: bytes, count: int) -> list[str]:
        """Keys of requests whose runtime has yet to be told of their deadline, in their order."""
        arguments = self.keys.owed, b"(" + after, "+", "LIMIT", 0, count
        return [key.decode() for key in await self.connection.call("ZRANGEBYLEX", *arguments)]

    async def reject(self, runtime: str, rejections: dict[str, Answer | None]) -> None:
        """See to the rejection of each owed request, by its key. None means that none is due."""
        each = (
            (key, claim_field(key), answer.model_dump_json(exclude_none=True) if answer else "")
            for key, answer in rejections.items()
        )
        await self.run(
            _REJECT,
            *chain.from_iterable(each),
            commands=self.keys.commands(runtime),
            runtime=runtime,
        )
