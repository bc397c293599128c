"""OpenCode as a `Runtime`. Sessions use its v1 or its v2 API, and both are served."""

import json
import logging
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import msgspec
from pydantic import ValidationError

from interrupt_bridge.agents.kit.json_limits import LIMITS
from interrupt_bridge.agents.opencode import content, outcomes, requests, slimming, turns, unusable
from interrupt_bridge.agents.opencode.api import Api, TooLarge
from interrupt_bridge.agents.opencode.asks import completed, with_meanings, without_call
from interrupt_bridge.agents.opencode.event_stream import OVERSIZED
from interrupt_bridge.agents.opencode.late_errors import Heard, LateErrors
from interrupt_bridge.agents.opencode.losses import replaces_more
from interrupt_bridge.agents.opencode.policy import Policy
from interrupt_bridge.agents.opencode.rejections import HeldRejections
from interrupt_bridge.agents.opencode.rewrites import Rewrites
from interrupt_bridge.agents.opencode.words import Words
from interrupt_bridge.agents.runtime import (
    Cancels,
    Declaration,
    LatestTurn,
    Listed,
    Recalls,
    Receipt,
    RuntimeFailure,
    Standing,
    TakesMessages,
)
from interrupt_bridge.display.visible_text import digest
from interrupt_bridge.events.builders import NewEvent, event, text_delta, text_part
from interrupt_bridge.lifecycle.sessions import ABORT
from interrupt_contracts.commands import Answer, Identity, Prompt, SubagentPolicy
from interrupt_contracts.events import PROPERTIES, InterruptType

log = logging.getLogger(__name__)

TYPES: tuple[InterruptType, ...] = ("permission", "question")
PERMISSIONS = ("permission.asked", "permission.v2.asked")
ENDINGS = ("session.idle", "session.error", "session.deleted")
# An abort leaves requests behind, and a v2 turn ends with no idle.
RECHECKS = (
    *("session.error", "session.deleted", "server.instance.disposed", "global.disposed"),
    *("session.next.step.ended", "session.next.step.failed", "session.next.tool.failed"),
)
RECENT_MS = 24 * 3600 * 1000
MAX_KNOWN = 10_000
MAX_DEPTH = 100


