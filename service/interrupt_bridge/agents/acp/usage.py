"""What a turn has used, from an agent's reply to `session/prompt` and its `usage_update`s."""

from dataclasses import dataclass

from interrupt_bridge.agents.kit.json_fields import Json, member
from interrupt_bridge.lifecycle.usage import MAX_AMOUNT


def tokens(result: Json) -> Json:
    """Under the names of the contract's `step-finish`. The rules skip what is no number."""
    if usage := member(result, "usage"):
        names = {"input": "input", "output": "output", "reasoning": "thought", "total": "total"}
        cache = {"read": usage.get("cachedReadTokens"), "write": usage.get("cachedWriteTokens")}
        return {ours: usage.get(f"{its}Tokens") for ours, its in names.items()} | {"cache": cache}
    gemini = member(result, "_meta", "quota", "token_count")
    return {
        name: gemini[key] for name in ("input", "output") if (key := f"{name}_tokens") in gemini
    }


@dataclass
class SessionCost:
    """An agent reports its session's cost so far, and a task has the difference."""

    total: float | None = None
    """Unknown for a session that began elsewhere, until its first report."""

    def increase(self, update: Json) -> float | None:
        cost = member(update, "cost")
        amount = cost.get("amount")
        if cost.get("currency") != "USD" or not isinstance(amount, int | float):
            return None
        if not 0 <= amount < MAX_AMOUNT:
            return None
        before, self.total = self.total, amount
        return None if before is None else amount - before
