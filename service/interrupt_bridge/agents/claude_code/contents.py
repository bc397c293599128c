"""What a call would change or carry out, where its arguments alone do not say."""

import asyncio
from dataclasses import replace
from pathlib import PurePath

from interrupt_bridge.agents.kit import diffs, overwrites
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, parse_object, text
from interrupt_bridge.agents.kit.overwrites import Effect, Existing
from interrupt_bridge.events.builders import Permission
from interrupt_contracts.events import FileChange

SCRIPT_ENDINGS = (".js", ".mjs", ".ts")


async def permission(event: Json) -> Permission:
    tool, arguments = text(event, "tool_name"), member(event, "tool_input")
    directory = text(event, "cwd")
    path = text(arguments, "file_path") or text(arguments, "notebook_path")
    subject = path or text(arguments, "url")
    # The session's directory is that of its latest hook, which may be a subagent's elsewhere.
    ask = Permission(
        tool, patterns=[subject] if subject else [], input=arguments, directory=directory or None
    )
    match tool:
        case "Bash" if command := text(arguments, "command"):
            return replace(ask, command=command, input=_without(arguments, "command"))
        case "Write" if path:
            effect = await overwrites.of_write(
                path, text(arguments, "content"), directory=directory
            )
            return _with_effect(ask, effect, arguments, "content")
        case "Edit" if path:
            effect = await _of_edit(path, arguments, directory)
            return _with_effect(ask, effect, arguments, "old_string", "new_string")
        case "NotebookEdit" if path:
            return _with_effect(ask, await _of_cell(path, arguments, directory), arguments)
        case "Read" | "Grep" | "Glob" if read := path or text(arguments, "path"):
            return replace(ask, input=arguments | await overwrites.links_of_read([read], directory))
        case "ExitPlanMode":
            plan = text(arguments, "plan") or await _plan(
                text(arguments, "planFilePath"), directory
            )
            return _with_text(replace(ask, patterns=["leave plan mode"]), "plan", plan)
        case "Workflow":
            file = text(arguments, "scriptPath")
            script = await _script(file, directory) if file else text(arguments, "script")
            return _with_text(ask, "script", script)
    return ask


def _with_effect(ask: Permission, effect: Effect, arguments: Json, *in_diff: str) -> Permission:
    rest = _without(arguments, *in_diff) if diffs.is_shown_whole(effect.diff) else arguments
    return replace(ask, diff=effect.diff or None, files=[effect.file], input=rest)


def _with_text(ask: Permission, name: str, content: str | None) -> Permission:
    if not content:
        return replace(ask, input_unknown=True)
    return replace(ask, input={**(ask.input or {}), name: content})


async def _of_edit(path: str, arguments: Json, directory: str) -> Effect:
    old, new = text(arguments, "old_string"), text(arguments, "new_string")
    if not old:
        return await overwrites.of_write(path, new, directory=directory)
    existing, link = await overwrites.look(path, directory=directory)
    repeats = None
    if arguments.get("replace_all"):
        # Claude Code also matches loosely, such as across kinds of line end.
        count = (existing.text or "").replace("\r\n", "\n").count(old) if existing else 0
        where = f"at each of its {count:,} places" if count > 1 else "wherever it occurs"
        repeats = f"Replaces this text {where} in the file."
    file = FileChange(path=path, change="edit", note=overwrites.sentences(link, repeats))
    return Effect(file, diff=await asyncio.to_thread(diffs.unified, path, old, new))


async def _of_cell(path: str, arguments: Json, directory: str) -> Effect:
    existing, link = await overwrites.look(path, directory=directory)
    mode, loss, diff = text(arguments, "edit_mode"), None, ""
    if existing and mode != "insert":
        verb = "Deletes" if mode == "delete" else "Replaces"
        source = await asyncio.to_thread(_cell_source, existing, text(arguments, "cell_id"))
        if source is None:
            loss = f"{verb} a cell that the bridge could not read, and its outputs."
        else:
            loss = f"{verb} a cell of {overwrites.lines_in(source.encode(errors='replace'))}"
            loss += ", and its outputs."
            new = "" if mode == "delete" else text(arguments, "new_source")
            if existing.tracked:
                diff = await asyncio.to_thread(diffs.unified, path, source, new)
    return Effect(FileChange(path=path, change="edit", note=overwrites.sentences(link, loss)), diff)


def _cell_source(notebook: Existing, cell_id: str) -> str | None:
    """A cell is named by its id, or else as `cell-N`."""
    cells = objects(parse_object((notebook.text or "").encode()), "cells")
    by_name = {f"cell-{number}": cell for number, cell in enumerate(cells)}
    by_name |= {text(cell, "id"): cell for cell in reversed(cells) if text(cell, "id")}
    source = by_name.get(cell_id, {}).get("source")
    if isinstance(source, list):
        return "".join(map(str, source))
    return source if isinstance(source, str) else None


async def _plan(path: str, directory: str) -> str | None:
    """The model can name any path, so only what may well be a plan is read and published."""
    real = await overwrites.real_path(path, directory) or ""
    in_project = bool(directory) and PurePath(real).is_relative_to(directory)
    is_plan = real.endswith(".md") and (in_project or "plan" in real.lower())
    return await _text_of(real) if is_plan else None


async def _script(path: str, directory: str) -> str | None:
    real = await overwrites.real_path(path, directory) or ""
    return await _text_of(real) if real.endswith(SCRIPT_ENDINGS) else None


async def _text_of(path: str) -> str | None:
    existing, _ = await overwrites.look(path)
    return existing.text if existing else None


def _without(arguments: Json, *names: str) -> Json:
    return {name: value for name, value in arguments.items() if name not in names}
