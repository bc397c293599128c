"""The states of sessions, tasks and requests, and how the three work together.

Start here. `rules.py` says which rule takes which event, and docs/reference/contract.md lists
every case.

A *session* is a conversation in an agent. One that has a parent is a subagent's; one that has
none is a *root*. A root and all the sessions below it are a *tree*.
A *task* is one turn of a root: it is what an A2A client sees, and it covers the whole tree.
A *request* is one prompt. Any session may ask it, and it belongs to the tree's open task.

Events move sessions and requests. Tasks follow from those two, and only tasks publish.

Request (`RequestPhase`)

    (unknown) --ask--> PENDING --reply, rejection or expiry--> CLOSED
    (unknown) --reply, rejection or expiry--> EARLY --ask--> PENDING

Entering PENDING publishes the asked update, and leaving it publishes the resolved one. Nothing
leaves CLOSED, which is why a repeated ask or a second answer publishes nothing. EARLY keeps a
resolution that overtook its ask: when the ask arrives, it is published and closed at once.

Session (`SessionPhase`)

    any --busy or retry--> BUSY
    any --idle--> IDLE
    IDLE --ask--> UNKNOWN
    BUSY --abort, deletion, or `task.ended` for a root--> UNKNOWN
    any --`task.started` that opens a task--> UNKNOWN

Only IDLE lets a task complete. So an agent that sends asks and replies alone keeps one task open.
A durable ask's session is IDLE from the start, so its task completes with its prompt.

Task, as the rules track it (`TaskStage`)

    (none) --`task.started`--> STARTING --ask or error--> UNCONFIRMED
    (none) --ask--> UNCONFIRMED
    (none), STARTING or UNCONFIRMED --busy or retry--> RUNNING
    any --see 3 to 5 below--> ENDED

Task, as clients see it (`TaskState`)

    WORKING <--> INPUT_REQUIRED, and at last COMPLETED, FAILED or CANCELED

How they work together

1. An ask makes its task INPUT_REQUIRED, and a resolution makes it WORKING. If other requests are
   still PENDING, one more INPUT_REQUIRED follows, so the last state published is the true one.
2. A session that goes IDLE or is aborted expires its PENDING requests: nothing waits for them.
3. A task ends when its root is IDLE, no subagent is BUSY and no request is PENDING. It is FAILED
   if an error came after the root's last busy, and otherwise COMPLETED.
4. Aborting or deleting a root ends its task as CANCELED. The agent may still send an ask that it
   had begun, so a root that was deleted, or whose task was RUNNING, is marked `canceled` until its
   next turn. An ask under such a root is published and expired at once.
5. `task.ended` ends the task that it names, and an event with a new `task_id` the one before.
6. However a task ends, its PENDING requests expire first. So each asked update is followed by
   exactly one resolved update, in the same task and before the task's last update.

The values below are stored, published or used as metric labels, so they cannot change. They are
plain strings because an enum's members take several times as long to look up and to encode.
"""

from typing import Final


class RequestPhase:
    EARLY: Final = "early"
    """Its resolution has arrived, and its ask has not."""
    PENDING: Final = "pending"
    CLOSED: Final = "closed"


class SessionPhase:
    UNKNOWN: Final = ""
    """It has reported neither busy nor idle, or a later event has outdated its report."""
    BUSY: Final = "busy"
    IDLE: Final = "idle"


class TaskStage:
    STARTING: Final = "starting"
    """A message is on its way to the agent. An idle is ignored, as it ends the turn before."""
    UNCONFIRMED: Final = "unconfirmed"
    """The agent has asked or failed, but has not reported busy. Some agents never do."""
    RUNNING: Final = "running"
    """The agent has reported busy, so it is expected to report the end of the turn too."""
    ENDED: Final = "ended"


class TaskState:
    """A2A's states, as version 0.3 spells them."""

    UNPUBLISHED: Final = ""
    """Just opened. The event that opens a task also publishes its first state."""
    SUBMITTED: Final = "submitted"
    """A client has asked for it, and no event has opened it. The rules never set this."""
    WORKING: Final = "working"
    INPUT_REQUIRED: Final = "input-required"
    COMPLETED: Final = "completed"
    FAILED: Final = "failed"
    CANCELED: Final = "canceled"


class WordsStage:
    """Whether the agent's latest text introduces the call that it may ask about next."""

    FRESH: Final = 0
    ACTED_ON: Final = 1
    """A call has ended since. Those that began beside it are still introduced by the text."""
    STALE: Final = 2
    """Another call has begun after that, with no text of its own."""


class InterruptPhase:
    """Which of a request's two updates this is."""

    ASKED: Final = "asked"
    RESOLVED: Final = "resolved"


class Resolution:
    """How a request was closed."""

    REPLIED: Final = "replied"
    """A person answered. That includes denying a permission."""
    REJECTED: Final = "rejected"
    """A person dismissed a question."""
    EXPIRED: Final = "expired"
    """Nobody answered. It comes with a `Reason`."""


class Reason:
    """Why a request expired, or a task was ended. A producer may also give a reason of its own."""

    DEADLINE: Final = "deadline"
    TURN_ENDED: Final = "turn_ended"
    CANCELED: Final = "canceled"
    RUNTIME_LOST: Final = "runtime_lost"
    UNCONFIRMED: Final = "unconfirmed"
    """An answer was sent, and for a minute nothing showed whether the agent got it."""
    CHANGED: Final = "changed"
    """An approval came, and would have done other things to the files than the prompt showed."""
    ABANDONED: Final = "abandoned"
    """The task had no event and no pending request for a whole `--dedup-window`."""
    UNSPECIFIED: Final = "unspecified"


class Suppressed:
    """Why an event had no effect: the `reason` label of `bridge_suppressed_total`."""

    DUPLICATE_EVENT: Final = "duplicate_event"
    ALREADY_PENDING: Final = "already_pending"
    ALREADY_CLOSED: Final = "already_closed"
    NOT_YET_ASKED: Final = "not_yet_asked"
    UNKNOWN_STATUS: Final = "unknown_status"
    NOT_A_ROOT: Final = "not_a_root"
    """`task.started` named a subagent."""
    EARLIER_TURN: Final = "earlier_turn"
    """An idle came while the task was STARTING."""
    NO_OPEN_TASK: Final = "no_open_task"
    TASK_ACTIVE: Final = "task_active"
    """A task that the sweep took for abandoned has had an event since."""
    CONFLICT: Final = "conflict"
    """A linked machine's event contradicts an earlier one. A dead letter would warn everyone."""
    NOT_OUTPUT: Final = "not_output"
    """The part is not the root agent's text, reasoning or tool call in the open task."""


class ArtifactKind:
    TEXT: Final = "text"
    REASONING: Final = "reasoning"
    TOOL_CALL: Final = "tool_call"
