"""Finding a request, checking an answer against it, and seeing the answer through."""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from time import monotonic

from interrupt_bridge import errors
from interrupt_bridge.lifecycle.records import Request, decode_record, request_key, session_key
from interrupt_bridge.lifecycle.states import RequestPhase, Resolution
from interrupt_bridge.store.keys import asked_field, claim_field
from interrupt_bridge.store.mailbox import REFUSED, Mailbox
from interrupt_contracts.commands import Answer
from interrupt_contracts.updates import LogEntry, StatusUpdate


@dataclass(frozen=True)
class Found:
    mailbox: Mailbox
    runtime: str
    id: str
    request: Request
    asked: StatusUpdate | None
    """Kept only while it is pending."""
    claimant: str | None
    """Who won the right to close it, such as the digest of the first answer."""
    sent: bool
    """The connector has begun to send that answer to the runtime."""

    def __str__(self) -> str:
        return f"stream {self.mailbox.stream!r}, runtime {self.runtime!r}"


async def find(mailboxes: Iterable[Mailbox], request_id: str, runtime: str | None) -> Found:
    matches = [
        found
        for mailbox in mailboxes
        for name in ([runtime] if runtime else await mailbox.members(mailbox.keys.runtimes))
        if (found := await _read(mailbox, name, request_id))
    ]
    if not matches:
        raise errors.UnknownRequest(f"no prompt has the request id {request_id!r}")
    if len(matches) > 1:
        places = "; ".join(map(str, matches))
        raise errors.AmbiguousId(f"{request_id!r} is known in several places: {places}")
    return matches[0]


async def deliver(found: Found, answer: Answer, timeout: float) -> None:
    _check(found, answer)
    said = json.dumps([answer.reply, answer.answers, answer.message])
    digest = blake2b(said.encode(), digest_size=12).hexdigest()
    session = await found.mailbox.record(session_key(found.runtime, answer.session_id))
    answer.directory = session and session.directory

    match await found.mailbox.answer(found.runtime, answer, digest):
        case "taken":
            raise errors.AlreadyAnswered(f"another answer to {found.id!r} is on its way")
        case "expired":
            raise errors.RequestExpired(f"{found.id!r} no longer waits for an answer")
        case "offline":
            raise errors.RuntimeOffline(f"no connector that takes answers is connected to {found}")

    deadline, pause = monotonic() + timeout, 0.005
    while True:
        latest = await _read(found.mailbox, found.runtime, found.id)
        if latest is None:
            raise errors.UnknownRequest(f"{found.id!r} has been forgotten")
        if latest.request.phase == RequestPhase.CLOSED:
            return _judge(latest, answer, latest.claimant == digest)
        if latest.claimant == REFUSED:
            raise errors.RequestExpired(f"the runtime no longer waits for {found.id!r}")
        if monotonic() >= deadline:
            raise errors.AnswerUnconfirmed(
                f"the answer to {found.id!r} is queued but not confirmed; is a worker running?"
            )
        await asyncio.sleep(pause := min(2 * pause, 0.2))


async def _read(mailbox: Mailbox, runtime: str, request_id: str) -> Found | None:
    key = request_key(runtime, request_id)
    stored, asked, claim = await mailbox.fields([key, asked_field(key), claim_field(key)])
    request = stored and decode_record(key, stored)
    if not isinstance(request, Request) or request.phase == RequestPhase.EARLY:
        return None
    update = LogEntry.model_validate_json(asked).status_update if asked else None
    _, claimant, *marks = claim.decode().split() if claim else (None, None)
    return Found(mailbox, runtime, request_id, request, update, claimant, "sent" in marks)


def _check(found: Found, answer: Answer) -> None:
    if answer.type != found.request.type:
        how = "answers, or reject" if answer.type == "permission" else "once, always or reject"
        raise errors.WrongAnswerType(f"{found.id!r} is a {found.request.type}: give {how}")
    # Checked here, since OpenCode accepts the wrong number of answers without an error.
    interrupt = found.asked.interrupt if found.asked else None
    questions = interrupt.details.questions if interrupt and interrupt.details else None
    if answer.answers is not None and questions:
        if len(answer.answers) != len(questions):
            counts = f"{len(questions)} question(s), and got {len(answer.answers)} answer(s)"
            raise errors.WrongAnswerCount(f"{found.id!r} has {counts}")
        for number, (question, labels) in enumerate(zip(questions, answer.answers, strict=True), 1):
            if len(labels) > 1 and not question.multiple:
                raise errors.WrongAnswerCount(f"question {number} of {found.id!r} takes one choice")


def _judge(closed: Found, answer: Answer, ours: bool) -> None:
    """Raise unless the request was closed the way that this answer says."""
    resolution, detail = closed.request.resolution, closed.request.detail
    if answer.type == "permission":
        # The connector sends `once` for `always` if that would also approve an expired prompt.
        same = detail == answer.reply or (ours and (answer.reply, detail) == ("always", "once"))
    else:
        same = (
            resolution == Resolution.REJECTED
            if answer.reply
            else resolution == Resolution.REPLIED and ours
        )
    if resolution == Resolution.EXPIRED and ours and closed.sent:
        raise errors.AnswerUnconfirmed(
            f"the answer to {closed.id!r} was sent as the connection broke, and may have been taken"
        )
    if resolution == Resolution.EXPIRED or not same:
        raise why_closed(closed)


def why_closed(closed: Found) -> errors.AnswerError:
    resolution, detail = closed.request.resolution, closed.request.detail
    if resolution == Resolution.EXPIRED:
        return errors.RequestExpired(f"{closed.id!r} has expired ({detail})")
    return errors.AlreadyAnswered(f"{closed.id!r} has been answered: {detail or resolution}")
