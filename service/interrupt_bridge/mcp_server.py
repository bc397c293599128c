"""The MCP tools. Each call makes a durable ask, or goes on waiting for one."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field, ValidationError

from interrupt_bridge.client.asking import AUTO_ID, Asker, Asking, new_ask_id
from interrupt_bridge.errors import BridgeError, first_problem
from interrupt_bridge.gateway import json_limits
from interrupt_contracts.asks import Ask, AskDecision, State

log = logging.getLogger(__name__)

Connect = Callable[[], AbstractAsyncContextManager[Asker]]

RESUMING = (
    " If `state` is `waiting`, or the call times out, nobody has decided yet: call again with the"
    " same arguments to go on waiting. The person is not asked twice."
)
NEXT_STEPS = {
    "waiting": "Nobody has decided yet. Do not go ahead. Call again with the same arguments and"
    " this id.",
    "approved": "Go ahead, once, with exactly what was asked or answered.",
    "rejected": "The person refused. Do not go ahead, or seek the same effect in another way.",
    "expired": "Nobody answered. Do not go ahead.",
}
UNSEEN = " The bridge has not shown the prompt yet. If that stays so, its worker is down."
# A model that made up an id such as `deploy` could be handed an earlier session's approval.
Id = Annotated[
    str | None,
    Field(pattern=AUTO_ID, description="Only to go on waiting: the id of a `waiting` result."),
]
ExpiresIn = Annotated[float | None, Field(description="Seconds until it counts as unanswered.")]


class Result(BaseModel):
    id: str
    state: State
    next_step: str
    answer: str | None = Field(None, description="For a question.")
    message: str | None = Field(None, description="What the person added.")
    answered_by: str | None = None
    verified: bool = Field(False, description="A gateway authenticated `answered_by`.")


@dataclass
class _Unfinished:
    """An ask whose decision no call has returned yet."""

    id: str
    calls: int = 0


class Tools:
    def __init__(self, connect: Connect, runtime: str | None, wait_seconds: float) -> None:
        self._connect, self._runtime, self._wait_seconds = connect, runtime, wait_seconds
        self._unfinished: dict[bytes, _Unfinished] = {}
        """By content, since a client that has timed out has not been told the id."""

    async def ask_permission(
        self,
        text: Annotated[str, Field(description="What you want to do, and why.")],
        command: Annotated[str | None, Field(description="The exact command, if any.")] = None,
        input: Annotated[dict[str, Any] | None, Field(description="Other facts to show.")] = None,
        expires_in: ExpiresIn = None,
        id: Id = None,
    ) -> Result:
        return await self._ask(id, text=text, command=command, input=input, expires_in=expires_in)

    async def ask_question(
        self,
        text: Annotated[str, Field(description="The question.")],
        options: Annotated[
            list[str] | None,
            Field(description="The person picks one. Without any, they answer in their own words."),
        ] = None,
        expires_in: ExpiresIn = None,
        id: Id = None,
    ) -> Result:
        about = {"options": options, "free_text": not options, "expires_in": expires_in}
        return await self._ask(id, text=text, **about)

    async def _ask(self, given_id: str | None, **fields: Any) -> Result:
        if problem := json_limits.problem(fields):
            raise ToolError(problem)
        try:
            ask = Ask(id=given_id or new_ask_id(), runtime=self._runtime, **fields)
        except ValidationError as error:
            raise ToolError(first_problem(error)) from None
        content = ask.content()
        unfinished = self._unfinished.get(content)
        if unfinished is None or given_id not in (None, unfinished.id):
            unfinished = _Unfinished(ask.id)
        if given_id is None:
            self._unfinished[content] = unfinished
        ask.id = unfinished.id
        unfinished.calls = this_call = unfinished.calls + 1
        try:
            # Each call connects anew, since a client may start this server before the bridge.
            async with self._connect() as asker:
                decision = await Asking(asker, ask, log.info).wait(self._wait_seconds)
        except BridgeError as error:
            raise ToolError(f"There is no decision, so do not go ahead: {error}") from None
        if unfinished.calls != this_call:
            # One approval must not let two calls go ahead, and this one's client may have left.
            raise ToolError("A later call with the same arguments has taken over. Do not go ahead.")
        if decision.state != "waiting" and self._unfinished.get(content) is unfinished:
            del self._unfinished[content]
        return _result(decision)


def _result(decision: AskDecision) -> Result:
    is_unseen = decision.state == "waiting" and not decision.shown
    return Result(
        **decision.model_dump(include={"id", "state", "message", "answered_by", "verified"}),
        next_step=NEXT_STEPS[decision.state] + UNSEEN * is_unseen,
        answer="\n".join(decision.answers[0]) if decision.answers else None,
    )


class _Server(MCPServer):
    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK drops an unknown argument, and a person would approve without seeing it."""
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known.keys())):
                raise ToolError(f"Unknown argument {unknown[0]!r:.100}: use {', '.join(known)}")
        return await super().call_tool(name, arguments, context)


def server(connect: Connect, runtime: str | None, wait_seconds: float) -> MCPServer:
    tools = Tools(connect, runtime, wait_seconds)
    made = _Server("interrupt-bridge", version=version("a2a-interrupt-bridge"), log_level="WARNING")
    made.add_tool(
        tools.ask_permission,
        description="Ask a person to approve an action, and wait for the decision. Go ahead only"
        " if `state` is `approved`. This tool runs nothing itself." + RESUMING,
    )
    made.add_tool(
        tools.ask_question,
        description="Ask a person a question, and wait. If `state` is `approved`, `answer` has"
        " their answer." + RESUMING,
    )
    return made
