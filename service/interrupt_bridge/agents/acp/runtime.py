"""An ACP agent as a runtime: it runs the agent, and is its client."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic

from interrupt_bridge.agents.acp import content, messages, modes, options
from interrupt_bridge.agents.acp.client import Client, NotSignedIn
from interrupt_bridge.agents.acp.messages import FORM, MAX_ID, PERMISSION
from interrupt_bridge.agents.acp.permissions import CANCELLED
from interrupt_bridge.agents.acp.process import AgentProcess
from interrupt_bridge.agents.acp.session import Session
from interrupt_bridge.agents.acp.sessions import Sessions, Waiting, why_unfit
from interrupt_bridge.agents.acp.usage import SessionCost
from interrupt_bridge.agents.kit.children import program_name
from interrupt_bridge.agents.kit.forms import DECLINED
from interrupt_bridge.agents.kit.held import Decision, HeldPrompts
from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.agents.kit.offer import Unfit
from interrupt_bridge.agents.runtime import (
    Cancels,
    Declaration,
    Receipt,
    Rejected,
    RuntimeFailure,
    TakesMessages,
)
from interrupt_bridge.jobs import Backoff, polls, run_together
from interrupt_contracts.commands import Answer, Prompt

log = logging.getLogger(__name__)

WITHDRAWN: dict[str, Json] = {PERMISSION: CANCELLED, FORM: {"action": "cancel"}}
STABLE_SECONDS = 30
"""An agent that has run for this long is restarted at once."""
SIGN_IN_SECONDS = 60
"""An agent that is not signed in is restarted this often, since some read a login only then."""
WAIT_SECONDS = 10
"""How long a message waits for an agent that restarts, or for a canceled turn to end."""


class AcpAgent(HeldPrompts, TakesMessages, Cancels):
    def __init__(self, command: Sequence[str], user_options: dict[str, str]) -> None:
        super().__init__(program_name(command))
        self._command = command
        self._user_options = self._options = user_options
        self._directory = str(Path.cwd())
        self._sessions = Sessions(self, self._tell, self._reconfigured)
        self._restoring: dict[Session, asyncio.Task[None]] = {}
        """Sessions whose mode is being set back."""
        self._client: Client | None = None
        """Of the latest process that has started."""
        self._offers_models = True
        self._problem: str | None = "the agent is starting"
        self._tried = asyncio.Event()

    # As a component of the process. The agent outlives a lost lease, so it is not run by `events`.

    async def run(self) -> None:
        backoff = Backoff(longest=30)
        while True:
            began = monotonic()
            async with AgentProcess.running(self._command) as agent:
                client = Client(agent, self.provider)
                try:
                    await run_together(
                        agent.read(partial(self._handle, client)), self._serve(client)
                    )
                except RuntimeFailure as error:
                    self._lost(agent, str(error))
            if monotonic() - began > STABLE_SECONDS:
                backoff.reset()
            await backoff.wait()

    def problems(self) -> list[str]:
        if self._problem:
            return [self._problem]
        return [self._client.sign_in_problem] if self._client and self._client.signed_out else []

    async def observe(self) -> None:
        """It has no gauge of its own."""

    # As a runtime.

    async def declare(self) -> Declaration:
        await self._tried.wait()
        if self._client is None:
            raise RuntimeFailure(self._problem)
        chooses = self._offers_models and "model" not in self._user_options
        return Declaration(
            self.provider,
            self._directory,
            options=self._current_options(),
            passes_messages=False,
            prompt_fields=["model", "same_session"] if chooses else ["same_session"],
            media_types=content.media_types(self._client.capabilities),
        )

    async def answer(self, answer: Answer) -> Receipt:
        if await self._sessions.has_changed(answer):
            return Receipt.REFUSED
        agent = self._agent
        if agent is None or await super().answer(answer) is Receipt.REFUSED:
            return Receipt.REFUSED
        return await agent.receipt()

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        session = None
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                async for _ in polls():
                    session = self._sessions.known.get(session_id or "")
                    if self._agent and not (session and session.prompted and session.canceled):
                        break
        client = self._running()
        if session and (session.prompted or session.turn):
            raise RuntimeFailure("The session is still in its last turn")
        session = session or await self._open(client, message, session_id)
        session.guarded = {}  # What the agent reports while it is set up needs no setting back.
        if message.model:
            await options.choose_model(client.process, session.id, session.opened, message.model)
        # Before every message: a resume, another model or an `always` may have changed the mode,
        # and not every agent says so.
        self._options = wanted = modes.wanted(self.provider, session.opened, self._user_options)
        await options.apply(client.process, session.id, session.opened, wanted)
        session.guarded = modes.guarded(session.opened, wanted)
        session.settings, session.chosen_mode = dict(session.guarded), None
        self.declaration_changed.set()
        if client.process is not self._agent:
            raise RuntimeFailure("The agent exited as the session was opened")
        return self._sessions.keep(session).id

    async def send(self, session_id: str, message: Prompt) -> None:
        client, session = self._running(), self._sessions.known.get(session_id)
        if session is None:
            raise RuntimeFailure("The agent restarted before it got the message")
        self._sessions.begin(session, message.text, message.task_id)
        params = {"sessionId": session_id, "prompt": content.blocks(message)}
        client.process.request("session/prompt", params, partial(self._replied, client, session))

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

    async def _serve(self, client: Client) -> None:
        await client.initialize()
        self.provider = client.provider
        self._options = modes.KNOWN.get(modes.family(self.provider), {}) | self._user_options
        with suppress(Rejected):  # A message would meet the same refusal, and report it.
            async with client.trial_session(self._directory) as opened:
                self._offers_models = options.offers_models(opened)
        self._client, self._problem = client, None
        self._tried.set()
        log.info("the agent is running", extra={"agent": self.provider, "options": self._options})
        while True:
            await asyncio.sleep(SIGN_IN_SECONDS)
            if client.signed_out and not any(each.turn for each in self._sessions.known.values()):
                raise NotSignedIn(client.sign_in_problem)

    def _current_options(self) -> dict[str, str]:
        """Where the open sessions differ, an option has each of their values."""
        sessions, current = self._sessions.known.values(), {}
        for name, value in self._options.items():
            values = {each.settings.get(name, value) for each in sessions} or {value}
            current[name] = ",".join(sorted(values))[:200]
        return current

    def _reconfigured(self, session: Session) -> None:
        self.declaration_changed.set()
        if self._agent and session.strayed() and session not in self._restoring:
            self._restoring[session] = asyncio.create_task(self._restore(self._agent, session))

    async def _restore(self, agent: AgentProcess, session: Session) -> None:
        """The agent has switched to a mode that nobody chose. Set it back, or stop the turn."""
        try:
            while strayed := session.strayed():
                switch = ", ".join(f"{name}={value}" for name, value in strayed.items())
                session.say(f"The agent switched to {switch}. The bridge sets that back.")
                wanted = {name: session.guarded[name] for name in strayed}
                session.settings |= wanted
                await options.apply(agent, session.id, session.opened, wanted)
        except RuntimeFailure:
            session.settings |= strayed
            agent.write(messages.line(method="session/cancel", params={"sessionId": session.id}))
            session.canceled = True
            why = f"The agent switched to {switch}, which may not ask, and could not be set back"
            self._sessions.end(session, "failed", why)
        finally:
            del self._restoring[session]
            self.declaration_changed.set()

    def _lost(self, agent: AgentProcess, why: str) -> None:
        whole = agent.with_last_words(why)
        # An agent that has had no message cannot be quoting one.
        shown = why if self._sessions.known else whole
        log.error("the agent will be restarted", extra={"cause": shown})
        self._problem = f"cannot run its agent: {shown}"
        self._sessions.lose_all(whole)
        self._tried.set()

    @property
    def _agent(self) -> AgentProcess | None:
        return self._client.process if self._client and not self._problem else None

    def _running(self) -> Client:
        if self._problem or self._client is None:
            raise RuntimeFailure(f"The connector {self._problem}")
        return self._client

    async def _open(self, client: Client, message: Prompt, session_id: str | None) -> Session:
        directory = message.directory or self._directory
        if session_id and (opened := await client.resume(session_id, directory)) is not None:
            return Session(self, session_id, directory, opened=opened)
        if message.same_session:
            raise Rejected("The agent cannot resume the session")
        if session_id:
            about = {"session": session_id}
            log.warning("a context begins anew: its session cannot be resumed", extra=about)
        opened = await client.new_session(directory)
        self._offers_models = options.offers_models(opened)
        return Session(self, opened["sessionId"], directory, opened=opened, cost=SessionCost(0))

    def _replied(self, client: Client, session: Session, reply: Message | None) -> None:
        if reply:
            client.turn_ended(reply)
            self._sessions.replied(session, reply)

    def _handle(self, client: Client, message: Message) -> None:
        client.hear(message)
        self._sessions.hear(message)
        if (request_id := message.id) is None:
            return

        def reply(**members: Json) -> None:
            client.process.write(messages.response(request_id, **members))

        if len(request_id) > MAX_ID:
            self._sessions.declined(message, "its id is too long to repeat in a reply")
        elif request_id in self._sessions.waiting:
            # An approval could be taken for either request, so neither gets one.
            self._sessions.withdraw(request_id)
            reply(error={"code": -32600, "message": "That id is in use"})
        elif message.method not in WITHDRAWN:
            reply(error={"code": -32601, "message": "Method not found"})
        elif refusal := self._offer(request_id, message):
            reply(result=refusal)

    def _offer(self, request_id: str, message: Message) -> Json | None:
        """Returns the reply, if no person is asked."""
        try:
            return None if self._sessions.show(request_id, message) else WITHDRAWN[message.method]
        except (Unfit, RecursionError) as error:
            self._sessions.declined(message, why_unfit(error))
            return DECLINED if message.method == FORM else CANCELLED

    def _tell(self, request_id: str, waiting: Waiting, decision: Decision) -> None:
        withdrawn = WITHDRAWN[waiting.request.method]
        result = withdrawn if waiting.withdrawn else waiting.offer.result(decision)
        if self._agent:
            self._agent.write(messages.response(request_id, result=result))
