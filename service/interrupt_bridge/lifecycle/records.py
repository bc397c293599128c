"""What the bridge remembers, and under which key.

Records are stored as JSON arrays in field order. To stay readable by later releases, add
fields only at the end and with a default. `at` is the time of a record's last change.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any

from msgspec import Struct, json

from interrupt_bridge.lifecycle.states import (
    Reason,
    RequestPhase,
    Resolution,
    SessionPhase,
    TaskStage,
    TaskState,
)
from interrupt_contracts.events import MAX_ID_LENGTH, InterruptType

# A key is one letter for the kind, then its ids. Runtime names cannot hold the separator.
SEPARATOR = "\x1f"


def seen_key(runtime: str, event_id: str) -> str:
    return f"e{runtime}\x1f{event_id}"


def session_key(runtime: str, session_id: str) -> str:
    return f"s{runtime}\x1f{session_id}"


def request_key(runtime: str, request_id: str) -> str:
    return f"r{runtime}\x1f{request_id}"


def part_key(runtime: str, part_id: str) -> str:
    return f"a{runtime}\x1f{part_id}"


def task_key(task_id: str) -> str:
    return f"t{task_id}"


def page_key(task_id: str, number: int) -> str:
    return f"p{number}\x1f{task_id}"


def chunk_key(task_id: str, number: int) -> str:
    return f"x{number}\x1f{task_id}"


def opening_key(task_id: str) -> str:
    """Of the message that began a task. As a chunk, it is kept as long as the task.

    It is stored in the hash `messages` and not in `state`, which subscribers can read.
    """
    return f"xopening\x1f{task_id}"


def steering_key(task_id: str, message_id: str) -> str:
    """Of a message that a client sent into a running task. It is stored as an opening is."""
    return f"xsteer{sha256(message_id.encode()).hexdigest()[:24]}\x1f{task_id}"


def mark_key(task_id: str, number: int) -> str:
    """Of a `Mark`. It is stored as an opening is."""
    return f"xmark{number}\x1f{task_id}"


ASK_TASK = "ask_"
"""The id of a durable ask's task begins with this."""


def ask_key(task_id: str) -> str:
    """Of a durable ask's record. It is stored as an opening is, and goes with its task."""
    return f"xask\x1f{task_id}"


def owner_key(chunk_key: str) -> str:
    """The key of the task that a chunk belongs to."""
    return task_key(chunk_key.partition(SEPARATOR)[2])


def submission_key(task_id: str) -> str:
    return f"u{task_id}"


def message_key(digest: str) -> str:
    return f"m{digest}"


def context_key(context_id: str) -> str:
    return f"k{context_id}"


def digest_of_answers(answers: Sequence[Sequence[str]]) -> str:
    """Tells one answer to a question from another, without storing what may be a secret."""
    return sha256(json.encode(answers)).hexdigest()


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    at: int

    def references(self) -> Iterable[str]:
        """Keys of the records that the rules may reach from this one."""
        return ()


class Seen(Record):
    """An event id that has been applied. Its `at` is 0: the journal says when to forget it."""


SEEN = Seen(0)


def linked_context(runtime: str, session_id: str) -> str:
    mark = "@" + sha256(runtime.encode(errors="replace")).hexdigest()[:16]
    return session_id[: MAX_ID_LENGTH - len(mark)] + mark


NEVER_LISTED = -1


def listing(runtime: str, at: int, session_id: str) -> str:
    return f"{runtime}\x1f{at:015}{session_id}"


class Session(Record):
    runtime: str
    id: str
    task: str | None = None
    """The open task of which this session is the root."""
    phase: str = SessionPhase.UNKNOWN
    parent: str | None = None
    title: str | None = None
    directory: str | None = None
    context: str | None = None
    canceled: bool = False
    """On a root: it was aborted or deleted, so until its next turn any ask expires at once."""
    busy: set[str] = set()
    """On a root: its busy subagents."""
    adopted: tuple[str, ...] = ()
    """On a root: open tasks that its subagents began before their parent was known."""
    user_message: str | None = None
    """The id of the person's last message, whose parts must not be published as output."""
    summary_message: str | None = None
    """The id of its last compaction's summary, which is no output either."""
    linked: bool = False
    """It is a linked machine's, whose ids must not pass for another runtime's contexts."""
    last_task: str | None = None
    """Its latest task, open or ended."""
    listed_at: int = 0
    """The time in its `listing`: 0 before its first update, and `NEVER_LISTED` once it is gone."""

    @property
    def listing(self) -> str | None:
        """Its member of the index `sessions`, which sorts by runtime and then by time."""
        return listing(self.runtime, self.listed_at, self.id) if self.listed_at > 0 else None

    @property
    def own_context(self) -> str:
        """Its context, unless a client or a producer has given it another."""
        return linked_context(self.runtime, self.id) if self.linked else self.id

    def references(self) -> Iterable[str]:
        if self.task:
            yield task_key(self.task)
        if self.parent:
            yield session_key(self.runtime, self.parent)
        for subagent in self.busy:
            yield session_key(self.runtime, subagent)
        for task_id in self.adopted:
            yield task_key(task_id)


class Request(Record):
    """A request id: pending, closed, or known only by a resolution that came first."""

    phase: str
    """A `RequestPhase`."""
    type: InterruptType | None
    session: str | None
    task: str | None = None
    resolution: str | None = None
    """A `Resolution`, unless it is pending."""
    detail: str | None = None
    """A permission's reply, or the reason for expiry."""
    answered_by: str | None = None
    answers_digest: str | None = None
    """`digest_of_answers` of what the agent got, if a question's reply told."""

    @property
    def expired(self) -> bool:
        return self.phase == RequestPhase.CLOSED and self.resolution == Resolution.EXPIRED

    @property
    def passed_deadline(self) -> bool:
        return self.expired and self.detail == Reason.DEADLINE

    def references(self) -> Iterable[str]:
        return (task_key(self.task),) if self.task and self.phase == RequestPhase.PENDING else ()


