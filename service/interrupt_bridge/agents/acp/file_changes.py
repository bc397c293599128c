"""What a call does to files, and the plan that it names. The agent is on this machine, so its
account is checked against the disk: agents call an overwrite a new file, and a move an edit.
"""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Literal

from interrupt_bridge.agents.acp.tool_calls import NEW, OLD, PATHS, ToolCall, first_text
from interrupt_bridge.agents.kit import diffs, overwrites
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.offer import Unfit
from interrupt_bridge.events.builders import Permission
from interrupt_contracts.events import FileChange

MAX_FILES = 200
PLAN_SUFFIXES = (".md", ".markdown", ".txt")
"""The plan is published, so a path such as `.env` must not pass for one."""
STALE = "The file has changed since the agent asked, and this edit may undo those changes."
"""Copilot works out the whole new file before it asks, and other agents may too."""
_PLAN_KEY = re.compile(r"plan_?(file_?)?(path|file|name)", re.IGNORECASE)
_PLAN_TITLE = re.compile(r"\bplan\b[^/]{0,100} (/.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Change:
    how: Literal["write", "edit", "delete", "move"]
    path: str
    old: str | None = None
    new: str | None = None
    to: str = ""


def changes_of(call: ToolCall) -> list[Change]:
    kind, raw, places = text(call.known, "kind"), member(call.known, "rawInput"), call.paths
    if max(len(call.diffs), len(places)) > MAX_FILES:
        raise Unfit(f"it names more than {MAX_FILES} files")
    changes = [_of_block(block, call) for block in call.diffs]
    if not changes and kind in ("edit", "delete", "move"):
        changes = _of_arguments(kind, raw, places)
    named = {each.path for each in changes} | {each.to for each in changes}
    others = [path for path in places if path not in named]
    # Codex gives a moved file's old path as a location, and its new one in the diff.
    moved = [n for n, each in enumerate(changes) if each.how == "edit" and each.path not in places]
    if call.diffs and others and len(moved) == len(others):
        for number, source in zip(moved, others, strict=True):
            changes[number] = replace(
                changes[number], how="move", path=source, to=changes[number].path
            )
    elif kind in ("edit", "delete"):
        changes += [Change("edit" if kind == "edit" else "delete", path) for path in others]
    return changes


async def with_changes(
    ask: Permission, changes: list[Change], directory: str | None, first_seen: dict[str, int]
) -> Permission:
    """`first_seen` keeps a hash of each edited file, from one call for a request to the next."""
    effects = [await _effect(each, directory, first_seen) for each in changes]
    diff = "".join(each.diff for each in effects)
    files: dict[str, FileChange] = {}
    for each in effects:
        if each.file.note or each.file.path not in files:
            files[each.file.path] = each.file
    arguments = dict(ask.input or {})
    if any(each.how in ("write", "delete") for each in changes):
        arguments.pop("diff", None)  # The agent's own has the old lines of any file.
    elif text(arguments, "diff") and not await _are_tracked(changes, directory):
        arguments["diff"], _ = await overwrites.without_context(arguments["diff"])
    if diff and diffs.is_shown_whole(diff):
        shown = [side for each in changes for side in (each.old, each.new) if side is not None]
        arguments = {k: v for k, v in arguments.items() if k not in (*OLD, *NEW) or v not in shown}
    return replace(
        ask,
        files=list(files.values()),
        diff=diff or None,
        input=arguments or None,
        input_unknown=ask.input_unknown and not diff,
    )


def paths_read(call: ToolCall) -> list[str]:
    if text(call.known, "kind") not in ("read", "search") and call.name.casefold() != "read":
        return []
    raw = member(call.known, "rawInput")
    named = [text(raw, key) for key in (*PATHS, "absolute_path")]
    return list(dict.fromkeys(filter(None, [*named, *call.paths])))


async def with_links(ask: Permission, paths: list[str], directory: str | None) -> Permission:
    links = await overwrites.links_of_read(paths, directory)
    return replace(ask, input={**(ask.input or {}), **links}) if links else ask


def plan_path(call: ToolCall) -> str | None:
    """Where the plan is, if the call asks to approve one and does not give its text."""
    raw, kind = member(call.known, "rawInput"), text(call.known, "kind")
    if text(raw, "plan").strip() or kind not in ("switch_mode", "other", "think", ""):
        return None
    named = [value for key, value in raw.items() if _PLAN_KEY.fullmatch(key)]
    title = text(call.known, "title")[:5000]
    if match := _PLAN_TITLE.search(title):
        named.insert(0, match[1])
    if kind == "switch_mode" or re.search(r"(?<![a-z])plan(?![a-z])", title.lower()):
        links = (text(member(each, "content"), "uri") for each in objects(call.known, "content"))
        more = [first_text(raw, PATHS), *call.paths, *(u.removeprefix("file://") for u in links)]
        named += [path for path in more if path and path.endswith(PLAN_SUFFIXES)]
    return next((path for path in named if isinstance(path, str) and path), None)


async def with_plan(ask: Permission, path: str, directory: str | None) -> Permission:
    plan, _ = await overwrites.look(path, directory=directory)
    real = await overwrites.real_path(path, directory)
    if plan and plan.text is not None and real and real.endswith(PLAN_SUFFIXES):
        return replace(ask, input={**(ask.input or {}), "plan": plan.text}, input_unknown=False)
    note = f"The plan in {path} is not shown: it is no readable text or Markdown file within 1 MiB."
    return replace(ask, input={**(ask.input or {}), "warning": note}, input_unknown=True)


def _of_block(block: Json, call: ToolCall) -> Change:
    path, old, new = text(block, "path"), text(block, "oldText"), text(block, "newText")
    kind = member(block, "_meta").get("kind")
    # Gemini names its tool in the call's id alone, and calls emptying a file a delete.
    tool = text(call.known, "toolCallId").partition("__")[0]
    if kind == "delete" and tool not in ("write_file", "replace"):
        return Change("delete", path)
    if not old or tool == "write_file" or member(call.known, "rawInput").get("content") == new:
        return Change("write", path, new=new)
    return Change("edit", path, old, new)


def _of_arguments(kind: str, raw: Json, places: list[str]) -> list[Change]:
    source = first_text(raw, ("source_path", "source", "from", "old_path"))
    to = first_text(raw, ("destination_path", "destination", "to", "new_path"))
    if source and to:
        return [Change("move", source, to=to)]
    if kind == "move":
        return [Change("move", places[0], to=places[1])] if len(places) == 2 else []
    path = first_text(raw, PATHS) or ""
    if len(places) == 1 and places[0].endswith(path.removeprefix("./")):
        path = places[0]
    old, new = first_text(raw, OLD), first_text(raw, NEW)
    if path and kind == "delete":
        return [Change("delete", path)]
    if not path or new is None:
        return []
    return [Change("edit", path, old, new) if old else Change("write", path, new=new)]


async def _effect(
    change: Change, directory: str | None, first_seen: dict[str, int]
) -> overwrites.Effect:
    path, old, new = change.path, change.old, change.new
    if change.how == "write":
        return await overwrites.of_write(path, new, directory=directory)
    if change.how == "delete":
        return await overwrites.of_delete(path, directory=directory)
    diff = await asyncio.to_thread(diffs.unified, path, old, new) if old else ""
    there, link = await overwrites.look(path, directory=directory)
    content = hash(there and (there.text or there.words))
    stale = STALE if first_seen.setdefault(path, content) != content else None
    hidden = differs = None
    if there and not there.tracked:
        diff, hidden = await overwrites.without_context(diff)
    if change.how == "move":
        moved = await overwrites.of_move(path, change.to, directory=directory)
        note = overwrites.sentences(moved.file.note, stale, hidden)
        return overwrites.Effect(moved.file.model_copy(update={"note": note}), diff + moved.diff)
    if old and there and there.text and _unix(old) not in _unix(there.text):
        differs = f"The old text in the diff is not in the file. This may replace {there.words}."
    note = overwrites.sentences(link, differs, stale, hidden)
    return overwrites.Effect(FileChange(path=path, change="edit", note=note), diff)


async def _are_tracked(changes: list[Change], directory: str | None) -> bool:
    found = [await overwrites.look(each.path, directory=directory) for each in changes]
    return all(there and there.tracked for there, _ in found)


def _unix(content: str) -> str:
    return content.replace("\r\n", "\n")
