"""What a tool call will do, gathered from the places where different agents say it."""

import re
import shlex
from dataclasses import dataclass, field

from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.events.builders import Permission

# What agents call the arguments of an edit.
OLD = ("old_string", "oldString", "old_str")
NEW = ("new_string", "newString", "new_str", "content", "file_text")
PATHS = ("path", "file_path", "filePath", "filepath")
_GEMINI_DIRECTORY = re.compile(r"\[in ([^\]]+)\]")


@dataclass
class ToolCall:
    known: Json = field(default_factory=dict)
    size: int = 0
    """Of the lines that told of it, in bytes."""

    def merge(self, news: Json) -> None:
        """Codex gives an edit's diff only in the call's first announcement, for instance."""
        had = self.known
        if self._is_outdated_by(news):
            had = {k: v for k, v in had.items() if k in ("toolCallId", "name", "kind", "_meta")}
        self.known = had | {k: v for k, v in news.items() if v}
        for name in ("rawInput", "_meta"):
            if member(had, name) and member(news, name):
                self.known[name] = had[name] | news[name]
        if not self.diffs and (earlier := _diffs(had)):
            self.known["content"] = [*earlier, *objects(self.known, "content")]

    def _is_outdated_by(self, news: Json) -> bool:
        """Whether the call now has other arguments than those that were described."""
        before, now = member(self.known, "rawInput"), member(news, "rawInput")
        if any(name in before and before[name] != value for name, value in now.items()):
            return True
        if not self.diffs:
            return False
        path = (first_text(now, PATHS) or "").removeprefix("./")
        if not any(text(each, "path").endswith(path) for each in self.diffs):
            return True
        written = [text(each, "newText") for each in self.diffs]
        if isinstance(now.get("content"), str):
            return now["content"] not in written
        fragment = first_text(now, NEW) or ""
        return not any(fragment in each for each in written)

    @property
    def diffs(self) -> list[Json]:
        return _diffs(self.known)

    @property
    def paths(self) -> list[str]:
        return [path for each in objects(self.known, "locations") if (path := text(each, "path"))]

    @property
    def name(self) -> str:
        known, meta = self.known, member(self.known, "_meta")
        own = (
            text(member(meta, "reasonix.io"), "tool")
            or text(member(meta, "claudeCode"), "toolName")
            or text(meta, "toolName")  # Qwen Code
        )
        return text(known, "name") or own or text(known, "kind") or "tool"

    @property
    def parent(self) -> str:
        """For a subagent's call: the call that started that subagent, or else its id."""
        meta = member(self.known, "_meta")
        return (
            text(member(meta, "claudeCode"), "parentToolUseId")
            or text(meta, "parentToolCallId")  # Qwen Code
            or text(member(meta, "github.com/copilot"), "agentId")
        )

    @property
    def words(self) -> str:
        blocks = (member(each, "content") for each in objects(self.known, "content"))
        return "\n".join(filter(None, (text(block, "text") for block in blocks)))

    def as_permission(self, directory: str | None, changed: list[str]) -> Permission:
        """Without files and diff, which `file_changes` adds for the paths in `changed`."""
        raw, title = self.known.get("rawInput"), text(self.known, "title")
        arguments = dict(raw) if isinstance(raw, dict) else {} if raw is None else {"input": raw}
        command = _command(arguments.get("command"))
        if command is None and text(self.known, "kind") == "execute" and raw is None:
            command = title or None  # Gemini gives it nowhere else.
        patterns = [title.removeprefix(f"{self.name} ")] if title else []
        other = self._other_content(changed)
        if command is None and not _names_all(title, paths := changed or self.paths):
            # The summary must say which files, and a title such as "Edit files" does not.
            patterns = [path.removeprefix(f"{directory}/") for path in paths]
            other |= {} if changed else {"title": title}
        for name, value in other.items():
            if value and value not in arguments.values():
                arguments[f"agent.{name}" if name in arguments else name] = value
        return Permission(
            self.name,
            command,
            patterns=patterns,
            input=arguments or None,
            directory=self._directory(directory),
            input_unknown=raw is None and command is None,
        )

    def _other_content(self, changed: list[str]) -> Json:
        rest = [
            each
            for each in objects(self.known, "content")
            if each.get("type") not in ("diff", "terminal")
            and not text(member(each, "content"), "text")
        ]
        places = [path for path in self.paths if path not in changed]
        return {"description": self.words, "locations": places, "attachments": rest}

    def _directory(self, session: str | None) -> str | None:
        raw, meta = member(self.known, "rawInput"), member(self.known, "_meta", "reasonix.io")
        own = text(raw, "cwd") or text(raw, "workdir") or text(meta, "cwd")
        if not own and not raw and (match := _GEMINI_DIRECTORY.match(self.words)):
            own = match[1]
        return f"{session}/{own}" if own and session and not own.startswith("/") else own or None


def _names_all(title: str, paths: list[str]) -> bool:
    words = set(re.split(r"""[\s/:,'"`]+""", title[:5000]))
    return all(path.rpartition("/")[2] in words for path in paths)


def _diffs(call: Json) -> list[Json]:
    return [each for each in objects(call, "content") if each.get("type") == "diff"]


def first_text(arguments: Json, names: tuple[str, ...]) -> str | None:
    return next((arguments[name] for name in names if isinstance(arguments.get(name), str)), None)


def _command(command: object) -> str | None:
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return shlex.join(command)
    return command if isinstance(command, str) else None
