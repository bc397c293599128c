"""`Client`, the public way to follow and answer interrupts."""

import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Literal, Self, overload

import msgspec
from pydantic import ValidationError

from interrupt_bridge import settings
from interrupt_bridge.client import history, requests
from interrupt_bridge.client.answering import Answering
from interrupt_bridge.client.following import OLDEST, follow
from interrupt_bridge.client.grants import Grant
from interrupt_bridge.errors import SettingError
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.validation import first_problem
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import InterruptType, Reply
from interrupt_contracts.history import HistoryRecord
from interrupt_contracts.updates import ArtifactUpdate, LogEntry, StatusUpdate

After = Mapping[str, str] | str | None


class Client:
    """Follows and answers interrupts. Use it as `async with Client() as bridge:`.

    What is not given comes from `BRIDGE_REDIS_URL` and `BRIDGE_STREAM`, as for the commands.
    """

    def __init__(
        self, redis_url: str | None = None, *, streams: Sequence[str] | str | None = None
    ) -> None:
        names = [streams] if isinstance(streams, str) else streams
        given = settings.load(settings.RedisSettings, redis_url=redis_url, stream=names)
        self._connection = Connection(given.redis())
        self._mailboxes = {name: Mailbox(self._connection, name) for name in given.stream}
        self._sees: requests.Sees = requests.sees_all
        self._grant: Grant | None = None

    async def __aenter__(self) -> Self:
        await self._connection.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    async def offsets(self) -> dict[str, str]:
        """Where each stream's log ends now. Take this before `pending()` to miss nothing."""
        return {name: await reader.last_offset() for name, reader in self._mailboxes.items()}

    @overload
    def subscribe(
        self, after: After = None, *, artifacts: Literal[False] = False
    ) -> AsyncGenerator[StatusUpdate, None]: ...
    @overload
    def subscribe(
        self, after: After = None, *, artifacts: bool
    ) -> AsyncGenerator[StatusUpdate | ArtifactUpdate, None]: ...
    async def subscribe(
        self, after: After = None, *, artifacts: bool = False
    ) -> AsyncGenerator[StatusUpdate | ArtifactUpdate, None]:
        """Yield each update once and in its stream's order, across reconnects.

        `after` is `{update.stream: update.offset}` of the last updates handled; with one stream
        the offset alone will do. `"0"` is the oldest update kept. A stream with no offset begins
        at its end, when iteration starts. `artifacts` adds the agent's output.

        Raises `LogGap` rather than skip an update that the log no longer holds.
        """
        async with aclosing(follow(await self._starts(after))) as entries:
            async for raw in entries:
                if artifacts or not raw.startswith(b'{"artifactUpdate"'):
                    entry = LogEntry.model_validate_json(raw)
                    if update := entry.status_update or entry.artifact_update:
                        yield update

    async def pending(self) -> AsyncGenerator[StatusUpdate, None]:
        """Yield the asked update of each interrupt that waits, oldest first in each stream.

        They are read a page at a time. One that waits throughout is yielded exactly once.
        """
        for reader in self._mailboxes.values():
            await reader.check_format()
            async for page in reader.asked_updates():
                updates = (LogEntry.model_validate_json(raw).status_update for raw in page)
                # The index does not keep the order of those asked in one millisecond.
                for update in sorted(filter(None, updates), key=lambda u: position(u.offset)):
                    if self._sees(update.stream, update.metadata.bridge.runtime):
                        yield update

    async def interrupt(self, request_id: str, *, runtime: str | None = None) -> StatusUpdate:
        """The asked update of one interrupt. If it does not wait, an `AnswerError` says why."""
        found = await requests.find(self._mailboxes.values(), self._sees, request_id, runtime)
        if found.asked is None:
            raise requests.why_closed(found)
        return found.asked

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
        found = await requests.find(self._mailboxes.values(), self._sees, request_id, runtime)
        signer = None
        if self._grant:
            self._grant.check("answer", found.mailbox.stream)
            signer = self._grant.tokens[found.mailbox.stream].name
        implied = found.request.type if reply == "reject" else "permission" if reply else "question"
        if type and type != found.request.type:
            implied = type
        try:
            answer = Answer.model_validate(
                {"request_id": request_id, "type": implied, "session_id": found.request.session}
                | {"reply": reply, "answers": answers, "message": message}
                | {"answered_by": signer or answered_by}
            )
        except ValidationError as error:
            raise SettingError(first_problem(error)) from None
        await Answering(found, answer, verified=signer is not None).run(timeout)

    async def history(
        self,
        *,
        since: datetime | timedelta | None = None,
        by: str | None = None,
        runtime: str | None = None,
    ) -> AsyncGenerator[HistoryRecord, None]:
        """Yield the record of each prompt that has been resolved, oldest first, a page at a time.

        `since` is a moment, or how long ago. `by` is the name of whoever answered.
        """
        query = history.Query(
            datetime.now(UTC) - since if isinstance(since, timedelta) else since, by, runtime
        )
        async for page in history.pages(self._mailboxes.values(), self._sees, query):
            for _, entry in page:
                yield HistoryRecord.model_validate_json(msgspec.json.encode(entry))

    async def history_complete_since(self) -> datetime | None:
        """From when no record is missing. None if a stream's workers keep no history just now."""
        return await history.complete_since(self._mailboxes.values())

    async def _starts(self, after: After) -> dict[Reader, str]:
        if isinstance(after, str):
            if after != OLDEST and len(self._mailboxes) > 1:
                raise SettingError("with several streams, an offset needs its stream's name")
            after = dict.fromkeys(self._mailboxes, after)
        after = after or {}
        for name, offset in after.items():
            if name not in self._mailboxes:
                raise SettingError(
                    f"there is an offset for {name!r}, which is not among the streams"
                )
            if not re.fullmatch(r"0|(0|[1-9][0-9]{0,17})-(0|[1-9][0-9]{0,17})", offset):
                raise SettingError(f"{offset!r} is not an offset such as 1767225600000-42, or 0")
        return {
            reader: after.get(name) or await reader.last_offset()
            for name, reader in self._mailboxes.items()
        }
