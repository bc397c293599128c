"""A task's stream in the form that a2a-client-hub shows rightly."""

from collections.abc import Iterator
from uuid import uuid4

from a2a import types
from google.protobuf.json_format import ParseDict

from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.gateway.a2a import convert
from interrupt_bridge.gateway.a2a.convert import WAITING, Json, Update
from interrupt_bridge.lifecycle import usage, wire
from interrupt_bridge.lifecycle.records import Piece
from interrupt_bridge.lifecycle.states import ArtifactKind, TaskState

WORKING, FAILED = wire.STATES[TaskState.WORKING], wire.STATES[TaskState.FAILED]


class HubStream:
    """The hub marks a running tool call completed once anything is shown below it, or the page is
    reloaded. So while a prompt waits, the calls that have not ended are given as `interrupted`.
    """

    def __init__(self) -> None:
        self._waiting: set[str] = set()
        self._running: dict[str, Json] = {}
        """By artifact, the last update of each call that the hub shows as running."""
        self._held: dict[str, Json] = {}
        """The same, of those that it shows as interrupted."""

    def from_snapshot(self, snapshot: Snapshot) -> Iterator[Update]:
        """The hub takes neither output nor prompts from a Task, so they follow it as updates."""
        record = snapshot.task
        ids = {"taskId": record.id, "contextId": record.context}
        for number, piece in enumerate(snapshot.output):
            whole = Piece(piece.artifact_id, piece.kind, piece.content, append=False)
            hints = wire.hints(record, whole, f"a{record.artifact_updates}.{number}", last=False)
            body = {"artifact": wire.artifact(whole), "metadata": {"shared": {"stream": hints}}}
            yield from self.updates({"artifactUpdate": ids | body})
        for asked in snapshot.asked:
            yield from self.updates({"statusUpdate": asked})
        if record.ended:
            shared = {"usage": usage.published(record.usage)} if record.usage else {}
            last = {"status": wire.current_status(record), "metadata": {"shared": shared}}
            yield from self.updates({"statusUpdate": ids | last})

    def updates(self, entry: Json) -> Iterator[Update]:
        if output := entry.get("artifactUpdate"):
            yield self._output(output)
            return
        status = entry["statusUpdate"]["status"]
        shared = entry["statusUpdate"]["metadata"]["shared"]
        if "message" in status:
            # The hub shows no failed state, and appends this to the agent's text. Set it apart.
            part, failed = status["message"]["parts"][0], status["state"] == FAILED
            part["text"] = f"\n\nError: {part['text']}" if failed else f"\n\n({part['text']})\n\n"
        if status["state"] == WAITING:
            status["state"] = WORKING  # Or the hub would hang up.
        interrupt = shared.get("interrupt", {})
        if interrupt.get("phase") == "asked":
            self._waiting.add(interrupt["request_id"])
            # Before the prompt, at which the hub stores what it has.
            yield from self._again(self._running, shared["stream"]["event_id"])
        yield convert.update(entry)
        if interrupt.get("phase") == "resolved":
            self._waiting.discard(interrupt["request_id"])
            goes_on = interrupt["resolution"] == "replied" and interrupt.get("reply") != "reject"
            if goes_on and not self._waiting:
                yield from self._again(self._held, shared["stream"]["event_id"])

    def _again(self, calls: dict[str, Json], event_id: str) -> Iterator[Update]:
        for name, call in list(calls.items()):
            # The hub drops an update whose id it has seen.
            call["metadata"]["shared"]["stream"]["event_id"] = f"{event_id}:{name}"
            yield self._output(call)

    def _output(self, output: Json) -> Update:
        artifact = output["artifact"]
        if artifact["name"] == ArtifactKind.TOOL_CALL:
            name, call = artifact["artifactId"], artifact["parts"][0]["data"]
            self._running.pop(name, None)
            self._held.pop(name, None)
            if call["status"] in ("pending", "running"):
                (self._held if self._waiting else self._running)[name] = output
            if name in self._held:
                parts = [{"data": call | {"status": "interrupted"}}]
                output = output | {"artifact": artifact | {"parts": parts}}
        return convert.update({"artifactUpdate": output})


def as_opening(task: types.Task) -> types.Task:
    """Changes a task into the first event of the hub's stream, which must not end it."""
    task.status.ClearField("message")
    if task.status.state != types.TaskState.TASK_STATE_SUBMITTED:
        task.status.state = types.TaskState.TASK_STATE_WORKING
    return task


def explanation(snapshot: Snapshot) -> types.Message:
    """The reply to a message that answered none of the prompts that wait."""
    text, task = convert.how_to(list(map(convert.interrupt_of, snapshot.asked))), snapshot.task
    return ParseDict(wire.agent_message(uuid4().hex, task.id, task.context, text), types.Message())
