"""Finding a request by its id, and reading how far it has got."""

from dataclasses import dataclass
from itertools import compress

from interrupt_bridge import errors
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.lifecycle import claims
from interrupt_bridge.lifecycle.claims import Claim, Ending
from interrupt_bridge.lifecycle.records import SEPARATOR, Request, decode_record, request_key
from interrupt_bridge.lifecycle.states import RequestPhase, Resolution
from interrupt_bridge.store.keys import asked_field, claim_field
from interrupt_bridge.store.stream import Store
from interrupt_contracts.commands import Connector
from interrupt_contracts.events import DURABLE_ASK, OWN_AGENT, Reply
from interrupt_contracts.updates import Details, LogEntry, StatusUpdate


@dataclass(frozen=True)
class StoredPrompt:
    """All that Redis holds of one prompt, whether it waits or is closed."""

    store: Store
    runtime: str
    id: str
    request: Request
    asked: StatusUpdate | None
    """Kept only while it is pending."""
    claim: Claim

    @property
    def ending(self) -> Ending | None:
        request = self.request
        if request.phase != RequestPhase.CLOSED:
            return None
        return Ending(
            type=request.type,
            resolution=request.resolution,
            detail=request.detail,
            answers_digest=request.answers_digest,
            answered_by=request.answered_by,
        )

    @property
    def details(self) -> Details | None:
        interrupt = self.asked.interrupt if self.asked else None
        return interrupt.details if interrupt else None

    @property
    def asked_by_program(self) -> bool:
        """A durable ask's or an `Agent`'s, as opposed to a coding agent's."""
        provider = self.asked.metadata.shared.session.provider if self.asked else None
        return provider in (DURABLE_ASK, OWN_AGENT)

    def __str__(self) -> str:
        return f"stream {self.store.stream!r}, runtime {self.runtime!r}"


async def find(scope: Scope, request_id: str, runtime: str | None) -> StoredPrompt:
    async def in_stream(store: Store) -> list[StoredPrompt | None]:
        names = [runtime] if runtime else await store.members(store.keys.runtimes)
        names = [name for name in names if scope.sees(store.stream, name)]
        if len(names) > 1:
            stored = await store.fields([request_key(name, request_id) for name in names])
            names = list(compress(names, stored))
        return [await read(store, name, request_id) for name in names]

    matches = [prompt for each in await scope.each(in_stream) for prompt in each if prompt]
    if not matches:
        raise errors.UnknownRequest(f"no prompt has the request id {request_id!r}")
    if len(matches) > 1:
        places = "; ".join(map(str, matches))
        raise errors.AmbiguousId(f"{request_id!r} is known in several places: {places}")
    return matches[0]


async def read(store: Store, runtime: str, request_id: str) -> StoredPrompt | None:
    key = request_key(runtime, request_id)
    stored, asked, claim = await store.fields([key, asked_field(key), claim_field(key)])
    request = stored and decode_record(key, stored)
    if not isinstance(request, Request) or request.phase == RequestPhase.EARLY:
        return None
    update = LogEntry.model_validate_json(asked).status_update if asked else None
    return StoredPrompt(store, runtime, request_id, request, update, claims.decode(claim))


@dataclass(frozen=True)
class AnswerUnderWay:
    """An answer to a prompt that the worker has yet to resolve."""

    stream: str
    runtime: str
    request_id: str
    state: claims.State
    holds: bool
    """Whether it still keeps other answers out."""
    reply: Reply | None
    answered_by: str | None


async def answers_under_way(store: Store) -> list[AnswerUnderWay]:
    """For every runtime of the stream."""
    under_way, answers = [], await store.claims.under_way()
    now = await store.now() if answers else 0
    for key, claim, said in answers:
        runtime, _, request_id = key[1:].partition(SEPARATOR)
        under_way.append(
            AnswerUnderWay(
                stream=store.stream,
                runtime=runtime,
                request_id=request_id,
                state=claim.state,
                holds=claim.until > now,
                reply="once" if claim.narrowed else said.reply,
                answered_by=said.answered_by,
            )
        )
    return under_way


async def passes_messages(prompt: StoredPrompt) -> bool:
    """Whether an answer's message would reach this prompt's agent."""
    return has_room_for_message(await prompt.store.leases.of(prompt.runtime), prompt.details)


def has_room_for_message(declared: Connector | None, details: Details | None) -> bool:
    if details and is_mcp_form(details.input):
        return False
    if declared is None:
        return True
    is_question = details is not None and details.questions is not None
    return declared.passes_messages and (declared.passes_question_messages or not is_question)


def is_mcp_form(call_input: object) -> bool:
    """MCP's reply to a form has no place for a message."""
    return isinstance(call_input, dict) and "mcp_server" in call_input


def why_closed(closed: StoredPrompt) -> errors.AnswerError:
    resolution, detail = closed.request.resolution, closed.request.detail
    if resolution == Resolution.EXPIRED:
        return errors.RequestExpired(f"{closed.id!r} has expired ({detail})")
    by = f", by {name!r}" if (name := closed.request.answered_by) else ""
    return errors.AlreadyAnswered(f"{closed.id!r} has been answered: {detail or resolution}{by}")