Waiting = dict[str, tuple[Any, ...]]
"""Request id to type and session, oldest first. If traced, its `traceparent` and time follow."""


class Page(Record):
    """Older pending interrupts of a task, so that thousands are not rewritten for each event."""

    waiting: Waiting


class Piece(Struct, array_like=True, gc=False):
    """Text to add to an artifact, or its new content. A tool call's content is JSON."""

    artifact_id: str
    kind: str
    content: str
    append: bool


class Chunk(Record):
    """Older output of a task. It never changes."""

    pieces: list[Piece]


class Mark(Record):
    """A person's message or a prompt, and its place in a task's output. It never changes."""

    place: tuple[int, int]
    """How many chunks came before it, and how many pieces of the next."""
    kind: str
    """An `InterruptType`, or `message`."""
    id: str
    text: str | None
    delivery: str | None = None
    problem: str | None = None


class Part(Record):
    """How much of one part of the agent's message has been published."""

    task: str
    kind: str
    """An `ArtifactKind`, or `usage.STEP`."""
    length: int = 0
    checksum: int = 0
    """Of the text published so far, or of a tool call's last status."""
    done: bool = False


class Task(Record):
    id: str
    token: str
    """The start of its updates' event ids. `id` would not do, as a producer may reuse one."""
    runtime: str
    provider: str
    root: str
    context: str
    waiting: Waiting
    """Its newest pending requests. Older ones are in `pages`."""
    state: str = TaskState.UNPUBLISHED
    """The last state published."""
    state_at: int = 0
    sequence: int = 0
    """How many status updates it has published."""
    pending: int = 0
    """How many requests are pending, including those in `pages`."""
    # These three flags are the stored form of `stage`.
    saw_busy: bool = False
    ended: bool = False
    starting: bool = False
    error: str | None = None
    """Why it will fail if its root goes idle now, or why it has failed."""
    producer_id: str | None = None
    """The task id that the producer asked for, if another task already had it."""
    pages: tuple[int, ...] = ()
    askers: set[str] = set()
    """Subagents that may have a pending request. It is emptied when nothing is pending."""
    output: tuple[Piece, ...] = ()
    """Its newest output. What came before is in `chunks` records of their own."""
    chunks: int = 0
    artifact_updates: int = 0
    note: str | None = None
    """The message of its last status update, while that holds."""
    retry_reasons: tuple[int, ...] = ()
    """Checksums of the latest reasons for a retry that it has published."""
    unanswered: int = 0
    """How many of its requests passed their deadline."""
    usage: dict[str, int | float] | None = None
    """The sums of what its steps have reported, under the names that `usage.py` gives them."""
    previous: str | None = None
    """The task before it in its session."""
    marks: int = 0
    """How many `Mark`s it has."""
    words: str = ""
    """The end of the agent's latest text."""
    words_part: str | None = None
    words_message: str | None = None
    words_stage: int = 0
    """A `WordsStage`."""
    continues: bool = False
    """`producer_id` is an earlier task of this runtime, whose work this one takes up."""

    @property
    def stage(self) -> str:
        """A `TaskStage`."""
        if self.ended:
            return TaskStage.ENDED
        if self.starting:
            return TaskStage.STARTING
        return TaskStage.RUNNING if self.saw_busy else TaskStage.UNCONFIRMED

    @property
    def message(self) -> str | None:
        """What its status says. An earlier release stored only the error."""
        return self.note or (self.error if self.state == TaskState.FAILED else None)

    def mark_starting(self) -> None:
        """For a task that has just been opened: to STARTING."""
        self.starting = True

    def mark_heard_from(self) -> None:
        """The agent has asked or failed: from STARTING to UNCONFIRMED. Other stages stay."""
        self.starting = False

    def mark_running(self) -> None:
        self.saw_busy, self.starting = True, False

    def mark_ended(self) -> None:
        self.ended = True

    def references(self) -> Iterable[str]:
        if self.ended:
            return
        yield session_key(self.runtime, self.root)
        for session_id in self.askers:
            yield session_key(self.runtime, session_id)
        for number in self.pages:
            yield page_key(self.id, number)


class Submission(Record):
    """A task that a client has asked for. The rules never read this or `Latest`."""

    id: str
    runtime: str
    context: str
    digest: str = ""
    """Of the text of the message that the client sent."""
    model: tuple[str, str] | None = None
    """The provider and the model that it chose."""


class Latest(Record):
    """The last task submitted for a message, or for a context."""

    task: str


KINDS: dict[str, type[Record]] = {
    "e": Seen,
    "s": Session,
    "r": Request,
    "t": Task,
    "p": Page,
    "a": Part,
    "x": Chunk,
    "u": Submission,
    "m": Latest,
    "k": Latest,
}
_DECODERS = {letter: json.Decoder(kind).decode for letter, kind in KINDS.items()}

encode_record = json.Encoder().encode


def keys_of(keys: Iterable[str], *kinds: type[Record]) -> list[str]:
    """Those of the keys that name a record of one of these kinds."""
    letters = {letter for letter, kind in KINDS.items() if kind in kinds}
    return [key for key in keys if key[0] in letters]


def ids_in(key: str) -> str:
    """A key without the letter for its kind."""
    return key[1:]


def decode_record(key: str, stored: bytes) -> Record:
    return _DECODERS[key[0]](stored)
