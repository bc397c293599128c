"""What a write, a patch or a move would lose. OpenCode's patch calls an overwrite a new file.

The server may be on another machine, so it is asked what its disk holds.
"""

import asyncio
from base64 import b64decode
from contextlib import suppress
from pathlib import PurePosixPath

from interrupt_bridge.agents.kit import overwrites
from interrupt_bridge.agents.kit.json_fields import Json, text
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.runtime import NotSent, RuntimeFailure
from interrupt_contracts.commands import Answer

SECONDS = 3.0
REPLACES = "Replaces a"
UNKNOWN = "If a file is there, it is replaced. The bridge could not look."
OLD_MARKS = ("-", " ")


async def with_notes(api: Api, files: list[Json], directory: str | None, tool: str) -> list[Json]:
    """Each file that would replace another gets a `note` that says so."""
    noted = list(files)
    targets = {
        number: each.get("to") or each["path"]
        for number, each in enumerate(files)
        if each["change"] in ("add", "move") or tool == "write"
    }
    notes: dict[int, str | None] = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(SECONDS):
            for number, path in targets.items():
                notes[number] = await _note(api, str(path), directory)
    for number in targets:
        if note := notes.get(number, UNKNOWN):
            change = "move" if files[number].get("to") else "edit"
            noted[number] = files[number] | {"change": change, "note": note}
        elif tool == "write":
            noted[number] = files[number] | {"change": "add"}
    return noted


async def replaces_more(api: Api, answer: Answer, files: list[Json]) -> bool:
    """Whether the call would now replace more than these files of its prompt say."""
    for file in files:
        shown = text(file, "note")
        if UNKNOWN not in shown and (file.get("change") in ("add", "move") or REPLACES in shown):
            now = await _note(api, text(file, "to") or text(file, "path"), answer.directory)
            if now == UNKNOWN:
                raise NotSent(f"OpenCode does not say what {answer.request_id} would replace")
            if now and now not in shown:
                return True
    return False


async def may_be_published(path: str, diff: str) -> bool:
    """A diff's old lines may, if this machine has the file too, with them, and git tracks it."""
    lines = diff.partition("\n@@")[2].split("\n")[1:]
    if not (old := [line[1:].strip() for line in lines if line.startswith(OLD_MARKS)]):
        return True
    here, _ = await overwrites.look(path)
    known = {line.strip() for line in (here.text or "").split("\n")} if here else set()
    return bool(here and here.tracked and known.issuperset(old))


def without_old_lines(diff: str) -> tuple[str, int]:
    """The diff of a whole file, and how many old lines were taken out of it."""
    header, mark, hunks = diff.partition("\n@@")
    lines = (mark + hunks).split("\n")
    new = [line for line in lines if not line.startswith(OLD_MARKS)]
    return header + "\n".join(new), len(lines) - len(new)


async def read(api: Api, path: str, directory: str | None) -> Json | None:
    """The file as the server has it, or None if the server does not say."""
    whole = PurePosixPath(directory or "", path)
    if not directory or ".." in whole.parts or not whole.is_relative_to(directory):
        return None  # OpenCode reads only within the project.
    with suppress(RuntimeFailure, ValueError):
        relative = str(whole.relative_to(directory))
        file = await api.get("file", "content", path=relative, directory=directory)
        return file if isinstance(file, dict) else None
    return None


async def _note(api: Api, path: str, directory: str | None) -> str | None:
    if (file := await read(api, path, directory)) is None:
        return UNKNOWN
    if file.get("type") == "binary":
        with suppress(ValueError):
            return f"{REPLACES} binary file of {len(b64decode(text(file, 'content'))):,} bytes."
        return UNKNOWN
    # A file that is missing reads as an empty one. Blank lines at either end are not counted.
    if not (content := text(file, "content")):
        return None
    count = content.count("\n") + 1
    return f"{REPLACES} file of {count:,} line{'s' * (count > 1)}."
