"""What the page asks for and does. Each call has a client that is narrowed to its token."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Annotated, Literal

import msgspec
from pydantic import BaseModel, Field, Json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from interrupt_bridge.client import history_csv
from interrupt_bridge.client.history import Query, Resolved
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import BridgeError, UnknownRequest
from interrupt_bridge.gateway.access import client_of
from interrupt_bridge.gateway.inbox import cards
from interrupt_bridge.lifecycle import prompt_text
from interrupt_bridge.lifecycle.states import ArtifactKind
from interrupt_contracts.events import Id, Reply

RECORDS = 30
SEARCH_SECONDS = 1.0
"""A search returns what it has after this long, and the page asks it to go on."""
PIECES, PIECE_CHARACTERS = 12, 4000


class Prompt(BaseModel):
    request_id: Id
    runtime: Id
    stream: str


class Answer(Prompt):
    reply: Reply | None = None
    answers: list[list[str]] | None = None
    message: str | None = None


class Task(BaseModel):
    task_id: Id
    stream: str


class Search(BaseModel):
    text: str = ""
    runtime: str = ""
    outcome: Literal["", "allowed", "rejected", "answered", "expired"] = ""
    days: int = Field(0, ge=0, le=3650)
    before: Json[dict[str, Annotated[str, Field(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$")]]] | None = (
        None
    )

    def query(self) -> Query:
        since = datetime.now(UTC) - timedelta(days=self.days) if self.days else None
        return Query(since, runtime=self.runtime or None, newest_first=True)

    def finds(self, entry: Resolved) -> bool:
        if self.outcome not in ("", _outcome(entry)):
            return False
        if not (words := self.text.casefold().split()):
            return True
        said = entry.request_id, entry.runtime, entry.answered_by, entry.message, entry.answers
        text = " ".join(
            [prompt_text.render(msgspec.json.decode(entry.details)), *map(str, filter(None, said))]
        )
        return all(word in text.casefold() for word in words)


async def me(request: Request) -> Response:
    tokens = (client := client_of(request)).tokens
    name = next((token.name for token in tokens.values()), None)
    can = {stream: token.can for stream, token in tokens.items()}
    return JSONResponse({"name": name, "can": can, "runtimes": await client.runtimes()})


async def prompt(request: Request) -> Response:
    """For a link to a prompt that is not listed: the error says how it ended."""
    wanted = Prompt.model_validate(dict(request.query_params))
    update = await _of_stream(request, wanted.stream).interrupt(
        wanted.request_id, runtime=wanted.runtime
    )
    return JSONResponse(cards.of_update(update.to_wire()))


async def answer(request: Request) -> Response:
    said = Answer.model_validate_json(await request.body())
    await _of_stream(request, said.stream).answer(**said.model_dump(exclude={"stream"}))
    return JSONResponse({})


async def output(request: Request) -> Response:
    _, snapshot = await _task(request, Task.model_validate(dict(request.query_params)), output=True)
    pieces = []
    for piece in snapshot.output[-PIECES:]:
        text = piece.content
        if piece.kind == ArtifactKind.TOOL_CALL:
            call = msgspec.json.decode(text)
            text = f"{call.get('title') or call['tool']}: {call['status']}"
        cut = len(text) > PIECE_CHARACTERS
        pieces.append({"kind": piece.kind, "text": "…" * cut + text[-PIECE_CHARACTERS:]})
    return JSONResponse({"pieces": pieces, "earlier": max(len(snapshot.output) - PIECES, 0)})


async def cancel(request: Request) -> Response:
    client, snapshot = await _task(
        request, Task.model_validate_json(await request.body()), output=False
    )
    if not snapshot.task.ended and not (await client.cancel(snapshot)).task.ended:
        raise BridgeError("the cancel is queued, but not confirmed")
    return JSONResponse({})


async def history(request: Request) -> Response:
    client, search = client_of(request), Search.model_validate(dict(request.query_params))
    before = dict(search.before or {})
    found, more = await _search(client, search, before)
    complete = await client.history_complete_since()
    records = [
        msgspec.structs.asdict(entry)
        | {
            "details": cards.for_page(msgspec.json.decode(entry.details)),
            "outcome": _outcome(entry),
        }
        for entry in found
    ]
    since = complete and complete.isoformat()
    return JSONResponse(
        {"records": records, "before": before if more else None, "complete_since": since}
    )


async def history_as_csv(request: Request) -> Response:
    client, search = client_of(request), Search.model_validate(dict(request.query_params))

    async def lines() -> AsyncIterator[str]:
        yield "\ufeff" + history_csv.header()  # Without the mark, Excel does not read UTF-8.
        async for page in client.history_pages(search.query()):
            yield history_csv.rows(entry for _, entry in page if search.finds(entry))

    headers = {"Content-Disposition": 'attachment; filename="history.csv"'}
    return StreamingResponse(lines(), headers=headers, media_type="text/csv")


async def _search(
    client: TaskClient, search: Search, before: dict[str, str]
) -> tuple[list[Resolved], bool]:
    """Some records, and whether more may follow. `before` is moved on past what was looked at."""
    found, deadline = list[Resolved](), monotonic() + SEARCH_SECONDS
    async with aclosing(client.history_pages(search.query(), dict(before))) as pages:
        async for page in pages:
            for place, entry in page:
                if len(found) == RECORDS or monotonic() > deadline:
                    return found, True
                before[entry.stream] = place
                found += [entry] if search.finds(entry) else []
    return found, False


def _outcome(entry: Resolved) -> str:
    if entry.reply in ("once", "always"):
        return "allowed"
    if entry.reply == "reject" or entry.resolution == "rejected":
        return "rejected"
    return "expired" if entry.resolution == "expired" else "answered"


def _of_stream(request: Request, stream: str) -> TaskClient:
    if stream not in (client := client_of(request)).tokens:
        raise UnknownRequest("there is no such prompt or task")
    return client.of_stream(stream)


async def _task(request: Request, wanted: Task, *, output: bool) -> tuple[TaskClient, Snapshot]:
    client = _of_stream(request, wanted.stream)
    if (snapshot := await client.task(wanted.task_id, output=output)) is None:
        raise UnknownRequest("there is no such prompt or task")
    return client, snapshot
