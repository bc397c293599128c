"""Completes OpenCode's asks. Many name only a permission, and leave out what the call will do."""

import asyncio
import re
from contextlib import suppress

from interrupt_bridge.agents.kit import diffs, overwrites
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.opencode import links, losses
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.runtime import RuntimeFailure
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES
from interrupt_bridge.timing import LOOKUP_SECONDS

Call = tuple[str, Json]
"""A tool's name, and its arguments."""

EDITORS = ("edit", "write", "apply_patch")
CONTENT = ("oldString", "newString", "content", "patchText")
"""The arguments of an edit that its diff shows."""
CHANGES = {"add": "add", "update": "edit", "delete": "delete", "move": "move"}
_PATCH_HEADER = re.compile(
    r"^\*\*\* (Add|Update|Delete) File:(.+)$(?:\n\*\*\* Move to:(.+)$)?", re.MULTILINE
)
V1_ALWAYS = (
    "Whatever matches, with `*` for anything, runs unasked in every session and under every agent"
    " of this directory, even where a rule denies it, until OpenCode restarts. Matching prompts"
    " that wait in this session are approved too."
)
V2_ALWAYS = (
    "The rule is saved for this project: whatever matches, with `*` for anything, runs unasked in"
    " every later session. Matching prompts that wait are approved too."
)
REJECT = "OpenCode also rejects any other permission that waits in this session."


def with_meanings(ask: Json) -> Json:
    """A permission's properties, with what its replies do beyond this call."""
    ask = ask | {"rejectMeans": REJECT}
    if not (ask.get("always") or ask.get("save")):
        return ask | {"replies": ["once", "reject"]}  # It would save nothing.
    return ask | {"alwaysMeans": V2_ALWAYS if "action" in ask else V1_ALWAYS}


async def completed(api: Api, ask: Json, directory: str | None) -> Json:
    """A permission's properties, with the call's arguments, files and working directory."""
    call = None
    # A session's stored call is the one that runs. Its arguments may arrive just after the ask.
    with suppress(TimeoutError, RuntimeFailure, LookupError, TypeError):
        async with asyncio.timeout(LOOKUP_SECONDS):
            async for _ in polls():
                if call := await _stored_call(api, ask):
                    break
    if call is None:
        return (
            ask if "input" in member(ask, "metadata") else await without_call(api, ask, directory)
        )
    tool, arguments = call
    files, metadata = await _with_files(api, call, member(ask, "metadata"), directory)
    added: Json = {"files": files or None}
    if tool != (ask.get("permission") or ask.get("action")):
        metadata.setdefault("tool", tool)
    if tool == "bash" and isinstance(arguments.get("command"), str):
        metadata.setdefault("command", arguments["command"])
        if isinstance(workdir := arguments.get("workdir"), str):
            absolute = workdir.startswith("/") or not directory
            added["directory"] = workdir if absolute else f"{directory}/{workdir}"
    if tool in EDITORS and (diff := metadata.get("diff")):
        # Without its unchanged lines, the diff of a write no longer tells all that is written.
        partial = tool == "write" and diff != ask["metadata"]["diff"]
        if diffs.is_shown_whole(diff) and not partial:
            arguments = {name: value for name, value in arguments.items() if name not in CONTENT}
    if len(ascii(arguments)) > MAX_ENTRY_BYTES // 4:
        # With them, the ask might be a dead letter.
        return ask | added | {"inputUnknown": True, "metadata": metadata}
    return ask | added | {"input": arguments, "metadata": metadata}


async def without_call(api: Api, ask: Json, directory: str | None) -> Json:
    """A permission's properties, if the call's arguments cannot be had or cannot be shown."""
    ask, metadata = ask | {"inputUnknown": True}, member(ask, "metadata")
    if ask.get("permission") != "edit" or not text(metadata, "diff"):
        return ask
    # An edit cannot be told from a write, whose diff has all the old lines.
    tool = "apply_patch" if objects(metadata, "files") else "write"
    files, metadata = await _with_files(api, (tool, {}), metadata, directory)
    return ask | {"files": files or None, "metadata": metadata}


