"""What people are told of, read from Redis at the moment of telling."""

from collections.abc import Sequence
from dataclasses import dataclass

from interrupt_bridge.client import snapshots
from interrupt_bridge.client.policies import Policy
from interrupt_bridge.lifecycle.records import Session, session_key, submission_key
from interrupt_bridge.lifecycle.states import ArtifactKind
from interrupt_bridge.notify.follower import Logged
from interrupt_bridge.store.away import Away
from interrupt_bridge.store.reader import Reader

LISTED = 5
READ_AT_ONCE = 50


@dataclass(frozen=True)
class Waiting:
    asked: Logged
    project: str | None
    """The session's directory. The prompt's own may be an argument of the call."""


@dataclass
class Ending:
    """A task that has finished or failed."""

    runtime: str
    task_id: str
    submitted_as: str
    """The id under which its submission is stored, if it was begun through the bridge."""
    stream: str
    session_id: str
    at: float
    failed: bool
    words: str
    """Why it failed, or the agent's last message."""
    project: str | None = None

    @property
    def session_key(self) -> str:
        return session_key(self.runtime, self.session_id)

    @classmethod
    def of(cls, logged: Logged) -> "Ending":
        update, status = logged.update, logged.update["status"]
        return cls(
            runtime=logged.runtime,
            task_id=update["taskId"],
            submitted_as=update["metadata"]["bridge"].get("producer_task_id") or update["taskId"],
            stream=update["metadata"]["bridge"]["stream"],
            session_id=update["metadata"]["shared"]["session"]["id"],
            at=logged.at,
            failed=status["state"] == "TASK_STATE_FAILED",
            words=status["message"]["parts"][0]["text"] if "message" in status else "",
        )


async def still_waiting(store: Reader, fields: Sequence[str]) -> tuple[list[Waiting], int]:
    """The first few of these prompts that wait for a person, and how many do."""
    first, count, policy = list[Logged](), 0, await Policy.for_showing(store)
    for start in range(0, len(fields), READ_AT_ONCE):
        stored = list(filter(None, await store.fields(fields[start : start + READ_AT_ONCE])))
        if not policy.is_empty:
            stored = [raw for raw in stored if not await policy.settles(Logged.parse(raw).update)]
        first += map(Logged.parse, stored[: LISTED - len(first)])
        count += len(stored)
    sessions: list[Session | None] = await store.records(list(map(_session_key, first)))
    pairs = zip(first, sessions, strict=True)
    return [
        Waiting(asked, session.directory if session else None) for asked, session in pairs
    ], count


async def worth_telling(store: Reader, endings: list[Ending], *, every_task: bool) -> list[Ending]:
    """Failures come first. Unless `every_task`, a success counts only if the bridge began it, or
    if Away was on when it ended and still is.
    """
    kept = []
    for start in range(0, len(endings), READ_AT_ONCE):
        some = endings[start : start + READ_AT_ONCE]
        sessions: list[Session | None] = await store.records([each.session_key for each in some])
        submissions = await store.fields([submission_key(each.submitted_as) for each in some])
        away = await Away(store.connection, store.stream).since([each.runtime for each in some])
        for ending, session, submitted in zip(some, sessions, submissions, strict=True):
            # A subagent has a task of its own if it worked before its parent was known.
            if session and session.parent:
                continue
            was_away = 0 < away.get(ending.runtime, 0) <= ending.at * 1000
            if ending.failed or submitted or was_away or every_task:
                ending.project = session.directory if session else None
                kept.append(ending)
    return sorted(kept, key=lambda ending: not ending.failed)


async def add_last_words(store: Reader, endings: Sequence[Ending]) -> None:
    for ending in endings:
        if not ending.failed and (snapshot := await snapshots.read(store, ending.task_id)):
            texts = (each.content for each in snapshot.output if each.kind == ArtifactKind.TEXT)
            ending.words = [ending.words, *filter(str.strip, texts)][-1]


def _session_key(logged: Logged) -> str:
    return session_key(logged.runtime, logged.update["metadata"]["shared"]["session"]["id"])
