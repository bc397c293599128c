"""Where a call's paths lead. OpenCode does not say, so only a disk that we share can tell."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from interrupt_bridge.agents.kit import overwrites
from interrupt_bridge.agents.kit.json_fields import Json, text


async def note(files: list[Json], read: Json, existing: list[str], directory: str | None) -> Json:
    """Add each link to its file's `note`, and return what else the prompt must say.

    `read` has the arguments of a read, and `existing` the paths that the server's disk has.
    """
    path = text(read, "filePath") or text(read, "path")
    if not (files or path):
        return {}
    for file in files:
        paths = filter(None, (text(file, "path"), text(file, "to")))
        links = [await overwrites.link_note(each, directory) for each in paths]
        if any(links):
            file["note"] = overwrites.sentences(*links, file.get("note"))
    said = await overwrites.links_of_read([path] if path else [], directory)
    return (
        said if await _are_here([path, *existing], directory) else said | {"links_unchecked": True}
    )


async def _are_here(paths: list[str], directory: str | None) -> bool:
    """The server may be on another machine, or in a container."""
    if directory:
        found = (os.path.lexists(Path(directory, path)) for path in ("", *paths))
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.to_thread(all, found), overwrites.DISK_SECONDS)
    return False