async def _with_files(
    api: Api, call: Call, metadata: Json, directory: str | None
) -> tuple[list[Json], Json]:
    """The call's files, and the ask's metadata as it may be published."""
    tool, arguments = call
    listed = _files(tool, arguments, metadata)
    # A write counts as an edit if no diff says that its file is new.
    existing = [str(each["path"]) for each in listed if each["change"] != "add" and tool != "write"]
    files = await losses.with_notes(api, listed, directory, tool)
    if files and text(metadata, "diff"):
        diff = await _publishable_diff(tool, metadata, files)
        # These repeat what `files` and the diff say.
        metadata = {k: v for k, v in metadata.items() if k not in ("files", "filepath")}
        metadata["diff"] = diff
    read = arguments if tool == "read" else {}
    return files, metadata | await links.note(files, read, existing, directory)


async def _publishable_diff(tool: str, metadata: Json, files: list[Json]) -> str:
    """OpenCode's diffs have the old lines of any file, such as `.env`."""
    patches = [text(each, "patch") for each in objects(metadata, "files")]
    patches = patches if len(patches) == len(files) and all(patches) else [metadata["diff"]]
    changed = False
    for number, (file, patch) in enumerate(zip(files, patches, strict=False)):
        if await losses.may_be_published(file["path"], patch):
            continue
        changed = True
        if tool == "write" or file["change"] == "delete":
            patches[number], count = losses.without_old_lines(patch)
            lost = file.get("note") or f"Old lines: {count:,}."
            file["note"] = f"{lost} Old lines are shown only where git is known to track a file."
        else:
            patches[number], hidden = await overwrites.without_context(patch)
            if hidden:
                file["note"] = overwrites.sentences(file.get("note"), hidden)
    return "\n".join(patches) if changed else str(metadata["diff"])


async def _stored_call(api: Api, ask: Json) -> Call | None:
    session = ask["sessionID"]
    if source := ask.get("source"):
        stored = await api.get("api", "session", session, "message", source["messageID"])
        parts = [part for part in stored["data"]["content"] if part.get("id") == source["callID"]]
    elif source := ask.get("tool"):
        stored = await api.get("session", session, "message", source["messageID"])
        parts = [part for part in stored["parts"] if part.get("callID") == source["callID"]]
    elif ask["permission"] == "task":
        # A command's subtask asks without naming its call, which is the session's latest.
        parts = (await api.get("session", session, "message", limit=1))[0]["parts"]
        parts = [part for part in parts if part.get("tool") == "task"]
    else:
        raise LookupError
    if len(parts) > 1:
        raise LookupError  # A model can reuse a call's id, and the wrong arguments would mislead.
    if parts and parts[0]["state"]["status"] != "pending":
        return parts[0].get("tool") or parts[0]["name"], dict(parts[0]["state"]["input"])
    return None


def _files(tool: str, arguments: Json, metadata: Json) -> list[Json]:
    if tool == "apply_patch":
        if listed := metadata.get("files"):
            changes = [(f.get("type"), f.get("filePath"), f.get("movePath")) for f in listed]
        else:
            headers = _PATCH_HEADER.findall(str(arguments.get("patchText")))
            changes = [(how.lower(), path.strip(), to.strip()) for how, path, to in headers]
        return [
            {"path": path, "change": "move", "to": to}
            if to
            else {"path": path, "change": CHANGES.get(how, "edit")}
            for how, path, to in changes
        ]
    path = metadata.get("filepath") or arguments.get("filePath") or arguments.get("path")
    if tool not in EDITORS or not path:
        return []
    return [{"path": path, "change": "add" if "\n@@ -0,0 " in metadata.get("diff", "") else "edit"}]
