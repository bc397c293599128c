"""Adds up the tokens and the cost of a task's steps, for its last update."""

from typing import Any

from interrupt_bridge.lifecycle import properties
from interrupt_bridge.lifecycle.event import Event, Verdict
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import Part
from interrupt_bridge.lifecycle.states import Suppressed

STEP = "step-finish"
"""The type of the part in which an agent reports one request to its model."""
MAX_AMOUNT = 10**12
"""More is no true report, and could make a sum that JSON cannot carry."""


def step_finished(state: State, event: Event, part: properties.Part) -> Verdict:
    lineage = state.lineage(event.origin.runtime, event.session_id)
    task_id = lineage[0].task or lineage[-1].task
    # A connector that makes up for a gap sends a turn's parts again.
    if not task_id or state.records[event.part_key] or not (amounts := _amounts(part)):
        return Suppressed.NOT_OUTPUT
    task = state.tasks[task_id]
    sums = task.usage or {}
    task.usage = sums | {name: sums.get(name, 0) + amount for name, amount in amounts.items()}
    state.put(event.part_key, Part(event.at, task_id, STEP, done=True))
    state.save_task(task, event.at)
    return None


def published(sums: dict[str, int | float]) -> dict[str, Any]:
    def counts(*names: str) -> dict[str, Any]:
        return {f"{name}_tokens": sums[name] for name in names if name in sums}

    usage = counts("input", "output", "reasoning", "total")
    if cache := counts("read", "write"):
        usage["cache_tokens"] = cache
    if "cost" in sums:
        usage["cost"] = round(sums["cost"], 10)
    return usage


def _amounts(part: properties.Part) -> dict[str, int | float]:
    tokens = part.tokens if isinstance(part.tokens, dict) else {}
    cache = tokens["cache"] if isinstance(tokens.get("cache"), dict) else {}
    reported: dict[str, Any] = {
        name: tokens.get(name) for name in ("input", "output", "reasoning", "total")
    }
    reported |= {name: cache.get(name) for name in ("read", "write")}
    amounts: dict[str, int | float] = {
        name: int(n) for name, n in reported.items() if _is_amount(n)
    }
    if amounts and "total" not in amounts:
        amounts["total"] = sum(amounts.values())
    return amounts | ({"cost": part.cost} if _is_amount(part.cost) else {})


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < MAX_AMOUNT
