"""What must hold of any update log, and the normal form in which logs are compared.

Like the reference model, this imports nothing from the code under test.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

Update = dict[str, Any]

TERMINAL = ("completed", "failed", "canceled")
_INTERRUPT_FIELDS = ("phase", "request_id", "type", "resolution", "reply", "reason")


def normalize(log: Iterable[dict[str, Any]]) -> list[Update]:
    """The status updates of a log of parsed A2A 1.0 entries, without clocks or opaque ids."""
    updates = []
    for entry in log:
        if (body := entry.get("statusUpdate")) is None:
            continue
        shared, bridge = body["metadata"]["shared"], body["metadata"]["bridge"]
        interrupt, message = shared.get("interrupt", {}), body["status"].get("message")
        updates.append(
            {
                "task": body["taskId"],
                "context": body["contextId"],
                "runtime": bridge["runtime"],
                "session": shared["session"]["id"],
                "sequence": shared["stream"]["sequence"],
                "state": _state(body),
                "message": message and message["parts"][0]["text"],
                "usage": shared.get("usage"),
                "producer_task_id": bridge.get("producer_task_id"),
                "subagent": interrupt.get("subagent", {}).get("session_id"),
                **{name: interrupt.get(name) for name in _INTERRUPT_FIELDS},
            }
        )
    return normal_form(updates)


def normal_form(updates: Iterable[Update]) -> list[Update]:
    """Number the tasks by first appearance, and drop what is None.

    A log does not say which task ids were generated, so a producer's are numbered too.
    """
    numbers: dict[object, int] = {}
    return [
        {name: value for name, value in update.items() if value is not None}
        | {"task": numbers.setdefault(update["task"], len(numbers) + 1)}
        for update in updates
    ]


def check_promise(log: Iterable[dict[str, Any]], *, whole: bool = True) -> None:
    """Assert the promise on a whole log, or on all of some tasks. Open tasks may still wait."""
    log = list(log)
    _check_ids(log, whole)
    tasks: dict[str, list[dict[str, Any]]] = defaultdict(list)
    ended: set[str] = set()
    for entry in log:
        (body,) = entry.values()
        assert body["taskId"] not in ended, f"an update follows the end of its task: {body}"
        if "statusUpdate" in entry:
            tasks[body["taskId"]].append(body)
            if _state(body) in TERMINAL:
                ended.add(body["taskId"])
        else:
            assert body["taskId"] in tasks, f"an artifact precedes its task: {body}"
    asked: set[tuple[str, str]] = set()
    for updates in tasks.values():
        _check_task(updates, asked)


def _check_ids(log: list[dict[str, Any]], whole: bool) -> None:
    event_ids: set[str] = set()
    last_ms = 0
    for expected_n, entry in enumerate(log, 1):
        (body,) = entry.values()
        offset = body["metadata"]["bridge"]["offset"]
        ms, n = map(int, offset.split("-"))
        assert n == expected_n or not whole, f"entry {expected_n} of the log has offset {offset}"
        assert ms >= last_ms, f"offset {offset} goes back in time"
        last_ms = ms
        event_id = body["metadata"]["shared"]["stream"]["event_id"]
        assert event_id not in event_ids, f"event_id {event_id} is used twice"
        event_ids.add(event_id)


def _check_task(updates: list[dict[str, Any]], asked: set[tuple[str, str]]) -> None:
    pending: dict[str, str] = {}
    for sequence, body in enumerate(updates, 1):
        shared, state = body["metadata"]["shared"], _state(body)
        assert shared["stream"]["sequence"] == sequence, f"expected sequence {sequence}: {body}"
        assert body["contextId"] == updates[0]["contextId"], f"the context changed: {body}"
        interrupt = shared.get("interrupt")
        if interrupt is None:
            assert bool(pending) == (state == "input-required"), f"{list(pending)} wait: {body}"
            continue
        request = interrupt["request_id"]
        assert interrupt["requestId"] == request, f"the spellings of the id differ: {body}"
        if interrupt["phase"] == "asked":
            assert state == "input-required", f"asked, but not input-required: {body}"
            key = (body["metadata"]["bridge"]["runtime"], request)
            assert key not in asked, f"asked twice: {body}"
            asked.add(key)
            pending[request] = interrupt["type"]
        else:
            assert (interrupt["phase"], state) == ("resolved", "working"), f"not working: {body}"
            assert interrupt["resolution"] in ("replied", "rejected", "expired"), body
            assert pending.pop(request, None) == interrupt["type"], f"was not pending: {body}"
    last = updates[-1]
    assert bool(pending) == (_state(last) == "input-required"), f"not the true state: {last}"


def _state(body: dict[str, Any]) -> str:
    state: str = body["status"]["state"]
    return state.removeprefix("TASK_STATE_").lower().replace("_", "-")
