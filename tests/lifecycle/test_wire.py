"""The published JSON, against the contract, the A2A SDK's types and the hub's needs."""

import pytest
from a2a.compat.v0_3.types import TaskStatusUpdateEvent
from a2a.types import StreamResponse
from google.protobuf.json_format import MessageToDict, ParseDict

from interrupt_contracts.updates import LogEntry, StatusUpdateV03
from tests.lifecycle.harness import START, Bridge, run
from tests.support import events as e
from tests.support.workload import workload


@pytest.fixture(scope="module")
def varied() -> Bridge:
    """Every kind of update, and every optional field."""
    bridge = run(workload(1, 600))
    edit = e.asked("edit", metadata={"diff": "+" * 70_000, "command": "patch"})
    reply = e.event("permission.replied", requestID="edit", reply="once", answeredBy="ada")
    tool = {"status": "completed", "input": {"command": "ls", "timeout": 5}, "output": "a.py"}
    bridge.send(e.busy(), e.error(), e.idle(), edit, reply, task_id="reused")
    bridge.send(e.part("tool", "tool", "m", tool="bash", callID="c", state=tool), e.abort())
    return bridge


def test_an_asked_update_has_exactly_the_documented_shape() -> None:
    bridge = Bridge(e.busy(), e.asked("per_1", always=["ls *"], metadata={"command": "ls -l"}))
    event_id = bridge.updates[1]["metadata"]["shared"]["stream"]["event_id"]
    interrupt = {
        "request_id": "per_1",
        "requestId": "per_1",
        "type": "permission",
        "phase": "asked",
        "expires_at": 1767312000,
        "details": {
            "permission": "bash",
            "patterns": ["ls"],
            "always": ["ls *"],
            "command": "ls -l",
            "display_message": "Allow bash: ls -l\nCommand: ls -l\nPattern: ls\n"
            "Always allows: ls *",
        },
    }
    shared = {
        "session": {"id": "ses_1", "provider": "opencode"},
        "stream": {"event_id": event_id, "sequence": 2},
        "interrupt": interrupt,
    }
    route = {"stream": "runtime-events", "runtime": "default", "offset": f"{START}-2"}
    status = {"state": "TASK_STATE_INPUT_REQUIRED", "timestamp": "2026-01-01T00:00:00.000Z"}
    assert bridge.log[1] == {
        "statusUpdate": {
            "taskId": bridge.task_ids[0],
            "contextId": "ses_1",
            "status": status,
            "metadata": {"shared": shared, "bridge": route},
        }
    }


def test_a_v2_permission_has_the_same_details() -> None:
    ask = e.event("permission.v2.asked", id="r", sessionID="s", action="bash", resources=["ls"])
    ask["properties"]["save"] = ["ls *"]
    usual = Bridge(e.asked("r", always=["ls *"]))
    assert Bridge(ask).interrupt["details"] == usual.interrupt["details"]


def test_a_question_shows_all_that_was_asked() -> None:
    options = [{"label": "Lint", "description": "Style"}]
    questions = [{"question": "Which?", "header": "Checks", "options": options, "multiple": True}]
    details = Bridge(e.question("q", questions=questions)).interrupt["details"]
    text = "Which?\n  Topic: Checks\n  1. Lint — Style\n"
    text += "  Choose one or more, or answer in your own words."
    assert details == {"questions": questions, "display_message": text}


def test_a_denial_can_be_told_from_an_approval() -> None:
    interrupt = Bridge(e.asked("r"), e.replied("r", reply="reject")).interrupt
    assert (interrupt["resolution"], interrupt["reply"]) == ("replied", "reject")


def test_answers_are_not_broadcast() -> None:
    answer = e.event("question.replied", requestID="q", answers=[["private"]])
    bridge = Bridge(e.question("q"), answer)
    assert bridge.interrupt["resolution"] == "replied"
    assert "private" not in str(bridge.log)


def test_every_update_parses_strictly_as_a2a_1_0(varied: Bridge) -> None:
    for entry in varied.log:
        ((kind, ours),) = entry.items()
        theirs = MessageToDict(ParseDict(entry, StreamResponse()))[kind]
        assert (theirs["taskId"], theirs["metadata"]) == (ours["taskId"], ours["metadata"])


def test_every_status_update_parses_strictly_as_a2a_0_3(varied: Bridge) -> None:
    for older, newer in zip(varied.older_shape, varied.updates, strict=True):
        parsed = TaskStatusUpdateEvent.model_validate(older)
        # The SDK ignores unknown fields, so only the way back shows that there are none.
        assert parsed.model_dump(mode="json", by_alias=True, exclude_none=True) == older
        assert parsed.final == (older["status"]["state"] in ("completed", "failed", "canceled"))
        assert older["metadata"] == newer["metadata"]


def test_the_contract_models_hold_every_field(varied: Bridge) -> None:
    for model, published in ((LogEntry, varied.log), (StatusUpdateV03, varied.older_shape)):
        for update in published:
            assert model.model_validate(update).to_wire() == update


def test_every_interrupt_has_what_the_hub_reads(varied: Bridge) -> None:
    blocks = [update["metadata"]["shared"] for update in varied.updates]
    interrupts = [shared["interrupt"] for shared in blocks if "interrupt" in shared]
    assert {interrupt["type"] for interrupt in interrupts} == {"permission", "question"}
    for shared in blocks:
        assert shared["session"].keys() == {"id", "provider"}
        assert type(shared["stream"]["sequence"]) is int
    for interrupt in interrupts:
        assert interrupt["requestId"] == interrupt["request_id"]
        if interrupt["phase"] == "resolved":
            assert interrupt["resolution"] in ("replied", "rejected", "expired")
        else:
            wanted = (
                {"questions"} if interrupt["type"] == "question" else {"permission", "patterns"}
            )
            assert interrupt["details"].keys() >= {"display_message", *wanted}
