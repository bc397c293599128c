"""Searching the history, for a page of results or for a CSV file."""

import asyncio
import re
import unicodedata
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import chain
from time import monotonic
from typing import Any, Literal

import msgspec
from pydantic import Field, Json, field_validator
from starlette.responses import JSONResponse, Response, StreamingResponse

from interrupt_bridge.client.history import Page, Query, Resolved
from interrupt_bridge.client.history import csv_file as history_csv
from interrupt_bridge.client.history import pages as history_pages
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.gateway.api import cards
from interrupt_bridge.gateway.api.call import Call
from interrupt_bridge.heavy import in_background
from interrupt_bridge.lifecycle.records import ASK_TASK
from interrupt_contracts import api
from interrupt_contracts.events import MAX_ID_LENGTH
from interrupt_contracts.history import HistoryRecord

RECORDS = 30
SEARCH_SECONDS = 1.0
"""A search returns what it has after this long, and the page asks it to go on."""
MAX_SEARCH_CHARACTERS, MAX_SEARCH_WORDS = 1000, 50
_TERM = re.compile(r'"([^"]*)"?|(\S+)')
_EDGE = r"(?:(?<![a-z0-9])|(?![a-z0-9]))"
_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019", '"""\'\'')
"""A phone's keyboard curls them."""


class Search(api.Where):
    text: str = Field(
        "", max_length=MAX_SEARCH_CHARACTERS, description='Words, and "phrases in quotes".'
    )
    by: str = Field("", max_length=MAX_SEARCH_CHARACTERS, description="Who answered.")
    request_id: str = Field("", description="Only this prompt's newest record.")
    runtime: str = Field("", max_length=MAX_ID_LENGTH)
    outcome: Literal["", "allowed", "rejected", "answered", "expired"] = ""
    days: int = Field(0, ge=0, le=3650)
    before: Json[dict[str, api.Offset]] | None = Field(
        None, description="The last page's `before`, as JSON."
    )

    @field_validator("text")
    @classmethod
    def _few_words(cls, text: str) -> str:
        if len(text.split()) > MAX_SEARCH_WORDS:
            raise ValueError(f"a search has at most {MAX_SEARCH_WORDS} words")
        return text

    def query(self, unreadable: list[str]) -> Query:
        """Each damaged record that the reading skips is named in `unreadable`."""
        since = datetime.now(UTC) - timedelta(days=self.days) if self.days else None
        return Query(
            since,
            by=self.by or None,
            runtime=self.runtime or None,
            newest_first=True,
            on_unreadable=lambda stream, place: unreadable.append(f"{place} of stream {stream}"),
        )

    def finds(self, entry: Resolved) -> bool:
        if self.outcome not in ("", _outcome(entry)):
            return False
        if self.request_id not in ("", entry.request_id):
            return False
        if not self.terms:
            return True
        shown = [
            entry.runtime,
            entry.message or "",
            entry.subagent.get("title", "") if entry.subagent else "",
        ]
        shown += [*chain(*entry.answers or ()), *cards.texts(msgspec.json.decode(entry.details))]
        text = _folded("\0".join(shown))
        # A name is found only whole, so that `ada` does not find Adam's answers.
        whole = _folded(entry.answered_by or ""), _folded(entry.request_id)
        return all(term in whole or pattern.search(text) for term, pattern in self.terms)

    @cached_property
    def terms(self) -> list[tuple[str, re.Pattern[str]]]:
        """A word is found anywhere, and a phrase only as whole words. search.js does the same."""
        terms = []
        for phrase, word in _TERM.findall(_folded(self.text)):
            if term := phrase.strip() or word:
                pattern = r"\s+".join(map(re.escape, term.split()))
                if phrase:
                    pattern = f"{_EDGE}{pattern}{_EDGE}"
                terms.append((term, re.compile(pattern)))
        return terms


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_QUOTES)


class OnRecord(api.Model):
    runtimes: list[str]
    people: list[str]


class ShownRecord(HistoryRecord):
    details: dict[str, Any] = Field(  # type: ignore[assignment]
        description="A prompt's details, with `arguments` as text in place of `input`."
    )
    outcome: Literal["allowed", "rejected", "answered", "expired"]


