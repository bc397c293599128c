"""Tokens and cost, on a task's last update."""

import pytest

from tests.lifecycle.harness import Bridge
from tests.support import events as e


def usages(bridge):
    return [update["metadata"]["shared"].get("usage") for update in bridge.updates]


@pytest.mark.parametrize("ending", [[e.idle()], [e.error(), e.idle()], [e.abort()]])
def test_the_last_update_has_the_sum_of_the_tasks_steps_and_its_subagents(ending):
    first = e.step("a", cost=0.1, input=100, output=10, reasoning=0, cache={"read": 7, "write": 1})
    bridge = Bridge(e.busy(), first, e.created("child", e.ROOT), first, e.asked("p"))
    bridge.send(e.replied("p"), e.step("b", "child", 0.2, input=5, output=2, total=9), *ending)
    *earlier, last = usages(bridge)
    assert not any(earlier)
    assert last == {
        "input_tokens": 105,
        "output_tokens": 12,
        "reasoning_tokens": 0,
        "total_tokens": 127,
        "cache_tokens": {"read_tokens": 7, "write_tokens": 1},
        "cost": 0.3,
    }


def test_a_step_counts_only_for_the_task_in_which_it_first_came():
    bridge = Bridge(e.step("early", input=1), e.busy(), e.step("a", input=2), e.idle())
    bridge.send(e.busy(), e.step("a", input=2), e.idle())
    assert usages(bridge) == [None, {"input_tokens": 2, "total_tokens": 2}, None, None]


@pytest.mark.parametrize("odd", [-1, True, "7", 1e300, [1], {"read": "x"}, None])
def test_what_is_no_amount_is_left_out(odd):
    bridge = Bridge(e.busy(), e.step("a", cost=odd, input=odd, output=3, cache=odd))
    bridge.send(e.part("b", "step-finish", "m", tokens=odd), e.idle())
    assert usages(bridge)[-1] == {"output_tokens": 3, "total_tokens": 3}
    assert bridge.dead == []
