"""`Client`, the public way to follow and answer interrupts."""

import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from copy import copy
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal, Self, overload

import msgspec
from pydantic import ValidationError

from interrupt_bridge import settings
from interrupt_bridge.client import history, requests
from interrupt_bridge.client.answering import Answering
from interrupt_bridge.client.following import OLDEST, follow
from interrupt_bridge.client.policies import SIGNER
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.errors import SettingError, first_problem
from interrupt_bridge.store.bounded import FEW
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.reader import PAGE
from interrupt_bridge.store.stream import Store
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import InterruptType, Reply
from interrupt_contracts.history import HistoryRecord
from interrupt_contracts.sessions import Session
from interrupt_contracts.updates import ArtifactUpdate, LogEntry, StatusUpdate

# Tasks and sessions are imported where they are used, so that `pending` starts sooner.
if TYPE_CHECKING:
    from interrupt_bridge.client.tasks import Tasks

After = Mapping[str, str] | str | None


class Client:
    """Follows and answers interrupts. Use it as `async with Client() as bridge:`.

    What is not given comes from `BRIDGE_REDIS_URL` and `BRIDGE_STREAM`, as for the commands.
    """

    def __init__(
        self, redis_url: str | None = None, streams: Sequence[str] | str | None = None
    ) -> None:
        names = [streams] if isinstance(streams, str) else streams
        options = settings.load(settings.RedisSettings, redis_url=redis_url, stream=names)
        self._connection = Connection(options.redis())
        self.scope = Scope({name: Store(self._connection, name) for name in options.stream})

    async def __aenter__(self) -> Self:
        await self._connection.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    async def offsets(self) -> dict[str, str]:
        """Where each stream's log ends now. Take this before `pending()` to miss nothing."""
        return dict(zip(self.scope.stores, await self.scope.each(Store.last_offset), strict=True))

    @overload
    def subscribe(
        self, after: After = None, artifacts: Literal[False] = False
    ) -> AsyncGenerator[StatusUpdate, None]: ...
    @overload
    def subscribe(
        self, after: After = None, artifacts: bool = ...
    ) -> AsyncGenerator[StatusUpdate | ArtifactUpdate, None]: ...
    async def subscribe(
        self, after: After = None, artifacts: bool = False
    ) -> AsyncGenerator[StatusUpdate | ArtifactUpdate, None]:
        """Yield each update once and in its stream's order, across reconnects.

        `after` is `{update.stream: update.offset}` of the last updates handled; with one stream
        the offset alone will do. `"0"` is the oldest update kept. A stream with no offset begins
        at its end, when iteration starts. `artifacts` adds the agent's output.

        Raises `LogGap` rather than skip an update that the log no longer holds.
        """
        async with aclosing(await self.entries(after)) as entries:
            async for raw in entries:
                if artifacts or not raw.startswith(b'{"artifactUpdate"'):
                    entry = LogEntry.model_validate_json(raw)
                    if update := entry.status_update or entry.artifact_update:
                        yield update

    async def pending(self) -> AsyncGenerator[StatusUpdate, None]:
        """Yield the asked update of each interrupt that waits, oldest first in each stream.

        They are read a page at a time. One that waits throughout is yielded exactly once.
        """
        await self.scope.each(Store.check_format)
        # All the first pages are read at once, so they share the size of one.
        first = max(PAGE // len(self.scope.stores), FEW)
        sources = [store.asked_updates(first) for store in self.scope]
        for source, first_page in zip(sources, await together(map(anext, sources)), strict=True):
            page: list[bytes] | None = first_page
            while page is not None:
                updates = (LogEntry.model_validate_json(raw).status_update for raw in page)
                # The index does not keep the order of those asked in one millisecond.
                for update in sorted(filter(None, updates), key=lambda u: position(u.offset)):
                    if self.scope.sees(update.stream, update.metadata.bridge.runtime):
                        yield update
                page = await anext(source, None)

    async def interrupt(self, request_id: str, *, runtime: str | None = None) -> StatusUpdate:
        """The asked update of one interrupt. If it does not wait, an `AnswerError` says why."""
        prompt = await requests.find(self.scope, request_id, runtime)
        if prompt.asked is None:
            raise requests.why_closed(prompt)
        return prompt.asked

    async def answer(
        self,
        request_id: str,
        reply: Reply | None = None,
        *,
        answers: Sequence[Sequence[str]] | None = None,
        message: str | None = None,
        answered_by: str | None = None,
        runtime: str | None = None,
        type: InterruptType | None = None,
        timeout: float = 10,
    ) -> None:
        """Answer an interrupt, and return once the runtime has taken the answer.

        A permission takes a `reply`, and a `message` for the agent to read. A question takes
        `answers`, a list of labels for each question, or the reply `reject`. `runtime` picks
        among runtimes that share the id, and `type` refuses an interrupt of the other type.

        The first answer wins, and repeating it is harmless. Raises an `AnswerError` otherwise:
        after any but `AnswerUnconfirmed`, this answer has no effect.
        """
        if (reply is None) == (answers is None):
            raise SettingError("give either a reply or answers")
        prompt = await requests.find(self.scope, request_id, runtime)
        self.scope.check("answer", prompt.store.stream)
        signer = self.scope.name_in(prompt.store.stream)
        if (signer or answered_by or "").strip().casefold().startswith(SIGNER):
            raise SettingError(f"answered_by: only the policy's own answers begin with {SIGNER!r}")
        implied: str | None = "permission" if reply else "question"
        if reply == "reject":
            implied = prompt.request.type  # Either type can be rejected.
        if type and type != prompt.request.type:
            implied = type
        try:
            answer = Answer.model_validate(
                {"request_id": request_id, "type": implied, "session_id": prompt.request.session}
                | {"reply": reply, "answers": answers, "message": message}
                | {"answered_by": signer or answered_by}
            )
        except ValidationError as error:
            raise SettingError(first_problem(error)) from None
        await Answering(prompt, answer, verified=signer is not None, via=self.scope.via).run(
            timeout
        )

    async def sessions(self, runtime: str | None = None) -> AsyncGenerator[Session, None]:
        """Yield each session, newest first, a page at a time. None is yielded twice."""
        from interrupt_bridge.client.sessions import Sessions

        after = None
        while True:
            page = await Sessions(self.scope).page(runtime, after, 100)
            for session in page.sessions:
                yield session
            if not (after := page.next):
                return

    async def history(
        self,
        since: datetime | timedelta | None = None,
        by: str | None = None,
        runtime: str | None = None,
    ) -> AsyncGenerator[HistoryRecord, None]:
        """Yield the record of each prompt that has been resolved, oldest first, a page at a time.

        `since` is a moment, or how long ago. `by` is the name of whoever answered. A damaged
        record is left out, with a warning in the log.
        """
        query = history.Query(
            datetime.now(UTC) - since if isinstance(since, timedelta) else since, by, runtime
        )
        async for page in history.pages(self.scope, query):
            for _, entry in page:
                yield HistoryRecord.model_validate_json(msgspec.json.encode(entry))

    async def history_complete_since(self) -> datetime | None:
        """From when no record is missing. None if no worker has begun a stream's history."""
        times = await self.scope.each(lambda store: store.meta_number("history_since"))
        return from_milliseconds(max(times)) if all(times) else None

    async def history_cut(self) -> int:
        """How many records went for lack of room, before their retention had ended."""
        return sum(await self.scope.each(lambda store: store.meta_number("history_cut")))

    # The rest is for this package's own screens, and is not public.

    @property
    def tasks(self) -> "Tasks":
        from interrupt_bridge.client.tasks import Tasks

        return Tasks(self.scope)

    def narrowed(self, scope: Scope) -> Self:
        """A client on the same connection, with a part of this one's scope."""
        client = copy(self)
        client.scope = scope
        return client

    def of_stream(self, stream: str) -> Self:
        return self.narrowed(self.scope.of_stream(stream))

    async def entries(self, after: After) -> AsyncGenerator[bytes, None]:
        """Like `subscribe` with artifacts, but yields each entry as its JSON bytes."""
        if isinstance(after, str):
            if after != OLDEST and len(self.scope.stores) > 1:
                raise SettingError("with several streams, an offset needs its stream's name")
            after = dict.fromkeys(self.scope.stores, after)
        after = after or {}
        for name, offset in after.items():
            if name not in self.scope.stores:
                raise SettingError(
                    f"there is an offset for {name!r}, which is not among the streams"
                )
            if not re.fullmatch(r"0|(0|[1-9][0-9]{0,17})-(0|[1-9][0-9]{0,17})", offset):
                raise SettingError(f"{offset!r} is not an offset such as 1767225600000-42, or 0")
        if len(after) < len(self.scope.stores):
            after = await self.offsets() | dict(after)
        return follow({log: after[log.stream] for log in self.scope})
