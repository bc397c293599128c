"""The routes that are more than one call of `Operations`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from interrupt_bridge.client import runtimes, turns
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.gateway.api import lines, live
from interrupt_bridge.gateway.api.call import Call
from interrupt_contracts import api
from interrupt_contracts.updates import StatusUpdate

PIECES, PIECE_CHARACTERS = 12, 4000


class Piece(api.Model):
    kind: str = Field(description="`text`, `reasoning` or `tool_call`.")
    text: str = Field(description=f"Its last {PIECE_CHARACTERS:,} characters.")


class Output(api.Model):
    pieces: list[Piece] = Field(description=f"The last {PIECES}.")
    earlier: int = Field(description="How many came before these.")


async def me(call: Call, where: api.Where) -> api.Me:
    scope = call.bridge.within(where).scope
    tokens = {stream: scope.tokens[stream] for stream in scope.stores}
    readable = scope.within(lambda stream, _: tokens[stream].allows("read"))
    expiry = min((token.expires for token in tokens.values() if token.expires), default=None)
    return api.Me(
        name=next(iter(tokens.values())).name,
        can={stream: token.can for stream, token in tokens.items()},
        covers={stream: list(token.runtimes) for stream, token in tokens.items()},
        expires_at=from_milliseconds(expiry) if expiry else None,
        runtimes=[each.to_api() for each in await runtimes.listed(readable)],
        directories=call.directories if any(t.allows("send") for t in tokens.values()) else [],
        private_alerts=call.private_alerts,
    )


async def events(call: Call, where: api.Where) -> Response:
    stream = live.events(call.fanout, call.health_checks, call.bridge.within(where))
    return StreamingResponse(stream, 200, {"X-Accel-Buffering": "no"}, "text/event-stream")


async def pending(call: Call, where: api.Where) -> Response:
    return await lines.response(call.bridge.pending(where))


async def records(call: Call, which: api.WhichRecords) -> Response:
    return await lines.response(call.bridge.records(which))


async def updates(call: Call, task: api.TaskAfter) -> Response:
    async def entries() -> AsyncGenerator[dict[str, Any], None]:
        async with aclosing(call.bridge.updates(task)) as updates:
            async for update in updates:
                kind = "statusUpdate" if isinstance(update, StatusUpdate) else "artifactUpdate"
                yield {kind: update.to_wire()}

    return await lines.response(entries())


async def output(call: Call, task: api.WhichTask) -> Output:
    snapshot, pieces = await call.bridge.task(task, output=True), []
    for piece in snapshot.output[-PIECES:]:
        text = turns.as_line(piece)
        cut = len(text) > PIECE_CHARACTERS
        pieces.append(Piece(kind=piece.kind, text="…" * cut + text[-PIECE_CHARACTERS:]))
    return Output(pieces=pieces, earlier=max(len(snapshot.output) - PIECES, 0))
