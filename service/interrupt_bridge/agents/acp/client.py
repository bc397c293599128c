"""How the bridge greets a running agent, signs it in, and opens its sessions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

from interrupt_bridge.agents.acp import messages, modes
from interrupt_bridge.agents.acp.messages import AUTH_REQUIRED
from interrupt_bridge.agents.acp.process import AgentProcess
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.agents.runtime import Rejected, RuntimeFailure

AUTH_STATUS = "_auth/status_update"
"""An extension of Codex's and Claude's adapters. Claude opens sessions even when signed out."""
REPORT_SECONDS = 6


class NotSignedIn(Rejected):
    pass


class Client:
    def __init__(self, process: AgentProcess, provider: str) -> None:
        self.process = process
        self.provider = provider
        self.capabilities: Json = {}
        self._auth_methods: list[Json] = []
        self._was_refused = False
        self._reports_signed_out = False
        self._has_reported = asyncio.Event()

    @property
    def signed_out(self) -> bool:
        return self._was_refused or self._reports_signed_out

    @property
    def how_to_sign_in(self) -> str:
        ways = filter(None, (text(each, "description")[:200] for each in self._auth_methods[:5]))
        offered = f" It offers: {listed}." if (listed := "; ".join(ways)) else ""
        return f"Sign in with its own command, or put its API key in the environment.{offered}"

    @property
    def sign_in_problem(self) -> str:
        return f"{self.provider} is not signed in. {self.how_to_sign_in}"

    async def initialize(self) -> None:
        hello = await self.process.call(
            "initialize",
            protocolVersion=messages.VERSION,
            clientCapabilities={"elicitation": {"form": {}}},
            clientInfo={"name": "interrupt-bridge", "version": version("a2a-interrupt-bridge")},
        )
        if (spoken := hello.get("protocolVersion")) != messages.VERSION:
            raise RuntimeFailure(
                f"The agent speaks version {spoken!r:.20} of ACP, and not version 1"
            )
        self.provider = messages.provider_of(hello) or self.provider
        self.capabilities = member(hello, "agentCapabilities")
        self._auth_methods = objects(hello, "authMethods")

    def hear(self, notification: Message) -> None:
        if notification.method == AUTH_STATUS:
            kind = member(notification.params, "authStatus").get("kind")
            self._reports_signed_out = kind == "none"
            self._has_reported.set()

    def turn_ended(self, reply: Message) -> None:
        if "error" not in reply.body:
            self._was_refused = self._reports_signed_out = False
        elif member(reply.body, "error").get("code") == AUTH_REQUIRED:
            self._was_refused = True

    async def new_session(self, directory: str) -> Json:
        opened = await self._open("session/new", cwd=directory)
        if not 0 < len(text(opened, "sessionId")) <= 500:
            raise Rejected("The agent gave its new session no usable id")
        return opened

    async def resume(self, session_id: str, directory: str) -> Json | None:
        """What `load` replays is not published, since the session is not open yet."""
        methods = {
            "session/resume": self._can("resume"),
            "session/load": self.capabilities.get("loadSession"),
        }
        for method in filter(methods.get, methods):
            try:
                return await self._open(method, sessionId=session_id, cwd=directory)
            except NotSignedIn:
                raise
            except Rejected:
                continue
        return None

    @asynccontextmanager
    async def trial_session(self, directory: str) -> AsyncIterator[Json]:
        """A session that gets no message. Only that shows the agent's sign-in and modes."""
        opened = await self.new_session(directory)
        with suppress(TimeoutError):
            if "authStatus" in member(self.capabilities, "_meta"):
                await asyncio.wait_for(self._has_reported.wait(), REPORT_SECONDS)
        yield opened
        if self._can("close"):
            with suppress(Rejected):
                await self.process.call("session/close", sessionId=opened["sessionId"])

    def _can(self, verb: str) -> bool:
        return member(self.capabilities, "sessionCapabilities").get(verb) is not None

    async def _open(self, method: str, **params: str) -> Json:
        try:
            opened = await self.process.call(method, mcpServers=[], **params)
        except Rejected as error:
            if error.status != AUTH_REQUIRED:
                raise
            self._was_refused = True
            if not await self._authenticate():
                raise NotSignedIn(self.sign_in_problem) from None
            opened = await self.process.call(method, mcpServers=[], **params)
        self._was_refused = False
        return opened

    async def _authenticate(self) -> bool:
        """By a method that needs no person: the agent reads a key from its own environment."""
        if modes.family(self.provider) == "gemini":
            return False  # It reads its key unasked, and this would delete a stored Google login.
        for each in self._auth_methods[:5]:
            if each.get("type") == "env_var" or "api-key" in member(each, "_meta"):
                with suppress(Rejected):
                    await self.process.call("authenticate", methodId=text(each, "id"))
                    return True
        return False
