"""Making, reading and withdrawing durable asks on Redis, for one token or for none."""

from dataclasses import dataclass, replace
from hashlib import sha256
from time import monotonic

from interrupt_bridge import errors, tracing
from interrupt_bridge.client.grants import Forbidden, Token
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.events import builders as build
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle import claims
from interrupt_bridge.lifecycle.records import ASK_TASK, request_key
from interrupt_bridge.lifecycle.states import RequestPhase
from interrupt_bridge.store import asks as stored
from interrupt_bridge.store.asks import Standing, StoredAsk
from interrupt_bridge.store.keys import claim_field
from interrupt_bridge.store.stream import Store
from interrupt_contracts import asks
from interrupt_contracts.asks import Ask, AskDecision, AwaitedAsk, WhichAsk
from interrupt_contracts.events import ASK_PERMISSION, Option, Question

LIMITS = {
    "open": f"{stored.MOST_OPEN} asks waiting",
    "rate": f"{stored.MOST_A_MINUTE} new asks a minute",
    "bytes": f"{stored.MOST_BYTES_A_DAY >> 20} MiB of asks a day",
    "names": f"{stored.MOST_NAMES_A_DAY} runtime names a day",
}


@dataclass(frozen=True)
class Asks:
    scope: Scope
    usual_runtime: str | None = None
    """Who asks, if neither the ask nor a token says."""

    async def ask(self, ask: Ask) -> AskDecision:
        store, token, task_id = self._place(ask)
        runtime = ask.runtime or (token and token.name) or self.usual_runtime
        if not runtime or not self.scope.sees(store.stream, runtime):
            raise Forbidden(f"ask as runtime {runtime!r}")
        digest = sha256(runtime.encode() + b"\n" + ask.content()).hexdigest()
        # Reading comes first, since it also works when Redis is full.
        if await store.asks.read(task_id) is None:
            await _open(store, token, task_id, runtime, digest, ask)
        return await _wait(store, task_id, ask, digest)

    async def decision(self, which: AwaitedAsk) -> AskDecision:
        store, _, task_id = self._place(which)
        return await _wait(store, task_id, which)

    async def withdraw(self, which: WhichAsk) -> AskDecision:
        """An ask that has been decided stays so."""
        store, _, task_id = self._place(which)
        if standing := await store.asks.read(task_id):
            actor, runtime = self.scope.actor(store.stream), standing.ask.runtime
            note = actor.note("cancel", runtime=runtime, task=task_id)
            await store.asks.withdraw(standing.ask, note)
        return await _wait(store, task_id, AwaitedAsk(id=which.id))

    def _place(self, which: WhichAsk) -> tuple[Store, Token | None, str]:
        """The stream, the token, and the task's id, which no other token's ask can have."""
        stores = [store for store in self.scope if which.stream in (None, store.stream)]
        if not stores:
            raise errors.UnknownRequest(f"this token has no stream {which.stream!r}")
        if len(stores) > 1:
            raise errors.SettingError("an ask goes to one stream: name it")
        self.scope.check("ask", stores[0].stream)
        token = self.scope.tokens.get(stores[0].stream)
        return stores[0], token, ASK_TASK + _digest(token, which.id)


def _digest(token: Token | None, text: str) -> str:
    """A new token with an old one's name is another caller."""
    return sha256(ascii([token and (token.name, token.created), text]).encode()).hexdigest()[:32]


async def _open(
    store: Store, token: Token | None, task_id: str, runtime: str, digest: str, ask: Ask
) -> None:
    await store.check_format()
    prompt, session_id = _prompt(ask), build.new_id("ses")
    request_id = build.new_request_id(prompt)
    key = request_key(runtime, request_id)
    record = StoredAsk(
        task_id=task_id,
        session_id=session_id,
        runtime=runtime,
        request_id=request_id,
        request=key,
        claim=claim_field(key),
        digest=digest,
        asked_by=token.name if token else None,
    )
    event = replace(
        build.asked(request_id, session_id, prompt, ask.expires_in),
        task_id=task_id,
        traceparent=tracing.publish(store.stream, runtime, request_id, None),
    )
    caller = _digest(token, "" if token else runtime)
    result = await store.asks.open(record, event, ask.expires_in, caller)
    if result == "connector":
        raise errors.SettingError(f"runtime {runtime!r} is an agent's: ask by another name")
    if result in LIMITS:
        raise errors.TooManyAsks(f"a caller has at most {LIMITS[result]}")


def _prompt(ask: Ask) -> build.Ask:
    if not ask.options and not ask.free_text:
        return build.Permission(
            ASK_PERMISSION, ask.command, [ask.text], input=ask.input, replies=["once", "reject"]
        )
    options = [Option(label=label) for label in ask.options or ()]
    question = Question(question=ask.text, options=options, custom=ask.free_text)
    facts = ask.input
    if ask.command:
        facts = {"command": ask.command} | ({"input": facts} if facts else {})
    return build.Questions([question], input=facts)


async def _wait(store: Store, task_id: str, which: AwaitedAsk, digest: str = "") -> AskDecision:
    ends = monotonic() + min(which.wait, asks.LONGEST_WAIT)
    async for _ in polls():
        if (standing := await store.asks.read(task_id)) is None:
            raise errors.UnknownRequest(f"there is no ask {which.id!r}, or it has been forgotten")
        digest = digest or standing.ask.digest
        if standing.ask.digest != digest:
            raise errors.AskConflict(f"the id {which.id!r} belongs to an ask with other content")
        decision = _decision(which.id, standing)
        if decision.state != "waiting":
            break
        if standing.deadline and standing.deadline <= standing.now:
            # Only the claim can say that no answer has won, so it is read once more.
            await store.asks.expire(standing.ask)
        elif monotonic() >= ends:
            break
    return decision


def _decision(ask_id: str, standing: Standing) -> AskDecision:
    """Only an answer that holds the claim can approve. An event can close the prompt, no more."""
    request, said = standing.request, standing.said
    decision = AskDecision(
        id=ask_id, state="expired", request_id=standing.ask.request_id, shown=request is not None
    )
    if said and (verdict := claims.judge(standing.claim, said, None)):
        decision.state = "approved" if said.reply == "once" or said.answers else "rejected"
        if said.reply:
            decision.reply = "once" if said.reply == "once" else "reject"
        decision.answers, decision.message = said.answers, said.message
        decision.answered_by, decision.verified = said.answered_by, verdict.verified
    elif standing.claim.state in claims.TRANSITIONS[claims.Step.KEEP] and (
        request is None or request.phase == RequestPhase.PENDING
    ):
        decision.state = "waiting"
        decision.expires_at = from_milliseconds(standing.deadline) if standing.deadline else None
    return decision
