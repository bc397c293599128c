"""Codex's changes to files, as a prompt shows them.

Codex calls a write over an existing file "add", and puts lines from the disk into its diffs. So
each file is looked at, and those lines are kept only if git tracks it.
"""

import asyncio

from interrupt_bridge.agents.kit import diffs, overwrites
from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.kit.offer import Unfit
from interrupt_bridge.agents.kit.overwrites import Effect
from interrupt_contracts.events import FileChange

MAX_FILES = 1000
MAX_CHARACTERS = 8 * 1024 * 1024
LOOK_SECONDS = 30.0


async def effects_of(changes: list[Json]) -> list[Effect]:
    if not changes:
        raise Unfit("its changes are unknown")
    if len(changes) > MAX_FILES:
        raise Unfit(f"it changes more than {MAX_FILES:,} files")
    effects, size = [], 0
    try:
        async with asyncio.timeout(LOOK_SECONDS):
            for change in changes:
                effects.append(await _effect_of(change))
                size += len(effects[-1].diff)
                if size > MAX_CHARACTERS:
                    raise Unfit("its diff is larger than 8 MiB")
    except TimeoutError:
        raise Unfit("the disk does not answer") from None
    return effects


async def _effect_of(change: Json) -> Effect:
    path, body, kind = text(change, "path"), text(change, "diff"), member(change, "kind")
    match kind.get("type"):
        case "add":
            return await overwrites.of_write(path, body)
        case "delete":
            return await overwrites.of_delete(path)
        case "update":
            return await _of_update(path, text(kind, "move_path"), body)
    raise Unfit("it has an unknown kind of change")


async def _of_update(path: str, to: str, body: str) -> Effect:
    hunks = body.removesuffix(f"\n\nMoved to: {to}") if to else body
    existing, link = await overwrites.look(path)
    note = None
    if existing and not existing.tracked:
        hunks, note = await overwrites.without_context(hunks)
    diff = (diffs.header(path, to or path) + hunks).removesuffix("\n") + "\n"
    if not to:
        note = overwrites.sentences(link, note)
        return Effect(FileChange(path=path, change="edit", note=note), diff)
    lost = await overwrites.of_move(path, to)
    note = overwrites.sentences(lost.file.note, note)
    return Effect(FileChange(path=path, change="move", to=to, note=note), lost.diff + diff)
