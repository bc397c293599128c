"""The rule that `always` saves for a call, where one works and its reach can be put in words.

Claude Code saves any rule that it is given. Some have no effect, and some allow far more than the
call. tests/agents/claude_code/test_always.py compares these choices with the real program.
"""

import os
import re
import shlex
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from interrupt_bridge.agents.kit.file_tail import read_end
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.json_rpc import Message

FILE = ".claude/settings.local.json"
MAX_RULE = 1000
MAX_SIBLINGS = 100_000
MAX_SUGGESTIONS = 5

# One command, with nothing that the shell would expand or that a rule would read as a wildcard.
_NEVER = r"*\\()\x00-\x1f"
_WORD = rf"""(?:[\w@%+=:,./-]|'[^'{_NEVER}]*'|"[^"$`{_NEVER}]*")+"""
_PLAIN_COMMAND = re.compile(rf"{_WORD}(?: {_WORD})*")
_PLAIN_PATH = re.compile(r"(/[\w.@+,= -]*[\w@+,=-])+")
_NUMBER = r"(?:0|[1-9]\d{0,2})"
_HOST = rf"(?:[a-z0-9-]{{1,63}}\.){{0,20}}[a-z][a-z0-9-]{{0,62}}|(?:{_NUMBER}\.){{3}}{_NUMBER}"
_PLAIN_URL = re.compile(rf"https?://({_HOST})(?::\d{{1,5}})?(?:[/?#].*)?", re.ASCII | re.IGNORECASE)

# A rule for a command also covers `echo anything | command`, so it must not run its input.
_RUNS_INPUT_WITHOUT_SCRIPT = re.compile(
    r"((ba|da|z|k|mk|a|c|tc|fi|tcl|wi|pw|xon|j)?sh|powershell|nu|i?python|pypy|py|node(js)?|deno"
    r"|bun|tsx|ts-node|perl|ruby|php|lua(jit)?|Rscript|julia|swift|scala|groovy|osascript|expect"
    r"|guile|racket|elixir|sudo|doas|source)[\d.]*"
)
_RUNS_INPUT = re.compile(
    r"xargs|parallel|ssh|sftp|ftp|telnet|nc|socat|su|chroot|unshare|nsenter|script|at|batch|crontab"
    r"|eval|patch|apply|am|ed|ex|n?vim?|gdb|lldb|i?pdb|irb|pry|iex|erl|ghci|R|dc|sqlite3?|duckdb"
    r"|psql|mysql|mariadb|mongo(sh)?|redis-cli|repl|(db)?shell|console|tinker|claude|codex|gemini"
)
_NAMES_INPUT = re.compile(
    r"(.*[=@]|-\w)?(-|/dev/stdin|/dev/fd/.*|/proc/.*)|--stdin.*|--interactive"
)
_INTERACTIVE_MODULES = ("code", "asyncio", "IPython")
_CONTAINER_PROGRAMS = {"docker", "docker-compose", "podman", "kubectl"}

