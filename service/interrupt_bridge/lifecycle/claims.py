"""A request's *claim*: which answer may go to the agent, and how far that answer has got.

Answers and the deadline compete for the claim. `TRANSITIONS` is all that can move it, and `judge`
is all that decides whether the agent got an answer. store/claims.py applies the table in Redis.

    OPEN --queue--> QUEUED --send--> SENT --confirm or presume--> CONFIRMED or PRESUMED
    OPEN --post---> POSTED
    OPEN --keep---> CONFIRMED

A claim names the one command that carries its answer, and a connector sends no other. Once an
answer has been sent, no step leads to another. So the agent gets at most one, whatever clocks do.
Time decides only when the bridge stops waiting: a claim *holds* for `HOLD_MS`, and until then no
other answer and no deadline can move it.
"""

import json
from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b

import msgspec
from msgspec import Struct

from interrupt_bridge.lifecycle.records import digest_of_answers
from interrupt_bridge.lifecycle.states import Reason, Resolution
from interrupt_contracts.events import Reply
from interrupt_contracts.history import Delivery, Via

HOLD_MS = 60_000


class State(StrEnum):
    OPEN = "open"
    """Nobody has claimed the request."""
    QUEUED = "queued"
    """The answer waits for a connector that marks each step. The agent does not have it."""
    POSTED = "posted"
    """The answer waits for a connector that marks nothing, so only an event can tell its fate."""
    SENT = "sent"
    """The connector has begun to hand it over. The agent may have it."""
    CONFIRMED = "confirmed"
    PRESUMED = "presumed"
    """The agent acknowledges nothing. It was seen waiting, and did not contradict the answer."""
    VOID = "void"
    """The answer never left, and never will. Another may follow."""
    REFUSED = "refused"
    """The agent no longer waited when it was handed the answer, or its ask was withdrawn."""
    EXPIRED = "expired"
    """The deadline has won, and no answer has left."""
    SENT_EXPIRED = "sent_expired"
    POSTED_EXPIRED = "posted_expired"
    """The deadline has closed the prompt, and the agent may have the answer all the same."""


class Step(StrEnum):
    # By whoever answers:
    LAPSE = "lapse"
    """The claim has stopped holding, and its connector never began to send the answer."""
    QUEUE = "queue"
    POST = "post"
    KEEP = "keep"
    """The request is a durable ask. The bridge keeps the answer for its caller, and sends none."""
    # By a durable ask's caller:
    WITHDRAW = "withdraw"
    # By the connector, for the claim's own command:
    SEND = "send"
    UNSEND = "unsend"
    """The answer has certainly not left after all, and may be tried again."""
    CONFIRM = "confirm"
    PRESUME = "presume"
    REFUSE = "refuse"
    # By the worker:
    EXPIRE = "expire"


TRANSITIONS: dict[Step, dict[State, State]] = {
    Step.LAPSE: {State.QUEUED: State.VOID},
    Step.QUEUE: dict.fromkeys((State.OPEN, State.VOID, State.POSTED), State.QUEUED),
    Step.POST: dict.fromkeys((State.OPEN, State.VOID, State.POSTED), State.POSTED),
    Step.KEEP: {State.OPEN: State.CONFIRMED},
    Step.WITHDRAW: {State.OPEN: State.REFUSED},
    # An attempt may repeat its own step, since Redis's reply can be lost.
    Step.SEND: dict.fromkeys((State.QUEUED, State.POSTED, State.SENT), State.SENT),
    Step.UNSEND: {State.SENT: State.QUEUED, State.SENT_EXPIRED: State.EXPIRED},
    Step.CONFIRM: dict.fromkeys((State.SENT, State.SENT_EXPIRED), State.CONFIRMED),
    Step.PRESUME: dict.fromkeys((State.SENT, State.SENT_EXPIRED), State.PRESUMED),
    Step.REFUSE: {
        **dict.fromkeys((State.QUEUED, State.POSTED), State.VOID),
        State.SENT: State.REFUSED,
        State.SENT_EXPIRED: State.EXPIRED,
    },
    Step.EXPIRE: {
        **dict.fromkeys((State.OPEN, State.QUEUED, State.VOID), State.EXPIRED),
        **dict.fromkeys((State.REFUSED, State.EXPIRED), State.EXPIRED),
        **dict.fromkeys((State.SENT, State.SENT_EXPIRED), State.SENT_EXPIRED),
        **dict.fromkeys((State.POSTED, State.POSTED_EXPIRED), State.POSTED_EXPIRED),
        # The prompt still has to end if the event that resolves it was lost.
        State.CONFIRMED: State.CONFIRMED,
        State.PRESUMED: State.PRESUMED,
    },
}
"""A step that is not listed for a state is refused."""

