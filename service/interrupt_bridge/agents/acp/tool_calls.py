"""What a tool call will do, gathered from the places where different agents say it."""

import re
import shlex
from dataclasses import dataclass, field

from interrupt_bridge.event_builders import Permission
from interrupt_bridge.lifecycle.details import MAX_DIFF_BYTES
from interrupt_bridge.runtimes import diffs
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_contracts.events import FileChange

CONTENT_ARGUMENTS = ("old_string", "new_string", "oldString", "newString", "content", "diff")
_GEMINI_DIRECTORY = re.compile(r"\[in ([^\]]+)\]")


@dataclass
class ToolCall:
    known: Json = field(default_factory=dict)

    def merge(self, news: Json) -> None:
        """Codex gives an edit's diff only in the call's first announcement, for instance."""
        had, self.known = self.known, self.known | {k: v for k, v in news.items() if v}
        for name in ("rawInput", "_meta"):
            if member(had, name) and member(news, name):
                self.known[name] = had[name] | news[name]
        if not _diffs(self.known) and (earlier := _diffs(had)):
            self.known["content"] = [*earlier, *objects(self.known, "content")]

    @property
    def name(self) -> str:
        known, meta = self.known, member(self.known, "_meta")
        own = text(member(meta, "reasonix.io"), "tool") or text(
            member(meta, "claudeCode"), "toolName"
        )
        return text(known, "name") or own or text(known, "kind") or "tool"

    @property
    def parent(self) -> str:
        """The call that started the subagent which makes this one."""
        return text(member(self.known, "_meta", "claudeCode"), "parentToolUseId")

    @property
    def words(self) -> str:
        blocks = (member(each, "content") for each in objects(self.known, "content"))
        return "\n".join(filter(None, (text(block, "text") for block in blocks)))

    def as_permission(self, directory: str | None) -> Permission:
        raw, title = self.known.get("rawInput"), text(self.known, "title")
        arguments = dict(raw) if isinstance(raw, dict) else {} if raw is None else {"input": raw}
        command = _command(arguments.get("command"))
        if command is None and text(self.known, "kind") == "execute" and raw is None:
            command = title or None  # Gemini gives it nowhere else.
        files, diff = self._changes(arguments)
        # A diff that is shown whole makes these a repeat. So does one too large to show either way.
        if diff and (diffs.is_shown_whole(diff) or len(diff) >= 16 * MAX_DIFF_BYTES):
            arguments = {k: v for k, v in arguments.items() if k not in CONTENT_ARGUMENTS}
        for name, value in self._other_content(files).items():
            if value and value not in arguments.values():
                arguments[f"agent.{name}" if name in arguments else name] = value
        return Permission(
            self.name,
            command,
            patterns=[title.removeprefix(f"{self.name} ")] if title else [],
            diff=diff or None,
            input=arguments or None,
            files=files,
            directory=self._directory(directory),
            input_unknown=raw is None and command is None and not diff,
        )

    def _changes(self, arguments: Json) -> tuple[list[FileChange], str]:
        paths = [path for each in objects(self.known, "locations") if (path := text(each, "path"))]
        kind = text(self.known, "kind")
        edits = [_edit_of(block) for block in _diffs(self.known)]
        if not edits and kind == "edit":
            path = text(arguments, "path") or text(arguments, "file_path")
            path = paths[0] if len(paths) == 1 else path
            if "old_string" in arguments and isinstance(new := arguments.get("new_string"), str):
                edits = [(FileChange(path=path, change="edit"), text(arguments, "old_string"), new)]
            elif isinstance(new := arguments.get("content"), str):
                # The file may exist, and only the agent knows what it holds.
                edits = [(FileChange(path=path, change="edit"), "", new)]
                arguments.setdefault("note", "This replaces all that the file holds now.")
        files = list({file.path: file for file, _, _ in edits}.values())
        if kind in ("edit", "delete"):
            named = {file.path for file in files}
            others = ({"path": path, "change": kind} for path in paths if path not in named)
            files += map(FileChange.model_validate, others)
        return files, "".join(diffs.unified(file.path, old, new) for file, old, new in edits)

    def _other_content(self, files: list[FileChange]) -> Json:
        shown = {file.path for file in files}
        paths = [text(each, "path") for each in objects(self.known, "locations")]
        rest = [
            each
            for each in objects(self.known, "content")
            if each.get("type") not in ("diff", "terminal")
            and not text(member(each, "content"), "text")
        ]
        places = [path for path in paths if path not in shown]
        return {"description": self.words, "locations": places, "attachments": rest}

    def _directory(self, session: str | None) -> str | None:
        raw, meta = member(self.known, "rawInput"), member(self.known, "_meta", "reasonix.io")
        own = text(raw, "cwd") or text(raw, "workdir") or text(meta, "cwd")
        if not own and not raw and (match := _GEMINI_DIRECTORY.match(self.words)):
            own = match[1]
        return f"{session}/{own}" if own and session and not own.startswith("/") else own or None


def _diffs(call: Json) -> list[Json]:
    return [each for each in objects(call, "content") if each.get("type") == "diff"]


def _edit_of(block: Json) -> tuple[FileChange, str | None, str | None]:
    path, new, kind = (
        text(block, "path"),
        text(block, "newText"),
        member(block, "_meta").get("kind"),
    )
    old = block["oldText"] if isinstance(block.get("oldText"), str) else None
    if kind == "delete":
        return FileChange(path=path, change="delete"), old or "", None
    if old is None or kind == "add":
        return FileChange(path=path, change="add"), None, new
    return FileChange(path=path, change="edit"), old, new


def _command(given: object) -> str | None:
    if isinstance(given, list) and all(isinstance(word, str) for word in given):
        return shlex.join(given)
    return given if isinstance(given, str) else None
