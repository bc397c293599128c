"""A session's latest turns: the person's messages, the agent's output and its prompts, in order."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

import msgspec

from interrupt_bridge.client import snapshots
from interrupt_bridge.client.sessions import SessionView, is_turn_of
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.display.visible_text import ending, shorten
from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.artifacts import merge
from interrupt_bridge.lifecycle.records import Chunk, Mark, Piece, Task, decode_record
from interrupt_bridge.lifecycle.sessions import MAX_MESSAGE
from interrupt_bridge.lifecycle.states import ArtifactKind, Resolution, TaskState
from interrupt_bridge.store import bounded
from interrupt_bridge.store.stream import Store
from interrupt_bridge.store.submissions import SentMessage
from interrupt_contracts import sessions as shown
from interrupt_contracts.events import InterruptType

CHUNKS, MARKS = 100, 100
"""How many of a turn's latest chunks of output, and of its latest marks, are read."""
MOST_CARDS = 20
MAX_TEXT = 16_384

Json = dict[str, Any]
AsCard = Callable[[Json], Awaitable[Json]]
"""Makes what a screen needs of an asked update."""
Placed = tuple[tuple[int, int], shown.Item]
STATES: dict[str, shown.TurnState] = {
    TaskState.COMPLETED: "completed",
    TaskState.FAILED: "failed",
    TaskState.CANCELED: "canceled",
}


async def latest(
    view: SessionView, count: int, as_card: AsCard | None = None
) -> tuple[list[shown.Turn], bool]:
    """The turns, oldest first, and whether there were any before them."""
    turns: dict[str, shown.Turn] = {}
    task_id = view.session.last_task
    while task_id and task_id not in turns and len(turns) < count:
        snapshot = await snapshots.read(view.store, task_id, output=False)
        if not (snapshot and is_turn_of(snapshot.task, view.session)):
            break
        turns[task_id] = await _turn(view.store, snapshot, as_card)
        task_id = snapshot.task.previous
    return list(reversed(turns.values())), task_id is not None


async def messages_of(store: Store, task: Task) -> list[shown.PersonMessage]:
    placed = await _messages(store, task, await _marks(store, task))
    return [message for _, message in placed]


def as_line(piece: Piece) -> str:
    if piece.kind != ArtifactKind.TOOL_CALL:
        return piece.content
    call = msgspec.json.decode(piece.content)
    return f"{call.get('title') or call['tool']}: {call['status']}"


async def _turn(store: Store, snapshot: Snapshot, as_card: AsCard | None) -> shown.Turn:
    task = snapshot.task
    marks = await _marks(store, task)
    messages, prompts = (
        await _messages(store, task, marks),
        await _prompts(store, snapshot, marks, as_card),
    )
    # Marks with one place keep their own order, and come before the piece that took that place.
    rank = {mark.id: number for number, mark in reversed(list(enumerate(marks)))}
    marked = sorted([*messages, *prompts], key=lambda each: rank.get(each[1].id, -1))
    items = sorted([*marked, *await _output(store, task)], key=lambda each: each[0])
    return shown.Turn(
        task_id=task.id,
        state=STATES.get(task.state) or ("waiting" if task.pending else "working"),
        updated_at=from_milliseconds(task.state_at),
        note=task.message,
        items=[item for _, item in items],
        cut=task.chunks > CHUNKS or task.marks > MARKS or task.pending > MOST_CARDS,
    )


async def _marks(store: Store, task: Task) -> list[Mark]:
    return await store.submissions.marks(task.id, range(max(task.marks - MARKS, 0), task.marks))