class SearchResult(api.Model):
    records: list[ShownRecord]
    before: dict[str, str] | None = Field(description="Set if more may follow.")
    complete_since: datetime | None
    cut: str | None = Field(description="A sentence, if records were removed for lack of room.")
    unreadable: list[str] = Field(description="The damaged records that were left out.")


async def search(call: Call, search: Search) -> Response:
    before, unreadable = dict(search.before or {}), list[str]()
    records, more = await _search(call.bridge.within(search), search, before, unreadable)
    kept = await call.bridge.completeness(search)
    about = SearchResult(
        records=[],
        before=before if more else None,
        complete_since=kept.complete_since,
        cut=_cut(kept),
        unreadable=unreadable,
    ).model_dump(mode="json")
    # Records can be large, and were checked when they were read. So they pass by the model.
    return await in_background(
        lambda: JSONResponse(about | {"records": list(map(_record, records))})
    )


async def names(call: Call, where: api.Where) -> OnRecord:
    pairs = await call.names.on_record(call.bridge.within(where).scope)
    return OnRecord(
        runtimes=sorted({runtime for runtime, _ in pairs}),
        people=sorted({person for _, person in pairs if person}),
    )


async def as_csv(call: Call, search: Search) -> Response:
    client, unreadable = call.bridge.within(search), list[str]()
    cut = _cut(await call.bridge.completeness(search))

    async def lines() -> AsyncIterator[str | bytes]:
        yield "\ufeff" + history_csv.header()  # Without the mark, Excel does not read UTF-8.
        async for page in history_pages(client.scope, search.query(unreadable)):
            yield await in_background(partial(_csv_rows, search, page))
        for record in unreadable:
            yield history_csv.missing(f"Record {record} is damaged, and is left out.")
            await asyncio.sleep(0)
        if cut:
            yield history_csv.missing(cut)

    headers = {"Content-Disposition": 'attachment; filename="history.csv"'}
    return StreamingResponse(lines(), headers=headers, media_type="text/csv")


async def _search(
    client: Client, search: Search, before: dict[str, str], unreadable: list[str]
) -> tuple[list[Resolved], bool]:
    """Some records, and whether more may follow. `before` is moved on past what was looked at."""
    records, deadline = list[Resolved](), monotonic() + SEARCH_SECONDS
    async with aclosing(
        history_pages(client.scope, search.query(unreadable), dict(before))
    ) as pages:
        async for page in pages:
            matches = await in_background(partial(_matches, search, page))
            for (place, entry), is_match in zip(page, matches, strict=True):
                if len(records) == RECORDS:
                    return records, True
                before[entry.stream] = place
                records += [entry] if is_match else []
                if records and search.request_id:
                    return records, False
            if monotonic() > deadline:
                return records, True
    return records, False


def _cut(kept: api.Completeness) -> str | None:
    if kept.cut == 0:
        return None
    return (
        f"{f'{kept.cut:,}' if kept.cut else 'Some'} older record(s) were removed for lack of room."
    )


def _matches(search: Search, page: Page) -> list[bool]:
    return [search.finds(entry) for _, entry in page]


def _csv_rows(search: Search, page: Page) -> bytes:
    return history_csv.rows(entry for _, entry in page if search.finds(entry)).encode()


def _record(entry: Resolved) -> cards.Json:
    details = cards.for_page(msgspec.json.decode(entry.details))
    record = msgspec.structs.asdict(entry) | {"details": details, "outcome": _outcome(entry)}
    if entry.task_id.startswith(ASK_TASK):
        record["durable"] = True
    return record


def _outcome(entry: Resolved) -> str:
    if entry.reply in ("once", "always"):
        return "allowed"
    if entry.reply == "reject" or entry.resolution == "rejected":
        return "rejected"
    if entry.resolution != "expired" or entry.answers:
        return "answered"
    # A question's dismissal may have been sent, and have expired before it was confirmed.
    return "rejected" if entry.delivery else "expired"
