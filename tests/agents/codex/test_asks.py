"""Requests that no recording holds, shaped by the app server's schema."""

import pytest

from interrupt_bridge.agents.codex import asks
from interrupt_bridge.agents.kit.held import Decision

COMMAND = "item/commandExecution/requestApproval"
RULE = {"acceptWithExecpolicyAmendment": {"execpolicy_amendment": ["git"]}}
PUSH = {"itemId": "call", "command": "git push", "availableDecisions": ["accept", RULE, "cancel"]}
HOST = {"networkApprovalContext": {"host": "example.com", "protocol": "https"}}


@pytest.mark.parametrize(
    ("more", "always", "judged_by_item"),
    [
        ({}, "exactly this command", True),
        ({"availableDecisions": ["accept", "cancel"]}, None, True),
        ({"availableDecisions": None}, None, True),
        ({"approvalId": "one of several"}, None, False),
        ({"kind": "writeStdin"}, None, False),
        (HOST | {"availableDecisions": ["accept", "acceptForSession"]}, "this host", False),
    ],
)
async def test_always_is_offered_only_where_codex_remembers(more, always, judged_by_item):
    asking = await asks.of(COMMAND, PUSH | more, {})
    if always:
        assert always in asking.ask.always_means
        assert asking.result(Decision("always")) == {"decision": "acceptForSession"}
    else:
        assert asking.ask.replies == ["once", "reject"]
    assert (asks.deciding_item(COMMAND, PUSH | more, {}) == "call") == judged_by_item


async def test_whatever_else_a_command_asks_for_is_shown():
    more = {"additionalPermissions": {"network": {"enabled": True}}, "environmentId": "prod"}
    asking = await asks.of(COMMAND, PUSH | more | {"new": 1}, {})
    assert asking.ask.input == more | {"new": 1}


async def test_a_grant_for_the_session_does_not_pass_for_our_once():
    wanted = {"permissions": {"network": {"enabled": True}}}
    asking = await asks.of("item/permissions/requestApproval", wanted, {})
    assert asking.decision(wanted | {"scope": "session"}, Decision("once")) == Decision()
    assert asking.decision(wanted | {"scope": "session"}, None) == Decision("always")


def test_an_mcp_approval_is_not_judged_by_a_call_that_may_be_another():
    about = {"codex_approval_kind": "mcp_tool_call", "tool_name": "drop", "tool_params": {"n": 1}}
    params = {"serverName": "shop", "mode": "form", "_meta": about}
    call = {"server": "shop", "tool": "drop", "arguments": {"n": 1}}

    def item_among(**items):
        return asks.deciding_item("mcpServer/elicitation/request", params, items)

    assert item_among(a=call | {"arguments": {"n": 2}}, b=call) == "b"
    assert item_among(a=call, b=call) is None
