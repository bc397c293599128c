"""OpenCode as a `Runtime`. Sessions use its v1 or its v2 API, and both are served."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from interrupt_bridge.event_builders import NewEvent, event
from interrupt_bridge.lifecycle.sessions import ABORT
from interrupt_bridge.runtimes.base import (
    Cancels,
    Declaration,
    LatestTurn,
    Listed,
    Rejected,
    Rereadable,
    RuntimeFailure,
    TakesMessages,
)
from interrupt_bridge.runtimes.opencode import turns
from interrupt_bridge.runtimes.opencode.api import Api
from interrupt_bridge.runtimes.opencode.policy import MARKER, Policy, is_marked
from interrupt_contracts.commands import Answer, Prompt, SubagentPolicy
from interrupt_contracts.events import PROPERTIES, InterruptType

TYPES: tuple[InterruptType, ...] = ("permission", "question")
NOT_EVENTS = ("sync", "server.connected", "server.heartbeat")
ENDINGS = ("session.idle", "session.error", "session.deleted")
# An abort leaves requests behind, and a v2 turn ends with no idle.
RECHECKS = (
    *("session.error", "session.deleted", "server.instance.disposed", "global.disposed"),
    *("session.next.step.ended", "session.next.step.failed", "session.next.tool.failed"),
)
RECENT_MS = 24 * 3600 * 1000
MAX_KNOWN = 10_000
MAX_DEPTH = 100


class OpenCode(TakesMessages, Cancels, Rereadable):
    def __init__(self, api: Api, policy: Policy | None) -> None:
        self._api = api
        self._policy = policy
        self._linked: dict[str, bool] = {}
        """Sessions whose ancestry has been given, and whether the policy covers each."""
        self._deleted: set[str] = set()
        self._aborting: set[str] = set()

    async def declare(self) -> Declaration:
        paths = await self._api.get("path")
        if not isinstance(paths, dict):
            raise RuntimeFailure("that URL does not lead to an OpenCode server")
        return Declaration(
            provider="opencode",
            directory=paths.get("directory"),
            subagent_policy=await self._policy.describe() if self._policy else SubagentPolicy(),
        )

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[NewEvent]]:
        self._linked.clear()
        self._aborting.clear()
        if self._policy:
            self._policy.reconnected()
        async with self._api.events() as stream:
            await anext(stream, None)  # `server.connected`: from here on, nothing is missed.
            yield self._hear(stream)

    async def _hear(self, stream: AsyncIterator[str]) -> AsyncIterator[NewEvent]:
        async for raw in stream:
            try:
                envelope = json.loads(raw)
                kind, body = envelope["payload"]["type"], envelope["payload"].get("properties", {})
                session = body.get("sessionID")
                idle = kind == "session.status" and body["status"]["type"] == "idle"
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                yield NewEvent(raw)  # The worker keeps it as a dead letter.
                continue
            if kind in NOT_EVENTS:
                continue
            if session and kind in PROPERTIES:
                for link in await self._ancestry(session):
                    yield link
            if kind == "session.deleted":
                self._deleted.add(session)
            if kind == "session.status" and not idle and session in self._deleted:
                continue  # Its turn stirs again if someone answers it. That is no new task.
            if self._policy and self._linked.get(session):
                await _tell(self._policy, kind, body, idle=idle)
            if idle and session in self._aborting:
                # Between two steps of a turn, OpenCode reports an abort as a plain idle.
                self._aborting.discard(session)
                yield replace(
                    event("session.error", sessionID=session, error={"name": ABORT}), closes=True
                )
            yield NewEvent(
                raw,
                directory=envelope.get("directory") if session else None,
                asks=body.get("id") if kind.endswith(".asked") else None,
                resolves=body.get("requestID"),
                closes=idle or kind in ENDINGS,
                recheck=kind in RECHECKS,
            )

    async def missed_ask(self, request: Listed) -> list[NewEvent]:
        return [*await self._ancestry(request.session_id), request.ask]

    async def _ancestry(self, session_id: str) -> list[NewEvent]:
        """Events that link the session to its root, unless they have been given already."""
        if len(self._linked) > MAX_KNOWN:
            self._linked.clear()
            self._deleted.clear()
        line: list[dict[str, Any]] = []
        current: str | None = session_id
        while current and current not in self._linked and len(line) < MAX_DEPTH:
            if not (info := await self._api.get("session", current)):
                self._deleted.add(current)
            line.append(info or {"id": current})
            current = line[-1].get("parentID")
        self._linked |= {info["id"]: is_marked(info) for info in line}
        return [event("session.updated", info=info) for info in reversed(line)]

    async def directories(self) -> set[str]:
        since = int(time.time() * 1000) - RECENT_MS
        sessions = await self._api.get("experimental", "session", start=since, limit=MAX_KNOWN)
        return {session["directory"] for session in sessions or ()}

    async def listed(self, directory: str | None, session_id: str | None = None) -> list[Listed]:
        found = []
        for kind in TYPES:
            v1, v2 = await self._api.get(kind, directory=directory) or [], []
            # For a directory that is gone, the v2 API answers 500.
            with suppress(Rejected):
                where = {"location[directory]": directory}
                v2 = (await self._api.get("api", kind, "request", **where) or {}).get("data", [])
            for name, requests in ((f"{kind}.asked", v1), (f"{kind}.v2.asked", v2)):
                for each in (r for r in requests if session_id in (None, r["sessionID"])):
                    session, stale = each["sessionID"], await self._is_stale(each, requests is v1)
                    # Rejected, a deleted session's turn wakes, calls the model and asks again.
                    dismissible = stale and bool(await self._api.get("session", session))
                    ask = replace(event(name, **each), directory=directory)
                    found.append(
                        Listed(each["id"], kind, session, directory, stale, dismissible, ask)
                    )
        return found

    async def _is_stale(self, request: dict[str, Any], v1: bool) -> bool:
        session = request["sessionID"]
        if v1 and (tool := request.get("tool")):
            # The session may be in a new turn, so look at the message that made the call.
            message = await self._api.get("session", session, "message", tool["messageID"])
            return (
                not message or "error" in message["info"] or "completed" in message["info"]["time"]
            )
        return await self._api.get("session", session) is None

    async def running(self, directory: str | None) -> set[str]:
        v1 = await self._api.get("session", "status", directory=directory) or {}
        busy = [name for name, status in v1.items() if status["type"] != "idle"]
        # A session that is deleted while it waits stays busy.
        return {name for name in busy if await self._api.get("session", name)} | await self._v2()

    async def _v2(self) -> set[str]:
        return set((await self._api.get("api", "session", "active") or {}).get("data", ()))

    async def latest_turn(self, session_id: str) -> LatestTurn:
        messages = await self._api.get("session", session_id, "message", limit=20)
        if messages is None:
            return turns.DELETED
        if messages:
            return turns.from_v1(session_id, messages)
        v2 = await self._api.get("api", "session", session_id, "message", limit=1, order="desc")
        return turns.from_v2(v2["data"][0] if v2 and v2["data"] else None)

    async def answer(self, answer: Answer) -> bool:
        action, body = "reply", answer.model_dump(include={"reply", "message"}, exclude_none=True)
        if answer.type == "question":
            action, body = (
                ("reject", {}) if answer.reply else ("reply", {"answers": answer.answers})
            )
        path = answer.type, answer.request_id, action
        return bool(
            await self._api.post(*path, body=body, directory=answer.directory)
            or await self._api.post("api", "session", answer.session_id, *path, body=body)
        )

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        if session_id and (session := await self._api.get("session", session_id)):
            if session_id in await self.running(session["directory"]):
                raise RuntimeFailure("the session is in a turn that was begun elsewhere")
            return session_id
        body = {"metadata": {MARKER: True}} if self._policy else {}
        session = await self._api.post("session", body=body, directory=message.directory)
        if not session:
            raise RuntimeFailure("OpenCode could not create a session")
        return str(session["id"])

    async def send(self, session_id: str, message: Prompt) -> None:
        self._aborting.discard(session_id)
        body: dict[str, Any] = {"parts": [{"type": "text", "text": message.text}]}
        session = await self._api.get("session", session_id) or {}
        # Left out, the agent would be the default one, which may be allowed more.
        if agent := session.get("agent"):
            body["agent"] = agent
        if self._policy and is_marked(session):
            body["agent"] = await self._policy.before_turn(session, message.task_id)
        if not await self._api.post("session", session_id, "prompt_async", body=body):
            raise RuntimeFailure("OpenCode no longer has the session")

    async def tidy(self, session_id: str, task_id: str) -> None:
        if self._policy:
            await self._policy.after_turn(session_id, task_id)

    async def cancel(self, session_id: str) -> bool:
        if session_id in await self._v2():
            await self._api.post("api", "session", session_id, "interrupt")
            return False
        self._aborting.add(session_id)
        return bool(await self._api.post("session", session_id, "abort"))


async def _tell(policy: Policy, kind: str, body: dict[str, Any], *, idle: bool) -> None:
    """The policy learns that a turn is over before anyone else does."""
    session, error = body["sessionID"], body.get("error")
    if not idle and (kind in ("session.status", "session.error") or kind.endswith(".asked")):
        policy.under_way(session)
    if idle or (kind == "session.error" and isinstance(error, dict) and error.get("name") == ABORT):
        await policy.after_turn(session)
