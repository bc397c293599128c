"""Whether an entry covers a prompt.

Doubt counts against the prompt. `allow` needs all that the prompt would do to match exactly.
`reject` and `require` need only some part of it to match, in any letter case.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from unicodedata import normalize

from interrupt_bridge.policy import commands
from interrupt_bridge.policy.entry import Entry
from interrupt_contracts.events import ASK_PERMISSION
from interrupt_contracts.updates import Details

SHELLS = "bash", "shell", "execute"
EDITORS = "edit", "write", "multiedit", "notebookedit", "apply_patch", "write_file", "replace"
"""`always` for one of them lets an agent's others pass too."""
BEYOND_A_COMMAND = "network", "write_stdin", "external_directory"
"""These permissions show a command, and grant something else."""
PATH_ARGUMENTS = (
    *("file_path", "filePath", "filepath", "absolute_path", "notebook_path", "path"),
    *("locations", "agent.locations", "real_path"),
)
"""Each holds a path, or a list of them."""
INERT_ARGUMENTS = {
    *("description", "reason", "justification", "title", "timeout", "timeout_ms"),
    *("cwd", "workdir", "run_in_background", "is_background"),
}
"""Any other argument of a command may change what it does, as `env` would."""
MOST_SAVED_RULES = 50
"""Each is compared with every entry, so more are taken to cover anything."""
_LINK = re.compile(r"A link leads this path to (.*?)\.(?: [A-Z]|$)", re.DOTALL)
_UNCHECKED = "The bridge could not look for a link in this path."
_WILDCARD = re.compile(r"[*?]|\[.+\]")


