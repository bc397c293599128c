"""`Agent`: a program of one's own asks a person for a permission or an answer."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from interrupt_bridge import settings
from interrupt_bridge.agents.kit.held import Decision, HeldTurn
from interrupt_bridge.errors import SettingError, first_problem
from interrupt_bridge.events.builders import Ask, Permission, Questions, new_id
from interrupt_bridge.own_agent.connected import OwnAgent
from interrupt_bridge.own_agent.loop_thread import LoopThread
from interrupt_contracts.events import (
    MAX_DIRECTORY,
    MAX_ID_LENGTH,
    RUNTIME_NAME,
    Question,
    TerminalState,
)

MAX_NAME_LENGTH = MAX_ID_LENGTH - len("~99999")

Checked = TypeVar("Checked", bound=BaseModel)


class Agent:
    """Lets a program ask a person. Use it as `async with Agent("deploy-bot") as agent:`.

    What is not given comes from `BRIDGE_REDIS_URL` and `BRIDGE_STREAM`, as for the commands.
    With `server` and `token`, or their variables, it joins by a gateway instead.
    It talks to the bridge on a thread of its own, so the program may block its event loop.
    """

    def __init__(
        self,
        name: str,
        redis_url: str | None = None,
        stream: str | None = None,
        *,
        server: str | None = None,
        token: str | None = None,
    ) -> None:
        if not re.fullmatch(RUNTIME_NAME, name) or len(name) > MAX_NAME_LENGTH:
            raise SettingError(f"an agent's name is 1 to {MAX_NAME_LENGTH} printable characters")
        streams = None if stream is None else [stream]
        options = settings.load(
            settings.JoiningSettings,
            redis_url=redis_url,
            stream=streams,
            server=server,
            token=token,
        )
        if not options.gateway():
            options.only_stream("an agent")
        self._inner = OwnAgent(name, options)
        self._thread: LoopThread | None = None

    @property
    def name(self) -> str:
        """The runtime's name: the one given, or `NAME~2` and so on if that was taken."""
        return self._inner.name

    async def __aenter__(self) -> Self:
        """Raises `RedisUnavailable` rather than wait for Redis. Later outages are ridden out."""
        if self._thread:
            raise SettingError("this agent is in use already")
        thread = LoopThread("interrupt-bridge")
        try:
            await thread.run(self._inner.start())
        except BaseException:
            thread.stop()
            raise
        self._thread = thread
        return self

    async def __aexit__(self, *_: object) -> None:
        thread, self._thread = self._running(), None
        try:
            await thread.run(self._inner.stop())
        finally:
            thread.stop()

    @asynccontextmanager
    async def turn(
        self, title: str | None = None, directory: str | os.PathLike[str] | None = None
    ) -> AsyncIterator["Turn"]:
        """One task. It ends completed, or failed if the block raises, or canceled."""
        about = _checked(_About, title=title, directory=directory and os.fspath(directory))
        held = HeldTurn(new_id("ses"), new_id("task"), about.title, about.directory)
        outcome: tuple[TerminalState, str | None] = "completed", None
        try:
            await self._running().run(self._inner.open_turn(held))
            yield Turn(self, held)
        except (asyncio.CancelledError, KeyboardInterrupt):
            outcome = "canceled", None
            raise
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                outcome = "failed", f"{type(error).__name__}: {error}".removesuffix(": ")
            raise
        finally:
            if self._thread:
                await asyncio.shield(self._thread.run(self._inner.end_turn(held, *outcome)))

    async def _ask(self, turn: HeldTurn, ask: Ask, expires_in: float | None) -> Decision:
        seconds = _checked(_Deadline, expires_in=expires_in).expires_in
        return await self._running().run(self._inner.ask(turn, ask, seconds))

    def _running(self) -> LoopThread:
        if self._thread is None:
            raise SettingError("use the agent inside `async with Agent(…) as agent:`")
        return self._thread


class Turn:
    """What `Agent.turn()` gives. Cancelling one of its calls withdraws the prompt.

    A call returns by `expires_in` seconds, or else by the worker's `--interrupt-ttl`, even if
    Redis and the worker are gone. A decision that has expired is false.
    """

    def __init__(self, agent: Agent, held: HeldTurn) -> None:
        self._agent = agent
        self._held = held

    async def permission(
        self,
        name: str,
        command: str | None = None,
        input: Mapping[str, Any] | None = None,
        diff: str | None = None,
        expires_in: float | None = None,
    ) -> Decision:
        """Ask for permission. Give all that the person must see: a command, arguments or a diff."""
        texts = _checked(_Texts, name=name, command=command, diff=diff)
        try:
            # A copy: what is shown again after an outage must be what was shown first.
            arguments = (
                None if input is None else json.loads(json.dumps(dict(input), allow_nan=False))
            )
        except (TypeError, ValueError, RecursionError) as error:
            raise SettingError(f"input: it must be a JSON object ({error})") from None
        ask = Permission(texts.name, texts.command, diff=texts.diff, input=arguments)
        return await self._agent._ask(self._held, ask, expires_in)

    async def question(
        self,
        text: str,
        options: Sequence[str] = (),
        multiple: bool = False,
        expires_in: float | None = None,
    ) -> Decision:
        """Ask one question. The decision's `answers[0]` has the labels, or free text."""
        ask = _checked(Question, question=text, options=options, multiple=multiple)
        return await self._agent._ask(self._held, Questions([ask]), expires_in)


class _About(BaseModel):
    title: str | None
    directory: Annotated[str, Field(max_length=MAX_DIRECTORY)] | None


class _Texts(BaseModel):
    name: Annotated[str, Field(min_length=1)]
    command: str | None
    diff: str | None


class _Deadline(BaseModel):
    expires_in: settings.Seconds | None


def _checked(model: type[Checked], **fields: object) -> Checked:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise SettingError(first_problem(error)) from None
