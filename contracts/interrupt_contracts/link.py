"""The link: one WebSocket from a machine to a gateway, at `PATH`, with a bearer token.

Each message is one frame, as JSON. A link carries a channel for each of the machine's runtimes. The
gateway calls the methods that link-methods.json lists, and the machine sends the runtime's events.
A side that gets a frame which it cannot read closes the link.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, RootModel

from interrupt_contracts.events import RUNTIME_NAME, Id

PATH = "/api/v1/link"
PROTOCOL = "interrupt-bridge.link.v1"
"""The WebSocket subprotocol. It changes with any change that the other side could misread."""
MAX_FRAME_BYTES = 20 * 1024 * 1024
MAX_CHANNELS = 32

Name = Annotated[Id, Field(pattern=RUNTIME_NAME)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Ability = Literal[
    "holds_prompts", "takes_messages", "steers", "knows_away", "cancels", "recalls", "rereadable"
]
WhenTaken = Literal["stand by", "exit", "next name"]


class OnChannel(BaseModel):
    channel: int = Field(ge=0, lt=MAX_CHANNELS)


class Failure(BaseModel):
    kind: Literal["failed", "rejected", "not sent", "closed"] = Field(
        description="`not sent` and `closed` mean that the call certainly had no effect."
    )
    message: str
    status: int | None = None


class Open(OnChannel):
    """The first frame of a channel."""

    frame: Literal["open"] = "open"
    name: Name
    last_name: Name = Field(description="The name that it had last, such as `NAME~2`.")
    when_taken: WhenTaken
    abilities: list[Ability] = Field(max_length=8)
    process: str = Field(pattern=r"^[\w.-]{1,100}$", description="The same for all of its links.")
    number: Count = Field(description="Counts its links. A later one takes over from an earlier.")


class Event(BaseModel):
    """An event, and the entry's fields that a machine may set."""

    text: str = Field(description="The event's JSON.")
    directory: str | None = None
    task_id: str | None = None
    traceparent: str | None = Field(None, max_length=55)
    resolves: bool = Field(False, description="It says that a request was answered.")
    closes: bool = Field(False, description="It may end a turn or expire a prompt.")
    recheck: bool = Field(False, description="The runtime's state may have changed unseen.")


class Events(OnChannel):
    """The machine keeps them until they are `stored`, and sends them again after a new `listen`."""

    frame: Literal["events"] = "events"
    listen: Count = Field(description="The id of the call `listen` that they answer.")
    events: list[Event] = Field(max_length=100)
    end: Failure | None = Field(None, description="Why no more will follow.")


class State(OnChannel):
    """Sent when it changes, and only after the events that led to it."""

    frame: Literal["state"] = "state"
    problems: list[str] = []
    declarations: Count = Field(0, description="It rises when `declare` has news.")
    tasks: list[tuple[str, str]] = Field([], description="Each held task's session and id.")
    prompts: list[str] = []
    not_shown: Count = 0


class Reply(OnChannel):
    frame: Literal["reply"] = "reply"
    id: Count
    value: Any = None
    failure: Failure | None = None


class Bye(OnChannel):
    """The machine's process is stopping. The gateway answers with the status `stopped`."""

    frame: Literal["bye"] = "bye"


class Call(OnChannel):
    frame: Literal["call"] = "call"
    id: Count
    method: str
    params: dict[str, Any] = {}
    stamp: tuple[float, float] | None = Field(
        None,
        description="What the method `stamp` has just returned. The machine refuses an `answer`,"
        " `send` or `cancel` whose stamp is over 5 s old, as after a sleep.",
    )


class Stored(OnChannel):
    frame: Literal["stored"] = "stored"
    listen: Count
    count: Count = Field(description="So many events since that `listen` have been dealt with.")


class Status(OnChannel):
    frame: Literal["status"] = "status"
    name: str
    state: Literal["starting", "connected", "standing by", "disconnected", "stopped", "refused"]
    problem: str | None = None


class FromMachine(RootModel[Open | Events | State | Reply | Bye]):
    root: Annotated[Open | Events | State | Reply | Bye, Field(discriminator="frame")]


class FromGateway(RootModel[Call | Stored | Status]):
    root: Annotated[Call | Stored | Status, Field(discriminator="frame")]
