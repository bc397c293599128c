"""The sessions that a scope sees: the state of each, and what can be done with it now."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import msgspec

from interrupt_bridge.client import runtimes
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.errors import AmbiguousId, SettingError, UnknownRequest
from interrupt_bridge.lifecycle.records import Session, Task, session_key, task_key
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_bridge.store import session_index
from interrupt_bridge.store.session_index import Place
from interrupt_bridge.store.stream import Store
from interrupt_contracts import sessions as shown

MayContinue = Callable[[str | None, RuntimeInfo], bool]
"""Whether a caller may continue a session that works in this directory."""

OFFLINE = "Its agent is not connected."
NO_RIGHT = "This token may not send messages or stop a turn."
WAITS = "A prompt waits. Answer that first: a message never answers it."
RUNNING = "This agent takes a message only when its turn has ended."
OUTSIDE = "It works outside the directories that the gateway allows: see its --directory."
TAKES_NONE = "This agent's connector takes no messages."


@dataclass(frozen=True)
class SessionView:
    """A session's record, with the task and the runtime that its state follows from."""

    store: Store
    session: Session
    task: Task | None
    """The latest task, unless that has been forgotten."""
    runtime: RuntimeInfo | None
    has_had_connector: bool

    @property
    def open_task(self) -> Task | None:
        return self.task if self.task and not self.task.ended else None

    @property
    def state(self) -> shown.SessionState:
        # A program that only appends events has no connector, and its absence tells nothing.
        is_offline = not self.runtime.connected if self.runtime else self.has_had_connector
        if is_offline:
            return "offline"
        if task := self.open_task:
            return "waiting" if task.pending else "working"
        return "failed" if self.task and self.task.state == TaskState.FAILED else "idle"


@dataclass(frozen=True)
class Sessions:
    scope: Scope
    may_continue: MayContinue = lambda *_: True

    async def page(self, runtime: str | None, after: str | None, limit: int) -> shown.SessionPage:
        start, by_place = _place_in(after) if after else None, dict[Place, SessionView | None]()

        async def newest(store: Store) -> list[Place]:
            def wanted(name: str) -> bool:
                return runtime in (None, name) and self.scope.sees(store.stream, name)

            await store.check_format()
            return await session_index.newest(store, wanted, start, limit + 1)

        async def read(store: Store) -> None:
            if own := [place for place in page if place.stream == store.stream]:
                ids = [(place.runtime, place.session_id) for place in own]
                by_place.update(zip(own, await _read(store, ids), strict=True))

        places = sorted(chain.from_iterable(await self.scope.each(newest)), reverse=True)
        page = places[:limit]
        await self.scope.each(read)
        return shown.SessionPage(
            sessions=[self.describe(each) for place in page if (each := by_place[place])],
            next=_cursor(page[-1]) if len(places) > limit else None,
        )

    async def find(self, runtime: str | None, session_id: str) -> SessionView:
        async def in_stream(store: Store) -> list[SessionView | None]:
            names = [runtime] if runtime else await session_index.runtimes_of(store)
            ids = [(name, session_id) for name in names if self.scope.sees(store.stream, name)]
            return await _read(store, ids) if ids else []

        matches = list(filter(None, chain.from_iterable(await self.scope.each(in_stream))))
        if not matches:
            raise UnknownRequest("there is no such session, or it has been forgotten")
        if len(matches) > 1:
            raise AmbiguousId("several streams or runtimes have this session: name one")
        return matches[0]

    def describe(self, view: SessionView) -> shown.Session:
        session, task, open_task = view.session, view.task, view.open_task
        no_messages = self.why_no_messages(view)
        no_stop = self._why_not("cancel", view) if open_task else None
        return shown.Session(
            session_id=session.id,
            context_id=session.context or session.own_context,
            runtime=session.runtime,
            stream=view.store.stream,
            title=session.title,
            directory=session.directory,
            state=view.state,
            last_message=(task.words.strip() or None) if task else None,
            updated_at=from_milliseconds(session.listed_at),
            takes_messages=no_messages is None,
            why_no_messages=no_messages,
            task_id=open_task.id if open_task else None,
            can_stop=bool(open_task and not no_stop),
            why_no_stop=no_stop,
            error=task.error if task and task.state == TaskState.FAILED else None,
        )

    def why_no_messages(self, view: SessionView) -> str | None:
        task, runtime = view.open_task, view.runtime
        if (why := self._why_not("prompt", view)) or runtime is None:
            return why
        if not self.may_continue(view.session.directory, runtime):
            return OUTSIDE
        if task and task.pending:
            return WAITS
        if task and not runtime.takes("steer"):
            return RUNNING
        return runtime.declared.refusals.get(view.session.id, runtime.declared.refusal)

    def _why_not(self, command: str, view: SessionView) -> str | None:
        token, runtime = self.scope.tokens.get(view.store.stream), view.runtime
        if token and not token.allows("send"):
            return NO_RIGHT
        if not (runtime and runtime.connected):
            return OFFLINE
        if runtime.takes(command):
            return None
        if command == "cancel":
            return "This agent's connector cannot stop a turn."
        return runtime.declared.refusal or TAKES_NONE


def is_turn_of(task: Task | None, session: Session) -> bool:
    """A task's id may have gone to another session, once the task was forgotten."""
    return task is not None and (task.runtime, task.root) == (session.runtime, session.id)


async def _read(store: Store, ids: list[tuple[str, str]]) -> list[SessionView | None]:
    sessions: list[Session | None] = await store.records([session_key(*each) for each in ids])
    tasks = await store.records([task_key((each and each.last_task) or "") for each in sessions])
    names = list({runtime for runtime, _ in ids})
    connectors = await runtimes.all_named(store, names)
    known = await store.away.since(names)
    return [
        SessionView(
            store,
            session,
            task if is_turn_of(task, session) else None,
            connectors.get(session.runtime),
            session.runtime in known,
        )
        if session and session.listing and (session.runtime, session.id) == wanted
        else None
        for wanted, session, task in zip(ids, sessions, tasks, strict=True)
    ]


def _cursor(place: Place) -> str:
    return urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def _place_in(cursor: str) -> Place:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=Place)
    except (ValueError, msgspec.DecodeError):
        raise SettingError("after: give the `next` of an earlier page") from None
