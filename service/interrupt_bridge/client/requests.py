"""Finding a request by its id, and reading how far it has got."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from interrupt_bridge import errors
from interrupt_bridge.lifecycle.records import Request, decode_record, request_key
from interrupt_bridge.lifecycle.states import RequestPhase, Resolution
from interrupt_bridge.store.keys import asked_field, claim_field
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_contracts.updates import Details, LogEntry, StatusUpdate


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
    taken: bool
    """The runtime has accepted that answer."""

    @property
    def details(self) -> Details | None:
        interrupt = self.asked.interrupt if self.asked else None
        return interrupt.details if interrupt else None

    def __str__(self) -> str:
        return f"stream {self.mailbox.stream!r}, runtime {self.runtime!r}"


Sees = Callable[[str, str], bool]
"""Whether a client may know of a runtime, given its stream and its name."""


def sees_all(stream: str, runtime: str) -> bool:
    return True


async def find(
    mailboxes: Iterable[Mailbox], sees: Sees, request_id: str, runtime: str | None
) -> Found:
    matches = [
        found
        for mailbox in mailboxes
        for name in ([runtime] if runtime else await mailbox.members(mailbox.keys.runtimes))
        if sees(mailbox.stream, name) and (found := await read(mailbox, name, request_id))
    ]
    if not matches:
        raise errors.UnknownRequest(f"no prompt has the request id {request_id!r}")
    if len(matches) > 1:
        places = "; ".join(map(str, matches))
        raise errors.AmbiguousId(f"{request_id!r} is known in several places: {places}")
    return matches[0]


async def read(mailbox: Mailbox, runtime: str, request_id: str) -> Found | None:
    key = request_key(runtime, request_id)
    stored, asked, claim = await mailbox.fields([key, asked_field(key), claim_field(key)])
    request = stored and decode_record(key, stored)
    if not isinstance(request, Request) or request.phase == RequestPhase.EARLY:
        return None
    update = LogEntry.model_validate_json(asked).status_update if asked else None
    _, claimant, *marks = claim.decode().split() if claim else (None, None)
    sent, taken = "sent" in marks, "taken" in marks
    return Found(mailbox, runtime, request_id, request, update, claimant, sent, taken)


def why_closed(closed: Found) -> errors.AnswerError:
    resolution, detail = closed.request.resolution, closed.request.detail
    if resolution == Resolution.EXPIRED:
        return errors.RequestExpired(f"{closed.id!r} has expired ({detail})")
    by = f", by {name!r}" if (name := closed.request.answered_by) else ""
    return errors.AlreadyAnswered(f"{closed.id!r} has been answered: {detail or resolution}{by}")