class OpenCode(TakesMessages, Cancels, Recalls):
    def __init__(self, api: Api, policy: Policy | None) -> None:
        self._api = api
        self._policy = policy
        self._rejections = HeldRejections(api)
        self._rewrites = Rewrites(api)
        self._linked: set[str] = set()
        """Sessions whose ancestry has been given."""
        self._subagents: set[str] = set()
        self._refused: set[str] = set()
        """Requests that have become a dead letter."""
        self._deleted: set[str] = set()
        self._aborting: set[str] = set()
        self._words = Words()

    async def declare(self) -> Declaration:
        paths = await self._api.get("path")
        if not isinstance(paths, dict):
            raise RuntimeFailure("that URL does not lead to an OpenCode server")
        place = json.dumps([paths.get("state"), paths.get("directory")])
        return Declaration(
            provider="opencode",
            directory=paths.get("directory"),
            subagent_policy=await self._policy.describe() if self._policy else SubagentPolicy(),
            identity=Identity(place=_short(place), address=_short(self._api.address)),
            passes_question_messages=False,
            prompt_fields=("model", "same_session"),
            media_types=content.MEDIA_TYPES,
        )

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[NewEvent]]:
        self._linked.clear()
        self._aborting.clear()
        self._words.reconnected()
        async with self._api.events() as stream:
            await anext(stream, None)  # `server.connected`: from here on, nothing is missed.
            async with aclosing(LateErrors().reorder(stream)) as heard:
                yield self._hear(heard)

    async def _hear(self, stream: AsyncIterator[Heard]) -> AsyncIterator[NewEvent]:
        slimmer = slimming.Slimmer()
        async for heard in stream:
            kind, body, session, idle = heard.kind, heard.body, heard.session, heard.idle
            if not kind:
                yield NewEvent(heard.raw)  # The worker keeps it as a dead letter.
                continue
            if session and kind in PROPERTIES:
                for link in await self._ancestry(session):
                    yield link
            held_back = self._rejections.hear(kind, body)
            if kind == "session.deleted":
                self._deleted.add(session)
            if kind == "session.status" and not idle and session in self._deleted:
                continue  # Its turn stirs again if someone answers it. That is no new task.
            if idle and session in self._aborting:
                # Between two steps of a turn, OpenCode reports an abort as a plain idle.
                self._aborting.discard(session)
                yield replace(
                    event("session.error", sessionID=session, error={"name": ABORT}), closes=True
                )
            for built in await self._events_of(heard, slimmer):
                yield built
            if held_back:
                with suppress(RuntimeFailure):  # The reconciler tries again.
                    await self.dismiss(held_back)

    async def _events_of(self, heard: Heard, slimmer: slimming.Slimmer) -> list[NewEvent]:
        kind, body, session, said = heard.kind, heard.body, heard.session, []
        if session in self._subagents:
            body = self._words.hear_subagent(session, kind, body)
        elif session:
            said = self._words.hear_root(session, kind, body, idle=heard.idle)
        kept = slimmer.slim(kind, body, of_subagent=session in self._subagents)
        events = [_event(heard, kept or {})] if kept is not None or kind in RECHECKS else []
        if events and kind in PROPERTIES and kind.endswith(".asked"):
            events = await self._usable(events[0], kind, body)
        return events + said

    async def missed_ask(self, request: Listed) -> list[NewEvent]:
        whole, links = json.loads(request.ask.json), await self._ancestry(request.session_id)
        return [*links, *await self._usable(request.ask, whole["type"], whole["properties"])]

    async def _usable(self, ask: NewEvent, kind: str, body: dict[str, Any]) -> list[NewEvent]:
        """The ask as it is to be published. Failing that, its dead letter, once."""
        why: str | None
        if body.get(OVERSIZED):
            why = f"it has more than {LIMITS}"
        elif kind in PERMISSIONS:
            # The call's arguments may be all that is wrong with it.
            for complete in (completed, without_call):
                whole = await complete(self._api, body, ask.directory)
                ask = _with_properties(ask, with_meanings(whole))
                if (why := unusable.why_unusable(ask)) is None:
                    await self._rewrites.remember(whole, ask.directory)
                    return [ask]
        elif (why := unusable.why_unusable(ask)) is None:
            return [ask]
        request_id = str(body.get("id"))
        known = request_id in self._refused
        if len(self._refused) > MAX_KNOWN:
            self._refused.clear()
        self._refused.add(request_id)
        # If this fails, the request stays listed, and the reconciler brings it here again.
        with suppress(RuntimeFailure, ValidationError):
            refusal = unusable.rejection(kind, body, ask.directory, why)
            if due := await self._rejections.if_due(refusal):
                await self.answer(due)
        if known:
            return []
        log.warning("an ask cannot be shown, and is rejected", extra={"cause": why})
        # An outline would pass for an ask, so its dead letter is only words.
        letter = f"The ask {request_id} was not read: {why}" if body.get(OVERSIZED) else ask.json
        note = f"(The bridge declined a request of the agent's: {why}.)"
        return [
            replace(ask, json=letter[: unusable.DEAD_LETTER_CHARACTERS], asks=None),
            text_part(str(body.get("sessionID")), f"prt_{request_id}", "text", note, done=True),
        ]

    async def _ancestry(self, session_id: str) -> list[NewEvent]:
        """Events that link the session to its root, unless they have been given already."""
        if len(self._linked) > MAX_KNOWN:
            self._linked.clear()
            self._subagents.clear()
            self._deleted.clear()
        line: list[dict[str, Any]] = []
        current: str | None = session_id
        while current and current not in self._linked and len(line) < MAX_DEPTH:
            if not (info := await self._api.get("session", current)):
                self._deleted.add(current)
            line.append(info or {"id": current})
            current = line[-1].get("parentID")
        self._linked.update(info["id"] for info in line)
        self._subagents.update(info["id"] for info in line if info.get("parentID"))
        return [
            event("session.updated", sessionID=info["id"], info=slimming.session_info(info))
            for info in reversed(line)
        ]

    async def directories(self) -> list[str]:
        since = int(time.time() * 1000) - RECENT_MS
        sessions = await self._api.get("experimental", "session", start=since, limit=MAX_KNOWN)
        latest_first = sorted(sessions or (), key=lambda each: -each["time"]["updated"])
        return list(dict.fromkeys(session["directory"] for session in latest_first))

    async def listed(self, directory: str | None) -> list[Listed]:
        return [r for kind in TYPES for r in await requests.listed(self._api, kind, directory)]

    async def standing(self, answer: Answer) -> Standing:
        return await requests.standing(self._api, answer)

    async def loses_more(self, answer: Answer, files: list[dict[str, Any]]) -> bool:
        if await replaces_more(self._api, answer, files):
            return True
        return await self._rewrites.would_undo(answer, files)

    async def running(self, directory: str | None) -> set[str]:
        v1 = await self._api.get("session", "status", directory=directory) or {}
        busy = [name for name, status in v1.items() if status["type"] != "idle"]
        # A session that is deleted while it waits stays busy.
        existing = {name for name in busy if await self._api.get("session", name)}
        return existing | await requests.active_v2(self._api)

    async def latest_turn(self, session_id: str) -> LatestTurn:
        messages = await self._api.get("session", session_id, "message", limit=1)
        # If the turn is too large to read whole, its last messages still tell how it ended.
        with suppress(TooLarge):
            for limit in (20, 80, 320, 1280, 5120) if messages else ():
                messages = await self._api.get("session", session_id, "message", limit=limit)
                if not messages or len(messages) < limit or any(map(turns.begins_turn, messages)):
                    break
        if messages is None:
            return turns.DELETED
        if messages:
            return turns.from_v1(session_id, messages)
        v2 = await self._api.get("api", "session", session_id, "message", limit=1, order="desc")
        return turns.from_v2(session_id, v2["data"][0] if v2 and v2["data"] else None)

    async def answer(self, answer: Answer) -> Receipt:
        action, body = "reply", answer.model_dump(include={"reply", "message"}, exclude_none=True)
        if answer.type == "question":
            action, body = (
                ("reject", {}) if answer.reply else ("reply", {"answers": answer.answers})
            )
        path = answer.type, answer.request_id, action
        taken = await self._api.post(*path, body=body, directory=answer.directory)
        if not taken:
            taken = await self._api.post("api", "session", answer.session_id, *path, body=body)
        return Receipt.CONFIRMED if taken else Receipt.REFUSED

    async def dismiss(self, rejection: Answer) -> None:
        standing = await self.standing(rejection)
        if standing.waits and (due := await self._rejections.if_due(rejection)):
            await self.answer(due)

    async def resolution(
        self, request_id: str, session_id: str, details: dict[str, Any], *, busy: bool
    ) -> NewEvent | None:
        return await outcomes.resolution(self._api, request_id, session_id, details, busy=busy)

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        if session_id and (session := await self._api.get("session", session_id)):
            if session_id in await self.running(session["directory"]):
                raise RuntimeFailure("the session is in a turn that was begun elsewhere")
            return session_id
        if message.same_session:
            raise RuntimeFailure("OpenCode no longer has the session")
        body = {"metadata": self._policy.mark()} if self._policy else {}
        session = await self._api.post("session", body=body, directory=message.directory)
        if not session:
            raise RuntimeFailure("OpenCode could not create a session")
        return str(session["id"])

    async def send(self, session_id: str, message: Prompt) -> None:
        self._aborting.discard(session_id)
        body = content.body_of(message)
        session = await self._api.get("session", session_id) or {}
        # Left out, the agent would be the default one, which may be allowed more.
        if agent := session.get("agent"):
            body["agent"] = agent
        self._words.sending(session_id, message.message_id, body)
        if not await self._api.post("session", session_id, "prompt_async", body=body):
            raise RuntimeFailure("OpenCode no longer has the session")

    async def cancel(self, session_id: str) -> bool:
        if session_id in await requests.active_v2(self._api):
            await self._api.post("api", "session", session_id, "interrupt")
            return False
        self._aborting.add(session_id)
        return bool(await self._api.post("session", session_id, "abort"))


def _event(heard: Heard, body: dict[str, Any]) -> NewEvent:
    kind, session = heard.kind, heard.session
    part_id, text = body.get("partID"), body.get("delta")
    if kind == "message.part.delta" and session and type(part_id) is type(text) is str:
        return text_delta(session, str(part_id), str(text))
    raw = heard.raw
    if body is not heard.body:
        raw = _json(heard.envelope | {"payload": heard.envelope["payload"] | {"properties": body}})
    return NewEvent(
        raw,
        directory=heard.envelope.get("directory") if session else None,
        asks=body.get("id") if kind.endswith(".asked") else None,
        resolves=body.get("requestID"),
        closes=heard.idle or kind in ENDINGS,
        recheck=kind in RECHECKS,
        session=session or None,
    )


def _with_properties(ask: NewEvent, body: dict[str, Any]) -> NewEvent:
    whole = json.loads(ask.json)
    whole.get("payload", whole)["properties"] = body
    return replace(ask, json=_json(whole))


def _json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # Half a surrogate pair, which only an escape can carry.
        return json.dumps(value, separators=(",", ":"))


def _short(text: str) -> str:
    return digest(text.encode())[:16]