async def _output(store: Store, task: Task) -> list[Placed]:
    numbers = range(max(task.chunks - CHUNKS, 0), task.chunks)
    keys = [records.chunk_key(task.id, number) for number in numbers]
    chunks = [
        cast(Chunk, decode_record(key, stored)).pieces if stored else [snapshots.DROPPED]
        for key, stored in zip(keys, await bounded.fields(store, keys), strict=True)
    ]
    whole: dict[str, tuple[tuple[int, int], Piece]] = {}
    for number, pieces in enumerate([*chunks, list(task.output)], numbers.start):
        for index, piece in enumerate(pieces):
            place, before = whole.get(piece.artifact_id, ((number, index), None))
            whole[piece.artifact_id] = place, merge(before, piece) if before else piece
    return [
        (place, shown.AgentOutput(kind=cast(Any, piece.kind), id=name, text=ending(text, MAX_TEXT)))
        for name, (place, piece) in whole.items()
        if (text := as_line(piece)).strip()
    ]


async def _messages(
    store: Store, task: Task, marks: list[Mark]
) -> list[tuple[tuple[int, int], shown.PersonMessage]]:
    reports: dict[str, Mark] = {}
    for mark in marks:
        known = reports.get(mark.id)
        if mark.kind == "message" and not (known and known.delivery == "delivered"):
            reports[mark.id] = mark
    keys = [records.opening_key(task.id), *(records.steering_key(task.id, i) for i in reports)]
    opening, *steering = await store.submissions.sent(keys)
    placed = []
    if opening:
        parts = msgspec.json.decode(opening.content).get("parts", [])
        text = "\n".join(part.get("text", "[a file or data]") for part in parts)
        delivery = _delivery_of_opening(task, reports.get(opening.id))
        placed.append(((-1, 0), _sent(opening._replace(content=text), delivery, None)))
    for mark, sent in zip(reports.values(), steering, strict=True):
        if sent:
            delivery = cast(shown.Delivery, mark.delivery)
            delivery = "unconfirmed" if delivery == "sent" and task.ended else delivery
            placed.append((mark.place, _sent(sent, delivery, mark.problem)))
        elif mark.text and not (opening and opening.id == mark.id):
            typed = shown.PersonMessage(
                id=mark.id,
                text=mark.text,
                via="terminal",
                delivery="delivered",
                at=from_milliseconds(mark.at),
            )
            placed.append((mark.place, typed))
    return placed


def _delivery_of_opening(task: Task, report: Mark | None) -> shown.Delivery:
    """Only the agent's receipt, or its response, shows that it has the message."""
    if report and report.delivery != "sent":
        return cast(shown.Delivery, report.delivery)
    # Any status update between its first and its last is a prompt or a retry.
    if not report and (task.artifact_updates or task.sequence > 1 + task.ended):
        return "delivered"
    return "unconfirmed" if task.ended else "sent"


def _sent(sent: SentMessage, delivery: shown.Delivery, problem: str | None) -> shown.PersonMessage:
    return shown.PersonMessage(
        id=sent.id,
        text=shorten(sent.content, MAX_MESSAGE),
        via="bridge",
        sent_by=sent.sent_by,
        delivery=delivery,
        problem=problem,
        at=from_milliseconds(sent.at),
    )


async def _prompts(
    store: Store, snapshot: Snapshot, marks: list[Mark], as_card: AsCard | None
) -> list[Placed]:
    asks = {mark.id: mark for mark in marks if mark.kind != "message"}
    placed: list[Placed] = []
    for update in snapshot.asked[:MOST_CARDS]:
        interrupt = update["metadata"]["shared"]["interrupt"]
        mark = asks.pop(interrupt["request_id"], None)
        waiting = shown.PromptInTurn(
            id=interrupt["request_id"],
            type=interrupt["type"],
            text=interrupt["details"].get("display_message", "").partition("\n")[0],
            card=await as_card(update) if as_card else None,
        )
        placed.append((mark.place if mark else (0, 0), waiting))
    requests = await store.requests(snapshot.task.runtime, asks)
    for name, mark in asks.items():
        prompt = shown.PromptInTurn(
            id=name, type=cast(InterruptType, mark.kind), text=mark.text or ""
        )
        if request := requests[name]:
            is_reply = request.resolution == Resolution.REPLIED
            prompt.outcome = (request.detail if is_reply else None) or request.resolution
            prompt.answered_by = request.answered_by
            placed.append((mark.place, prompt))
    return placed
