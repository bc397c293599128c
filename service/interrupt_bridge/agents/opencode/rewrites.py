"""Tells whether an approval would undo what was written to a file while the prompt waited.

A v1 edit works out the whole new file before it asks, and writes that however late the answer is.
"""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from interrupt_bridge.agents.kit import overwrites
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.opencode import losses, requests
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.runtime import NotSent
from interrupt_bridge.display.visible_text import digest
from interrupt_contracts.commands import Answer

MAX_REMEMBERED = 10_000


class Rewrites:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._asked: dict[str, dict[str, str | None]] = {}
        """By request: the digest of each file at stake, or None if it was not read in time.

        They are not published, since a digest would let a reader guess at a file such as `.env`.
        """

    async def remember(self, ask: Json, directory: str | None) -> None:
        request_id, files = text(ask, "id"), objects(ask, "files")
        if not files or request_id in self._asked:
            return
        if not text(member(ask, "metadata"), "diff"):
            # With no diff, an edit is applied to the file as it is then.
            files = [
                f for f in files if f["change"] == "delete" or losses.REPLACES in text(f, "note")
            ]
        self._asked[request_id] = digests = _at_stake(files)
        if len(self._asked) > MAX_REMEMBERED:
            del self._asked[next(iter(self._asked))]
        with suppress(TimeoutError):
            async with asyncio.timeout(losses.SECONDS):
                for path in digests:
                    if not await _was_written_since(request_id, path, directory):
                        digests[path] = await self._digest(path, directory)

    async def would_undo(self, answer: Answer, files: list[Json]) -> bool:
        request_id, directory = answer.request_id, answer.directory
        for path, before in self._asked.get(request_id, _at_stake(files)).items():
            if before is None:
                has_changed = await _was_written_since(request_id, path, directory)
            elif (now := await self._digest(path, directory)) is None:
                raise NotSent(f"OpenCode does not say what {request_id} would replace")
            else:
                has_changed = now not in (before, "")
            if has_changed:
                return True
        return False

    async def _digest(self, path: str, directory: str | None) -> str | None:
        """Empty if there is nothing to lose."""
        if (file := await losses.read(self._api, path, directory)) is None:
            return None
        content = text(file, "content")
        return content and digest(content.encode(errors="surrogatepass"))


def _at_stake(files: list[Json]) -> dict[str, str | None]:
    """`losses` looks after the files that are shown as new."""
    paths = (text(f, key) for f in files if f.get("change") != "add" for key in ("path", "to"))
    return dict.fromkeys(filter(None, paths))


async def _was_written_since(request_id: str, path: str, directory: str | None) -> bool:
    """Only a disk that we share with the server can tell."""
    with suppress(OSError, ValueError):
        status = asyncio.to_thread(Path(directory or "", path).stat)
        written = (await asyncio.wait_for(status, overwrites.DISK_SECONDS)).st_mtime
        # An id has whole milliseconds, and a time yet to come says nothing.
        return requests.made_at(request_id) + 0.001 < written <= time.time()
    return False