WITHOUT_ANSWER = State.OPEN, State.VOID, State.REFUSED, State.EXPIRED
"""No answer is on its way, and none has reached the agent."""
TAKEN = State.CONFIRMED, State.PRESUMED
PAST_DEADLINE = State.EXPIRED, State.SENT_EXPIRED, State.POSTED_EXPIRED


class Claim(Struct, frozen=True, omit_defaults=True):
    """Subscribers can read it, so it holds nothing of what a person wrote."""

    state: State
    until: int
    """When it stops holding, in Unix milliseconds by Redis's clock."""
    digest: str = ""
    """Of its answer."""
    command: str = ""
    """The id of the command that carries its answer."""
    attempt: str = ""
    """Names the one delivery that may move it on from SENT."""
    narrowed: bool = False
    """Its `always` was sent as `once`."""
    rejection: str = ""
    """The id of the command that tells the agent of the deadline."""


UNCLAIMED = Claim(State.OPEN, 0)
IN_DOUBT = Claim(State.SENT, 0)
"""Stands for a claim that cannot be read. It takes no further answer, and ends at its deadline."""


class Said(Struct, frozen=True):
    """An answer that was given through the bridge, as the history keeps it."""

    digest: str
    verified: bool
    """The gateway authenticated `answered_by`."""
    reply: Reply | None
    answers: list[list[str]] | None
    message: str | None
    answered_by: str | None
    via: Via | None = None


def digest_of(reply: Reply | None, answers: list[list[str]] | None, message: str | None) -> str:
    """Two people who tell the agent the same have the same digest."""
    return blake2b(json.dumps([reply, answers, message]).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class Ending:
    """How a prompt was resolved, as its event told."""

    type: str | None
    resolution: str | None
    detail: str | None
    """A permission's reply, or the reason for expiry."""
    answers_digest: str | None
    answered_by: str | None

    def shows(self, said: Said) -> bool | None:
        """Whether the agent got this reply or these answers. None if the event does not tell."""
        if self.resolution == Resolution.EXPIRED:
            return None
        if self.type == "permission":
            # Most agents do not show whether a call ran by `once` or by `always`.
            if self.detail is None or (said.reply, self.detail) == ("always", "once"):
                return None
            return self.detail == said.reply
        if self.resolution == Resolution.REJECTED:
            return said.answers is None
        if self.answers_digest is None:
            return None
        return said.answers is not None and self.answers_digest == digest_of_answers(said.answers)


@dataclass(frozen=True)
class Verdict:
    delivery: Delivery
    verified: bool = False
    """The agent got an answer that the gateway had authenticated."""


def may_have_left(claim: Claim) -> bool:
    return claim.state not in (*WITHOUT_ANSWER, State.QUEUED)


def judge(claim: Claim, said: Said, ending: Ending | None) -> Verdict | None:
    """Whether the agent got this answer. None means that it has not.

    The caller's result and the history both come from here. A prompt that waits has no `ending`.
    """
    if claim.digest != said.digest or not may_have_left(claim):
        return None
    if claim.state is State.CONFIRMED:
        return Verdict("confirmed", said.verified)
    if claim.state is State.PRESUMED:
        return Verdict("presumed", said.verified)
    if ending and ending.shows(said) is False:
        return None
    if ending is None or claim.state in (State.SENT, State.SENT_EXPIRED):
        return Verdict("unconfirmed")
    # It was posted, so its connector's event is all that there is to go by.
    if ending.resolution == Resolution.EXPIRED:
        fell_silent = ending.detail in (Reason.DEADLINE, Reason.RUNTIME_LOST)
        return Verdict("unconfirmed") if fell_silent else None
    if ending.answered_by is None:
        return Verdict("presumed")
    if ending.answered_by != said.answered_by:
        return None
    return (
        Verdict("presumed") if ending.shows(said) is None else Verdict("confirmed", said.verified)
    )


def decode(stored: bytes | None) -> Claim:
    if not stored:
        return UNCLAIMED
    try:
        return msgspec.json.decode(stored, type=Claim)
    except msgspec.DecodeError:
        return IN_DOUBT


def from_format_1(stored: bytes, *, connector_marks: bool) -> Claim:
    """Format 1 wrote `<until> <digest, "deadline" or "refused">`, and then the marks."""
    until, owner, *marks = stored.decode().split()
    if owner == "deadline":
        return Claim(State.EXPIRED, int(until), rejection="".join(marks))
    if owner == "refused":
        return Claim(State.REFUSED, 0)
    if "taken" in marks:
        # That format did not keep whether the agent had confirmed it.
        state = State.PRESUMED
    elif marks:
        state = State.SENT
    else:
        state = State.QUEUED if connector_marks else State.POSTED
    return Claim(state, int(until), digest=owner)
