"""The root agent's text, reasoning and tool calls, as artifact updates of its open task."""

from typing import Any
from zlib import crc32

import msgspec

from interrupt_bridge.display.visible_text import ending, shorten
from interrupt_bridge.lifecycle import properties, usage
from interrupt_bridge.lifecycle.details import MAX_WORDS
from interrupt_bridge.lifecycle.event import Event, Verdict
from interrupt_bridge.lifecycle.loaded_state import Output, State
from interrupt_bridge.lifecycle.records import Chunk, Part, Piece, Session, Task, chunk_key
from interrupt_bridge.lifecycle.states import ArtifactKind, Suppressed, WordsStage

KINDS = {
    "text": ArtifactKind.TEXT,
    "reasoning": ArtifactKind.REASONING,
    "tool": ArtifactKind.TOOL_CALL,
}
"""By the `type` of a message's part."""
MAX_TOOL_FIELD = 16 * 1024
# Output beyond this moves out of the task's record, which every event rewrites.
CHUNK_CHARACTERS = 512


def message_updated(state: State, event: Event, body: properties.MessageUpdated, _: object) -> None:
    session = _session(state, event)
    if body.info.role == "user" and session.user_message != body.info.id:
        session.user_message = body.info.id
        state.save_session(session, event.at)
    elif body.info.summary is True and session.summary_message != body.info.id:
        session.summary_message = body.info.id
        state.save_session(session, event.at)


def part_updated(state: State, event: Event, body: properties.PartUpdated, _: object) -> Verdict:
    part = body.part
    kind = KINDS.get(part.type)
    if kind is None:
        is_step = part.type == usage.STEP
        return usage.step_finished(state, event, part) if is_step else Suppressed.NOT_OUTPUT
    session = _session(state, event)
    hidden = part.message_id and part.message_id in (session.user_message, session.summary_message)
    if hidden or session.parent or not session.task:
        return Suppressed.NOT_OUTPUT
    task = state.tasks[session.task]
    key = event.part_key
    known: Part = state.records[key] or Part(event.at, task.id, kind)
    if known.task != task.id or known.kind != kind:
        return Suppressed.NOT_OUTPUT

    if kind == ArtifactKind.TOOL_CALL:
        if part.state is None:
            return Suppressed.NOT_OUTPUT
        # A running tool reports again for each line that it prints. Only a new status counts.
        content, done = _tool_call(part, part.state), part.state.status in ("completed", "error")
        length, checksum = 0, crc32(part.state.status.encode())
        news = Piece(part.id, kind, content, False) if checksum != known.checksum else None
        if news:
            _age_words(task, part, is_new=not known.checksum, done=done)
    else:
        text, done = part.text or "", "end" in (part.time or ())
        length, checksum = len(text), crc32(text.encode())
        news = _unsent(part.id, known, text, done)
        if kind == ArtifactKind.TEXT and not known.length:
            task.words_message = part.message_id
            state.save_task(task, event.at)
    state.put(key, Part(event.at, task.id, kind, length, checksum, done))
    if news:
        _publish(state, task, event.at, news, last=done)
    return None


def part_delta(state: State, event: Event, body: properties.PartDelta, _: object) -> Verdict:
    key = event.part_key
    known: Part | None = state.records[key]
    if not known or known.task != _session(state, event).task or known.done:
        return Suppressed.NOT_OUTPUT
    if body.field != "text" or known.kind == ArtifactKind.TOOL_CALL or not body.delta:
        return Suppressed.NOT_OUTPUT
    piece = Piece(body.part_id, known.kind, body.delta, append=known.length > 0)
    known.at = event.at
    known.length += len(body.delta)
    known.checksum = crc32(body.delta.encode(), known.checksum)
    state.put(key, known)
    _publish(state, state.tasks[known.task], event.at, piece, last=False)
    return None


def _session(state: State, event: Event) -> Session:
    return state.lineage(event.origin.runtime, event.session_id)[0]


def _age_words(task: Task, call: properties.Part, *, is_new: bool, done: bool) -> None:
    same_message = call.message_id and call.message_id == task.words_message
    if is_new and task.words_stage == WordsStage.ACTED_ON and not same_message:
        task.words_stage = WordsStage.STALE
    elif done and task.words_stage == WordsStage.FRESH:
        task.words_stage = WordsStage.ACTED_ON


def _add_words(task: Task, piece: Piece) -> None:
    goes_on = piece.append and piece.artifact_id == task.words_part
    if goes_on or piece.content.strip():
        words = task.words + piece.content if goes_on else piece.content
        task.words = ending(words, MAX_WORDS)
        task.words_part, task.words_stage = piece.artifact_id, WordsStage.FRESH


def _unsent(part_id: str, known: Part, text: str, done: bool) -> Piece | None:
    """What must be published so that consumers hold `text`."""
    if crc32(text[: known.length].encode()) != known.checksum:
        return Piece(part_id, known.kind, text, append=False)
    rest = text[known.length :]
    if rest or (text and done and not known.done):
        return Piece(part_id, known.kind, rest, append=known.length > 0)
    return None


def cut_tool_field(value: Any) -> Any:
    """A tool's field, as far as it is published."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return value if len(text) <= MAX_TOOL_FIELD else shorten(text, MAX_TOOL_FIELD)


def _tool_call(part: properties.Part, tool: properties.ToolState) -> str:
    call: dict[str, Any] = {"callId": part.call_id, "tool": part.tool, "status": tool.status}
    for name in ("title", "input", "output", "error"):
        if value := getattr(tool, name):
            call[name] = cut_tool_field(value)
    return msgspec.json.encode(call).decode()


def _publish(state: State, task: Task, at: int, piece: Piece, *, last: bool) -> None:
    task.artifact_updates += 1
    task.note = None  # Output shows that a retry is over.
    if piece.kind == ArtifactKind.TEXT and piece.content:
        _add_words(task, piece)
    state.updates.append(Output(task, task.artifact_updates, piece, last))
    if task.output and task.output[-1].artifact_id == piece.artifact_id:
        *earlier, previous = task.output
        task.output = (*earlier, merge(previous, piece))
    else:
        task.output += (piece,)
    if sum(len(kept.content) for kept in task.output) > CHUNK_CHARACTERS:
        state.put(chunk_key(task.id, task.chunks), Chunk(at, list(task.output)))
        task.chunks += 1
        task.output = ()
    state.save_task(task, at)


def merge(earlier: Piece, later: Piece) -> Piece:
    """One piece with the effect of two consecutive pieces of an artifact."""
    if not later.append:
        return later
    return Piece(later.artifact_id, later.kind, earlier.content + later.content, earlier.append)
