"""The agent's output, as artifact updates."""

from collections.abc import Iterable
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interrupt_bridge.lifecycle import artifacts, records, wire
from tests.lifecycle.harness import Bridge, Json
from tests.support import events as e
from tests.support.tiers import examples


def text(content: str, kind: str = "text", done: bool = False, part: str = "p") -> e.Event:
    return e.part(part, kind, "m", text=content, time={"start": 1} | ({"end": 2} if done else {}))


def tool(status: str, **state: Any) -> e.Event:
    return e.part("p", "tool", "m", tool="bash", callID="c", state={"status": status, **state})


def assemble(updates: Iterable[Json]) -> dict[str, str]:
    """What a consumer holds after applying the updates."""
    held: dict[str, str] = {}
    for update in updates:
        name, piece = update["artifact"]["artifactId"], update["artifact"]["parts"][0]["text"]
        held[name] = held[name] + piece if update["append"] else piece
    return held


@pytest.mark.parametrize("kind", ["text", "reasoning"])
def test_text_is_streamed_once_and_then_finalized(kind: str) -> None:
    whole = text("Hello", kind, done=True)
    bridge = Bridge(e.busy(), text("", kind), e.delta("p", "Hel"), e.delta("p", "lo"), whole, whole)
    hints = [update["metadata"]["shared"]["stream"] for update in bridge.artifacts]
    assert assemble(bridge.artifacts) == {"p": "Hello"}
    assert [hint["op"] for hint in hints] == ["replace", "append", "finalize"]
    assert [update["lastChunk"] for update in bridge.artifacts] == [False, False, True]
    assert {hint["block_type"] for hint in hints} == {kind}


def test_output_is_outside_the_sequence() -> None:
    bridge = Bridge(e.busy(), text("Hello"), e.idle())
    sequences = [next(iter(u.values()))["metadata"]["shared"]["stream"] for u in bridge.log]
    assert [hints.get("sequence") for hints in sequences] == [1, None, 2]


def test_the_whole_part_repairs_a_lost_delta() -> None:
    bridge = Bridge(e.busy(), text(""), e.delta("p", "lo"), text("Hello", done=True))
    assert assemble(bridge.artifacts) == {"p": "Hello"}


def test_a_tool_call_is_published_once_for_each_status() -> None:
    running = [tool("running", input={"command": "ls"}, output=lines) for lines in ("", "a")]
    bridge = Bridge(e.busy(), *running, tool("completed", output="a b"))
    call = {"callId": "c", "tool": "bash"}
    assert [(u["artifact"]["parts"], u["append"], u["lastChunk"]) for u in bridge.artifacts] == [
        ([{"data": call | {"status": "running", "input": {"command": "ls"}}}], False, False),
        ([{"data": call | {"status": "completed", "output": "a b"}}], False, True),
    ]


def test_a_tools_long_output_is_shortened() -> None:
    (update,) = Bridge(e.busy(), tool("completed", output="x" * 100_000)).artifacts
    assert len(update["artifact"]["parts"][0]["data"]["output"]) == artifacts.MAX_TOOL_FIELD


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param([e.message("m", "user"), text("Hi"), e.delta("p", "!")], id="user's prompt"),
        pytest.param([e.idle(), text("Hi")], id="no open task"),
        pytest.param([e.delta("p", "Hi")], id="unannounced part"),
        pytest.param([text(""), e.idle(), e.busy(), e.delta("p", "a"), text("a")], id="old turn"),
        pytest.param([text("Hi", "step-start")], id="other kind"),
        pytest.param([text("Hi", "tool")], id="tool without a state"),
        pytest.param([text(""), tool("running")], id="part that changes its kind"),
        pytest.param(
            [e.created("child", e.ROOT), e.part("p", "text", "m", "child", text="Hi")],
            id="subagent",
        ),
    ],
)
def test_what_is_not_the_agents_output_is_not_published(sent: list[e.Event]) -> None:
    bridge = Bridge(e.busy(), *sent)
    assert (bridge.artifacts, bridge.dead) == ([], [])


words = st.sampled_from(["", "a", "ab", "é😀", "x" * 300])
names = st.sampled_from(["p", "q"])
steps = st.builds(e.delta, names, words) | st.builds(text, words, done=st.booleans(), part=names)


@settings(derandomize=True, max_examples=examples(100), deadline=None)
@given(st.lists(steps, max_size=20), words)
def test_the_pieces_and_the_stored_output_both_give_the_final_text(
    sent: list[e.Event], final: str
) -> None:
    bridge = Bridge(e.busy(), *sent, text(final, done=True))
    held = assemble(bridge.artifacts)
    assert held.get("p", "") == final

    task = bridge.record(records.task_key(bridge.task_ids[0]))
    chunks = [bridge.record(records.chunk_key(task.id, n)) for n in range(task.chunks)]
    pieces = [*(piece for chunk in chunks for piece in chunk.pieces), *task.output]
    assert assemble({"artifact": wire.artifact(p), "append": p.append} for p in pieces) == held
