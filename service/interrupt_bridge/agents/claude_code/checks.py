"""Why Claude Code's prompts may not reach the bridge. `status` and `doctor` both show this."""

import json
import shlex
import subprocess
from pathlib import Path

from interrupt_bridge.agents.claude_code import install
from interrupt_bridge.agents.kit.file_tail import read_end
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, parse_object, text
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.errors import SettingError
from interrupt_bridge.findings import Finding

HOOKS, MODE = "Claude Code's hooks", "Claude Code's mode"
PROBE = "BridgeCheck"
"""An event of our own. The connector replies with what it finds in the open terminals."""
PROBE_SECONDS = 5.0
SELF_DECIDING_MODES = ("auto", "bypassPermissions", "dontAsk")
PROJECT_FILES = (".claude/settings.local.json", ".claude/settings.json")
USE_MANUAL = (
    "To be asked, start it with `claude --permission-mode manual`, or set permissions.defaultMode"
    ' to "default" in its settings.'
)


def end_to_end(folder: Path, files: list[Path]) -> list[Finding]:
    """Check the settings, then run the installed hook and see whether the connector answers."""
    findings = [each for file in files for each in (*of_hooks(folder, file), *of_mode(file))]
    findings += of_project(str(Path.cwd()))
    if any(each.check == HOOKS and not each.ok for each in findings):
        return findings
    return findings + _probe(folder)


def of_hooks(folder: Path, file: Path) -> list[Finding]:
    """What keeps the hooks in these settings from reaching the connector in `folder`."""
    try:
        settings = install.read(file)
    except (OSError, SettingError) as error:
        return [Finding(HOOKS, False, str(error), "Mend the file: Claude Code skips it.")]
    findings = _if_turned_off(file, settings)
    if cause := _why_stale(folder, install.take_ours(settings)):
        where = ["--state-dir", str(folder.parent), "--settings", str(file)]
        remedy = f"Run `interrupt-bridge install-claude-code-hooks {shlex.join(where)}`."
        findings.append(Finding(HOOKS, False, f"{file} {cause}", remedy))
    return findings


def of_project(directory: str) -> list[Finding]:
    for file in (Path(directory, name) for name in PROJECT_FILES):
        if "disableAllHooks" in (settings := _settings(file)):
            return _if_turned_off(file, settings)
    return []


def of_mode(file: Path) -> list[Finding]:
    """Only a note, since a flag or a key in the terminal can choose another mode."""
    mode = text(member(_settings(file), "permissions"), "defaultMode") or "auto"
    words = f"Claude Code starts in {mode} mode, in which it settles most prompts by itself"
    return [Finding(MODE, True, words, USE_MANUAL)] if mode in SELF_DECIDING_MODES else []


def of_terminal(directory: str, mode: str | None) -> list[Finding]:
    """A terminal that has been given a message. `mode` is None if none of its hooks has come."""
    if mode is None:
        words = f"the terminal in {directory} runs none of our hooks"
        remedy = (
            "Start it without --bare or --safe-mode, and see in its /hooks whether a setting"
            " or a policy turns them off."
        )
        return of_project(directory) or [Finding(HOOKS, False, words, remedy)]
    words = f"the terminal in {directory} is in {mode} mode, and settles most prompts by itself"
    return [Finding(MODE, False, words, USE_MANUAL)] if mode in SELF_DECIDING_MODES else []


def _why_stale(folder: Path, ours: dict[str, list[Json]]) -> str | None:
    if ours == install.hooks_for(folder):
        return None
    if not ours:
        return "has none of our hooks"
    command = text(next(iter(ours.values()))[0], "command")
    if (other := install.folder_of(command)) and other != folder:
        return f"has hooks for --state-dir {other.parent}, not {folder.parent}"
    return "has hooks that are incomplete, or from an earlier release"


def _if_turned_off(file: Path, settings: Json) -> list[Finding]:
    words = f'{file} turns all hooks off with "disableAllHooks"'
    failure = Finding(HOOKS, False, words, "Remove that setting.")
    return [failure] if settings.get("disableAllHooks") is True else []


def _settings(file: Path) -> Json:
    return parse_object(read_end(file)[1])


def _probe(folder: Path) -> list[Finding]:
    command = install.hooks_for(folder)["PermissionRequest"][0]["command"]
    event = json.dumps({"hook_event_name": PROBE}).encode()
    try:
        printed = subprocess.run(
            command, shell=True, env={}, input=event, capture_output=True, timeout=PROBE_SECONDS
        ).stdout
    except subprocess.TimeoutExpired:
        printed = b""
    if reply := Message.parse(printed):
        reached = Finding(HOOKS, True, f"they reach the connector in {folder.parent}")
        return [reached, *(Finding(**each) for each in objects(reply.body, "findings"))]
    start = f"interrupt-bridge up --claude-code --state-dir {shlex.quote(str(folder.parent))}"
    return [Finding(HOOKS, False, f"no connector answers them in {folder}", f"Run `{start}`.")]
