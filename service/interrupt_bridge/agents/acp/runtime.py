"""An ACP agent as a runtime: it runs the agent, and is its client."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from time import monotonic

from interrupt_bridge.jobs import Backoff, polls, run_together
from interrupt_bridge.lifecycle.properties import MAX_DIRECTORY
from interrupt_bridge.runtimes.acp import content, messages, options
from interrupt_bridge.runtimes.acp.messages import FORM, PERMISSION
from interrupt_bridge.runtimes.acp.permissions import CANCELLED
from interrupt_bridge.runtimes.acp.process import AgentProcess
from interrupt_bridge.runtimes.acp.sessions import Session, Sessions, Waiting
from interrupt_bridge.runtimes.acp.usage import Bill
from interrupt_bridge.runtimes.base import (
    Cancels,
    Declaration,
    Rejected,
    RuntimeFailure,
    TakesMessages,
)
from interrupt_bridge.runtimes.children import program_name
from interrupt_bridge.runtimes.forms import DECLINED
from interrupt_bridge.runtimes.held import Decision, HeldPrompts
from interrupt_bridge.runtimes.json_fields import Json, member, text
from interrupt_bridge.runtimes.json_rpc import Message, id_key
from interrupt_bridge.runtimes.offer import Unfit
from interrupt_contracts.commands import Prompt

log = logging.getLogger(__name__)

WITHDRAWN: dict[str, Json] = {PERMISSION: CANCELLED, FORM: {"action": "cancel"}}
STABLE_SECONDS = 30
"""An agent that has run for this long is restarted at once."""
WAIT_SECONDS = 10
"""How long a message waits for an agent that restarts, or for a canceled turn to end."""


class AcpAgent(HeldPrompts, TakesMessages, Cancels):
    def __init__(self, command: Sequence[str], given_options: dict[str, str]) -> None:
        super().__init__(program_name(command))
        self._command = command
        self._given = self._options = given_options
        self._directory = str(Path.cwd())
        self._sessions = Sessions(self, self._tell)
        self._methods: dict[str, str] = {}
        """Of each request that waits."""
        self._agent: AgentProcess | None = None
        self._capabilities: Json | None = None
        self._offers_models = True
        """Only a session shows it, so it is assumed until one has been opened."""
        self._problem: str | None = "the agent is starting"
        self._tried = asyncio.Event()

    # As a component of the process. The agent outlives a lost lease, so it is not run by `events`.

    async def run(self) -> None:
        backoff = Backoff(longest=30)
        while True:
            began = monotonic()
            async with AgentProcess.running(self._command) as agent:
                try:
                    await run_together(agent.read(self._handle), self._serve(agent))
                except RuntimeFailure as error:
                    self._lost(agent, str(error))
            if monotonic() - began > STABLE_SECONDS:
                backoff.reset()
            await backoff.wait()

    def problems(self) -> list[str]:
        return [self._problem] if self._problem else []

    async def observe(self) -> None:
        """It has no gauge of its own."""

    # As a runtime.

    async def declare(self) -> Declaration:
        await self._tried.wait()
        if self._capabilities is None:
            raise RuntimeFailure(self._problem)
        chooses = self._offers_models and "model" not in self._given
        return Declaration(
            self.provider,
            self._directory,
            options=self._options,
            passes_messages=False,
            prompt_fields=["model", "same_session"] if chooses else ["same_session"],
            media_types=content.media_types(self._capabilities),
        )

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        session = None
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                async for _ in polls():
                    session = self._sessions.known.get(session_id or "")
                    if self._agent and not (session and session.prompted and session.canceled):
                        break
        agent = self._running()
        if session and (session.prompted or session.turn):
            raise RuntimeFailure("The session is still in its last turn")
        session = session or await self._open(agent, message, session_id)
        if message.model:
            session.configured = False
            await options.choose_model(agent, session.id, session.opened, message.model)
        # Reasonix forgets its options when it resumes, and another model may bring another mode.
        if not session.configured:
            await options.apply(agent, session.id, session.opened, self._options)
            session.configured = True
        if agent is not self._agent:
            raise RuntimeFailure("The agent exited as the session was opened")
        return self._sessions.known.setdefault(session.id, session).id

    async def send(self, session_id: str, message: Prompt) -> None:
        agent, session = self._running(), self._sessions.known.get(session_id)
        if session is None:
            raise RuntimeFailure("The agent restarted before it got the message")
        self._sessions.begin(session, message.text, message.task_id)
        params = {"sessionId": session_id, "prompt": content.blocks(message)}
        agent.request("session/prompt", params, lambda reply: self._replied(session, reply))

    async def cancel(self, session_id: str) -> bool:
        if not self._agent or not (session := self._sessions.known.get(session_id)):
            return False
        self._agent.write(messages.line(method="session/cancel", params={"sessionId": session_id}))
        self._sessions.cancel(session)
        return True

    async def tidy(self, session_id: str, task_id: str) -> None:
        session = self._sessions.known.get(session_id)
        if session and session.turn and session.turn.task_id == task_id:
            self._sessions.end(session, "canceled")

    async def _serve(self, agent: AgentProcess) -> None:
        hello = await agent.call(
            "initialize",
            protocolVersion=messages.VERSION,
            clientCapabilities={"elicitation": {"form": {}}},
            clientInfo={"name": "interrupt-bridge", "version": version("a2a-interrupt-bridge")},
        )
        if (spoken := hello.get("protocolVersion")) != messages.VERSION:
            raise RuntimeFailure(
                f"The agent speaks version {spoken!r:.20} of ACP, and not version 1"
            )
        name = text(member(hello, "agentInfo"), "name") or self.provider
        self.provider = messages.provider_of(name) or self.provider
        self._options = options.defaults_for(name) | self._given
        self._capabilities = member(hello, "agentCapabilities")
        self._agent, self._problem = agent, None
        self._tried.set()
        log.info("the agent is running", extra={"agent": self.provider, "options": self._options})
        await asyncio.Future()

    def _lost(self, agent: AgentProcess, why: str) -> None:
        whole = f"{why}. Its last words: {agent.last_words}" if agent.last_words else why
        # An agent that has had no message cannot be quoting one.
        shown = why if self._sessions.known else whole
        log.error("the agent will be restarted", extra={"cause": shown})
        self._agent, self._problem = None, f"cannot run its agent: {shown}"
        self._sessions.lose_all(whole)
        self._tried.set()

    def _running(self) -> AgentProcess:
        if self._agent is None:
            raise RuntimeFailure(f"The connector {self._problem}")
        return self._agent

    async def _open(self, agent: AgentProcess, message: Prompt, session_id: str | None) -> Session:
        directory = message.directory or self._directory
        opened = await self._resume(agent, session_id, directory) if session_id else None
        bill = Bill()
        if opened is None or not session_id:
            if message.same_session:
                raise Rejected("The agent cannot resume the session")
            if session_id:
                about = {"session": session_id}
                log.warning("a context begins anew: its session cannot be resumed", extra=about)
            opened = await agent.call("session/new", cwd=directory, mcpServers=[])
            if not 0 < len(session_id := text(opened, "sessionId")) <= 500:
                raise Rejected("The agent gave its new session no usable id")
            self._offers_models, bill = options.offers_models(opened), Bill(0)
        return Session(session_id, directory[:MAX_DIRECTORY], opened=opened, bill=bill)

    async def _resume(self, agent: AgentProcess, session_id: str, directory: str) -> Json | None:
        can = self._capabilities or {}
        methods = {
            "session/resume": member(can, "sessionCapabilities").get("resume") is not None,
            "session/load": can.get("loadSession"),
        }
        for method in filter(methods.get, methods):
            # What `load` replays is not published, since the session is not open yet.
            with suppress(Rejected):
                return await agent.call(method, sessionId=session_id, cwd=directory, mcpServers=[])
        return None

    def _replied(self, session: Session, reply: Message | None) -> None:
        if reply:
            self._sessions.replied(session, reply)

    def _handle(self, message: Message) -> None:
        method, request_id = message.method, message.id
        if request_id is None:
            if method == "session/update":
                self._sessions.update(message)
            elif method == messages.WITHDRAW:
                self._sessions.withdraw(id_key(message.params.get("requestId")))
        elif request_id in self._sessions.waiting:
            # An approval could be taken for either request, so neither gets one.
            self._sessions.withdraw(request_id)
            self._reply(request_id, error={"code": -32600, "message": "That id is in use"})
        elif method not in WITHDRAWN:
            self._reply(request_id, error={"code": -32601, "message": "Method not found"})
        else:
            self._offer(request_id, message)

    def _offer(self, request_id: str, message: Message) -> None:
        try:
            if self._sessions.show(request_id, message):
                self._methods[request_id] = message.method
            else:
                self._reply(request_id, result=WITHDRAWN[message.method])
        except (Unfit, RecursionError) as error:
            self.not_shown(
                why := str(error) if isinstance(error, Unfit) else "it is nested too deeply"
            )
            self._reply(request_id, result=DECLINED if message.method == FORM else CANCELLED)
            if (
                (session := self._sessions.known.get(message.session))
                and session.turn
                and session.output
            ):
                session.output.text(
                    "text", f"\n(The bridge declined a request of the agent's: {why}.)\n"
                )

    def _tell(self, request_id: str, waiting: Waiting, decision: Decision) -> None:
        method = self._methods.pop(request_id)
        result = WITHDRAWN[method] if waiting.withdrawn else waiting.offer.result(decision)
        self._reply(request_id, result=result)

    def _reply(self, request_id: str, **members: Json) -> None:
        if self._agent:
            self._agent.write(messages.response(request_id, **members))