class _Texts:
    """Texts that many globs are tried on. Most fail at one search for their literal part."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = set(map(_folded, texts))
        self._joined = "\0".join(self._texts)

    def match(self, glob: str) -> bool:
        glob = _folded(glob)
        if not all(part in self._joined for part in _literals(glob)):
            return False
        return any(text == glob or fnmatchcase(text, glob) for text in self._texts)


class Subject:
    """What a prompt would do, read once for all entries."""

    def __init__(self, runtime: str, kind: str, details: Details) -> None:
        self._details, self._kind = details, kind
        self._runtimes = {runtime, re.sub(r"~[0-9]+$", "", runtime)}
        self._permission = (details.permission or kind).casefold()
        self._directory = _resolved("/", details.directory) if details.directory else None
        self._arguments = details.input if isinstance(details.input, dict) else {}
        # The pattern of a script's ask is its text.
        self._patterns = [] if details.permission == ASK_PERMISSION else details.patterns or []

    def is_stopped_by(self, entry: Entry) -> bool:
        return (
            (not entry.command or self._commands.match(entry.command))
            and (not entry.file or self._paths.match(_at_any_depth(entry.file)))
            and self._is_near(entry, self._tools)
        )

    def always_may_pass(self, entry: Entry) -> bool:
        """Whether the agent, once told `always`, might do unasked what this entry stops."""
        if not self._is_near(entry, self._tools_after_always):
            return False
        if entry.command:
            return any(_may_overlap(pattern, entry.command) for pattern in self._saved)
        if entry.file:
            is_wide = any(map(_WILDCARD.search, self._details.always or ["*"]))
            is_covered = is_wide or self._paths.match(_at_any_depth(entry.file))
            return is_covered and bool(self._written or self._named)
        return True

    def is_allowed_by(self, entry: Entry) -> bool:
        return (
            self._is_known_whole
            and (not entry.command or self._runs_only(entry))
            and (not entry.runtime or any(_is(name, entry.runtime) for name in self._runtimes))
            and (not entry.permission or _is(self._permission, entry.permission.casefold()))
            and (not entry.directory or self._works_in(entry.directory))
            and (not entry.file or self._touches_only(entry))
        )

    def _is_near(self, entry: Entry, tools: Iterable[str]) -> bool:
        return (
            (not entry.runtime or self._names.match(entry.runtime))
            and (not entry.permission or any(_is(t, entry.permission.casefold()) for t in tools))
            and (not entry.directory or self._directories.match(entry.directory))
        )

    @cached_property
    def _tools(self) -> set[str]:
        """A permission that is shown as a choice names its tool among the arguments."""
        return {self._permission, *map(str.casefold, _strings(self._arguments.get("(tool)")))}

    @cached_property
    def _tools_after_always(self) -> set[str]:
        edits = EDITORS if self._written else ()
        tools = {self._permission, *edits, *(SHELLS if edits and self._saved else ())}
        # Claude Code's rule for editing a file covers reading it.
        frees_reading = any(rule.startswith("Edit(") for rule in self._details.always or ())
        return tools | {"read"} if frees_reading else tools

    @cached_property
    def _names(self) -> _Texts:
        return _Texts(self._runtimes)

    @cached_property
    def _directories(self) -> _Texts:
        """Its own, and each above it."""
        parts = f"{self._directory}/".split("/")[:200] if self._directory else []
        return _Texts("/".join(parts[: count + 1]) or "/" for count in range(len(parts)))

    @cached_property
    def _commands(self) -> _Texts:
        candidates = [self._details.command, *map(self._arguments.get, ("command", "(command)"))]
        if self._permission in SHELLS:
            candidates += self._patterns
        texts = {each for each in candidates if isinstance(each, str)}
        return _Texts(reading for text in texts for reading in commands.readings(text))

    @cached_property
    def _saved(self) -> set[str]:
        """The commands that `always` would let pass, as globs. `sudo *` lets any pass."""
        command, saved = self._details.command or "*", self._details.always
        if not (self._details.command or self._permission in SHELLS):
            if isinstance(self._arguments.get("command"), str):
                return {"*"}  # A tool, such as an MCP server's, is freed with any arguments.
            # An edit's rules are paths, unless they have the form of a command's.
            return {rule for rule in saved or () if rule.endswith(" *")}
        if not saved and commands.is_in_codex_shell(command, self._permission):
            return set()  # Codex remembers only this very command.
        if not saved:
            # Gemini states no rule, and takes it for any use of each program in the command.
            programs = {reading.partition(" ")[0] for reading in commands.readings(command)}
            saved = [f"{program} *" for program in programs]
        if len(saved) > MOST_SAVED_RULES:
            return {"*"}
        return {reading for pattern in saved for reading in commands.readings(pattern)}

    @cached_property
    def _written(self) -> list[str]:
        return [path for file in self._details.files or () for path in (file.path, file.to) if path]

    @cached_property
    def _named(self) -> list[str]:
        return [path for key in PATH_ARGUMENTS for path in _strings(self._arguments.get(key))]

    @cached_property
    def _linked(self) -> list[str]:
        return [to for file in self._details.files or () for to in _LINK.findall(file.note or "")]

    @cached_property
    def _paths(self) -> _Texts:
        paths = self._written + self._named + self._linked
        if not self._details.command:
            paths += self._patterns
        # Any may be a folder that is searched, moved or deleted with all that is in it.
        whole = {_resolved(self._directory or "/", path) for path in paths}
        return _Texts([*whole, *(f"{path}/" for path in whole)])

    @cached_property
    def _plain(self) -> str | None:
        return commands.plain(self._details.command or "", self._permission)

    @cached_property
    def _is_known_whole(self) -> bool:
        details = self._details
        if details.input_unknown or details.input_truncated or details.diff_truncated:
            return False
        if (
            details.command is not None
            or self._permission in SHELLS
            or "command" in self._arguments
        ):
            return self._kind == "permission" and self._plain is not None
        return self._kind == "permission" and self._permission != "unknown"

    @cached_property
    def _is_command_alone(self) -> bool:
        details = self._details
        if details.files or details.diff or not isinstance(details.input, dict | None):
            return False
        used = {key for key, value in self._arguments.items() if value}
        if self._arguments.get("commands") == [details.command]:  # Copilot repeats it.
            used.remove("commands")
        words = _strings(self._arguments.get("command"))  # Others do, as text or as its words.
        if details.command in (" ".join(words), shlex.join(words)):
            used.discard("command")
        return used <= INERT_ARGUMENTS

    def _runs_only(self, entry: Entry) -> bool:
        words, glob = self._plain, entry.command or ""
        if not words or not _is(words, glob) or (words != glob and commands.climbs(words)):
            return False
        is_named = entry.permission is not None
        return self._is_command_alone and (is_named or self._permission not in BEYOND_A_COMMAND)

    def _works_in(self, glob: str) -> bool:
        own = [path for key in ("cwd", "workdir") for path in _strings(self._arguments.get(key))]
        directory = self._directory or ""
        agrees = all(_may_name(path, directory) for path in own)
        return self._is_placed and agrees and _is(directory, glob)

    @property
    def _is_placed(self) -> bool:
        return (self._details.directory or "").startswith("/")

    def _touches_only(self, entry: Entry) -> bool:
        paths = self._written or (self._named if self._permission == "read" else [])
        unchecked = any(_UNCHECKED in (file.note or "") for file in self._details.files or ())
        may_link = self._linked or unchecked or self._arguments.get("links_unchecked")
        if not paths or may_link or self._details.command is not None:
            return False
        return all(self._is_within(path, entry.file or "") for path in paths)

    def _is_within(self, path: str, glob: str) -> bool:
        """A glob that is not a whole path holds only inside the prompt's directory."""
        if path.startswith("~") or "\\" in path or not path.isprintable():
            return False
        if not self._is_placed and not (path.startswith("/") and glob.startswith("/")):
            return False
        whole, inside = _resolved(self._directory or "/", path), f"{self._directory}/"
        if glob.startswith("/"):
            return _is(whole, glob)
        return whole.startswith(inside) and _is(whole.removeprefix(inside), glob)


def _strings(value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]


def _may_name(path: str, directory: str) -> bool:
    """A connector has joined a relative path to the session's directory already."""
    path = posixpath.normpath(path)
    return path in (".", directory) or directory.endswith(f"/{path}")


def _folded(text: str) -> str:
    """macOS takes each of these spellings for the same file."""
    return normalize("NFC", text.casefold())


def _is(text: str, glob: str) -> bool:
    return text == glob or (all(p in text for p in _literals(glob)) and fnmatchcase(text, glob))


@lru_cache(maxsize=65_536)
def _literals(glob: str) -> list[str]:
    return _WILDCARD.split(glob)


def _resolved(directory: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(directory, path)).lstrip("/")


def _at_any_depth(glob: str) -> str:
    glob = glob.replace("**/", "*")
    return glob if glob.startswith(("/", "*")) else f"*/{glob}"


def _may_overlap(pattern: str, glob: str) -> bool:
    """False only if no text can match both, going by how they begin."""
    start, *wild = _WILDCARD.split(pattern.casefold())
    other = _literals(glob.casefold())[0]
    return bool(wild) and (start.startswith(other) or other.startswith(start))