# Claude Code checks the paths that these are given, whatever rule there is.
_FILE_COMMANDS = {"touch", "mkdir", "rm", "rmdir", "mv", "cp", "tee", "sed", "cd"}
# It also asks before each write to a tool's configuration. Most of that has a hidden name.
_PROTECTED = re.compile(
    r"\.(?!env(\.|$)).*|bunfig\.toml|lefthook.*|.*-wrapper\.properties|pyrightconfig\.json",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Rule:
    tool: str
    content: str | None
    reach: str

    def __str__(self) -> str:
        return self.tool if self.content is None else f"{self.tool}({self.content})"

    @property
    def means(self) -> str:
        return f"add this rule to the project's {FILE}. From then on it allows {self.reach}"

    def update(self) -> Json:
        """Not one of Claude Code's own suggestions: those can change the session's mode."""
        rule = {"toolName": self.tool} | ({"ruleContent": self.content} if self.content else {})
        where = {"destination": "localSettings"}
        return {"type": "addRules", "behavior": "allow", **where, "rules": [rule]}


def is_saved(rule: Rule, directory: str) -> bool:
    """The project is this directory, or one above it."""
    for folder in islice((Path(directory), *Path(directory).parents), 32):
        if settings := Message.parse(read_end(folder / FILE)[1]):
            allowed = member(settings.body, "permissions").get("allow")
            return isinstance(allowed, list) and str(rule) in allowed
    return False


def terminal_chose_more(request: Json, ran: Json) -> bool:
    """Whether a suggestion that the terminal's dialog offered has taken effect."""
    mode = text(ran, "permission_mode")
    for suggestion in objects(request, "permission_suggestions")[:MAX_SUGGESTIONS]:
        if suggestion.get("mode") == mode != request.get("permission_mode"):
            return True
        for each in objects(suggestion, "rules")[:1]:
            rule = Rule(text(each, "toolName"), text(each, "ruleContent") or None, reach="")
            if is_saved(rule, text(request, "cwd")):
                return True
    return False


def for_call(event: Json) -> Rule | None:
    """It looks at the disk, so call it in a thread."""
    # Without a suggestion of Claude Code's own, the call asks whatever rule there is.
    if not objects(event, "permission_suggestions") or event.get("permission_mode") == "plan":
        return None
    tool, arguments = text(event, "tool_name"), member(event, "tool_input")
    try:
        if tool == "Bash":
            return _for_command(text(arguments, "command"), event)
        if tool in ("Read", "Edit", "Write"):
            return _for_file(text(arguments, "file_path"), reads=tool == "Read")
    except (OSError, ValueError):
        return None
    if tool == "WebFetch" and (url := _PLAIN_URL.fullmatch(text(arguments, "url"))):
        return Rule(tool, f"domain:{url[1].lower()}", "any URL on this host, on any port")
    if re.fullmatch(r"mcp__[\w-]{1,200}__[\w-]{1,200}", tool):
        return Rule(tool, None, "this tool with any arguments")
    return None


def _for_command(command: str, event: Json) -> Rule | None:
    if len(command) > MAX_RULE or not _PLAIN_COMMAND.fullmatch(command):
        return None
    words, suggestions = shlex.split(command), objects(event, "permission_suggestions")
    suggested = [rule for each in suggestions for rule in objects(each, "rules")]
    if _runs_its_input(words) or any(rule.get("toolName") != "Bash" for rule in suggested):
        return None
    checks_paths = not suggested or words[0] in _FILE_COMMANDS
    if checks_paths and not all(_is_ordinary_path(word, text(event, "cwd")) for word in words[1:]):
        return None
    return Rule(
        "Bash",
        command,
        "this command in any directory, with any input piped to it, also outside the sandbox, and"
        " behind a wrapper such as nice or timeout",
    )


def _runs_its_input(words: list[str]) -> bool:
    """Every word is looked at, since `env`, `uv run` and the like can come first."""
    words = " ".join(words).split()  # A quoted command is words too.
    names = [word.rpartition("/")[2] for word in words]
    if _CONTAINER_PROGRAMS.intersection(names) and {"run", "exec", "attach"}.intersection(names):
        return True
    for place, name in enumerate(names):
        if _RUNS_INPUT.fullmatch(name) or _NAMES_INPUT.fullmatch(words[place]):
            return True
        if _RUNS_INPUT_WITHOUT_SCRIPT.fullmatch(name) and not _names_script(words[place + 1 :]):
            return True
    return False


def _names_script(arguments: list[str]) -> bool:
    match arguments:
        case ["-m", module, *_]:
            return module not in _INTERACTIVE_MODULES
        case [first, *_]:
            return not first.startswith(("-", "+"))
    return False


def _is_ordinary_path(word: str, directory: str) -> bool:
    """Below the working directory, and not protected. An option may hold a path too."""
    if word.startswith("-"):
        return "/" not in word and "." not in word
    root = Path(os.path.realpath(directory))
    path = Path(os.path.realpath(root / word))
    return root in path.parents and not _is_protected(path)


def _is_protected(path: Path) -> bool:
    return any(map(_PROTECTED.fullmatch, path.parts))


def _for_file(name: str, *, reads: bool) -> Rule | None:
    # A rule for a link has no effect, and one for a directory opens all that is below it.
    if len(name) > MAX_RULE or not _PLAIN_PATH.fullmatch(name) or os.path.realpath(name) != name:
        return None
    path = Path(name)
    fits = path.is_file() if reads else not _is_protected(path) and _is_file_or_new(path)
    if not fits or any(map(_has_namesake, (path, *path.parents))):
        return None
    what = "reading" if reads else "reading and any change to"
    reach = f"{what} this path in any letter case, and all below it if it becomes a directory"
    return Rule("Read" if reads else "Edit", f"/{name}", reach)


def _is_file_or_new(path: Path) -> bool:
    return path.is_file() or not path.exists()


def _has_namesake(path: Path) -> bool:
    """Rules ignore letter case, so one for a new file `SRC` would open the directory `src`."""
    if not path.name or not path.parent.is_dir():
        return False
    with os.scandir(path.parent) as entries:
        names = [entry.name for entry in islice(entries, MAX_SIBLINGS)]
    alike = (name != path.name and name.casefold() == path.name.casefold() for name in names)
    return len(names) == MAX_SIBLINGS or any(alike)
