"""Adds our hooks to Claude Code's settings, and takes them out again.

The settings name only a script in the state folder. The connector writes that anew at each start,
so an upgrade or a move of this package leaves the hooks working.
"""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from interrupt_bridge.agents.claude_code import hook
from interrupt_bridge.agents.kit.file_tail import read_end
from interrupt_bridge.agents.kit.json_fields import Json, objects, text
from interrupt_bridge.errors import SettingError

MARK = "# interrupt-bridge"
WAITING = ("PermissionRequest", "Elicitation")
TELLING = (
    *("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch"),
    *("Stop", "StopFailure", "SessionEnd"),
)
DECIDING = ("UserPromptSubmit", "PreToolUse", "PostToolBatch", "Stop")
"""These wait for the connector while Away is on, or after a Stop."""
STATUS_MESSAGES = {
    "Stop": "interrupt-bridge waits for a reply while Away is on. Press a key to go on here",
    "Elicitation": "interrupt-bridge has this form. While Away is on, press a key to get it here",
}
WAIT_SECONDS = 20 * 86400
"""Longer than any prompt lasts, and short enough for a JavaScript timer."""
BROKEN = (
    "interrupt-bridge: its hook cannot run, so no prompt reaches the bridge. Run"
    " `interrupt-bridge install-claude-code-hooks` again, or with --remove."
)


def default_file(environment: Mapping[str, str] = os.environ) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"


def write_scripts(folder: Path) -> None:
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o700)
    _write(folder / "hook.py", Path(hook.__file__).read_bytes())
    # It needs no virtual environment, and so outlasts this one.
    command = [os.path.realpath(sys.executable), "-I", "-S", str(folder / "hook.py"), str(folder)]
    _write(folder / "hook.sh", os.fsencode(f'exec {shlex.join(command)} "$@"\n'))


def install(file: Path, folder: Path) -> bool:
    """`folder` is where the connector listens. Return whether the file changed."""
    before = file.read_bytes() if file.exists() else None
    settings, wanted = _parse(file, before), hooks_for(folder)
    write_scripts(folder)
    _write(_copy_of(file, folder).with_suffix(".path"), os.fsencode(file))
    ours = take_ours(settings)
    if ours == wanted:
        return False
    if not ours:
        # Kept so that removing the hooks can give back the file's own layout.
        _write(_copy_of(file, folder), b"-" if before is None else b"+" + before)
    for event, entries in wanted.items():
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": entries})
    file.parent.mkdir(parents=True, exist_ok=True)
    _write(file, _text(settings))
    return True


def remove(file: Path, folder: Path) -> bool:
    """Return whether the file changed."""
    settings = read(file)
    _copy_of(file, folder).with_suffix(".path").unlink(missing_ok=True)
    if not take_ours(settings):
        return False
    restored: bytes | None = _text(settings)
    with suppress(OSError, SettingError):
        kept = _copy_of(file, folder).read_bytes()
        if _without_empty(_parse(file, kept[1:])) == _without_empty(settings):
            restored = kept[1:] if kept.startswith(b"+") else None
    if restored is None:
        file.unlink()
    else:
        _write(file, restored)
    _copy_of(file, folder).unlink(missing_ok=True)
    return True


def files_of(folder: Path, chosen: Path | None = None) -> list[Path]:
    """The settings that should hold the hooks for this folder."""
    if chosen:
        return [chosen.expanduser().absolute()]
    records = (read_end(record)[1] for record in sorted(folder.glob("settings-*.path")))
    files = [Path(os.fsdecode(path)) for path in records if path]
    # The file of a project that has been deleted since needs no hooks.
    return [file for file in files if file.exists()] or [default_file().expanduser()]


def read(file: Path) -> Json:
    return _parse(file, file.read_bytes() if file.is_file() else None)


def has_ours(file: Path) -> bool:
    return MARK.encode() in read_end(file)[1]


def folder_of(command: str) -> Path | None:
    """The folder that a hook of ours sends to."""
    with suppress(ValueError, IndexError):
        if (script := Path(shlex.split(command)[1])).name == "hook.sh":
            return script.parent
    return None


def hooks_for(folder: Path) -> dict[str, list[Json]]:
    def entry(event: str) -> Json:
        role = ["wait"] if event in WAITING else [event] if event in DECIDING else []
        program = ["/bin/sh", str(folder / "hook.sh"), *role]
        # A hook that exits with 2 blocks the tool call. The person is told once for each message.
        warning = shlex.join(["echo", json.dumps({"systemMessage": BROKEN})])
        on_failure = warning if event == "UserPromptSubmit" else "true"
        command = f"{shlex.join(program)} 2>/dev/null || {on_failure} {MARK}"
        seconds = WAIT_SECONDS if event in (*WAITING, "Stop") else 5
        status = {"statusMessage": STATUS_MESSAGES[event]} if event in STATUS_MESSAGES else {}
        return {"type": "command", "command": command, "timeout": seconds} | status

    return {event: [entry(event)] for event in (*WAITING, *TELLING)}


def _parse(file: Path, content: bytes | None) -> Json:
    try:
        settings = json.loads(content) if content and content.strip() else {}
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except (ValueError, RecursionError):
        problem = "it is not JSON in UTF-8"
    else:
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if isinstance(hooks, dict) and all(isinstance(each, list) for each in hooks.values()):
            return dict(settings)
        problem = "expected an object, whose `hooks` has a list for each event"
    raise SettingError(f"{file} is left as it is: {problem}")


def take_ours(settings: Json) -> dict[str, list[Json]]:
    """Remove our hooks, and whatever held only those. Return them by event."""
    ours: dict[str, list[Json]] = {}
    hooks = settings.get("hooks", {})
    for event, groups in list(hooks.items()):
        for group in objects(hooks, event):
            for entry in objects(group, "hooks"):
                if text(entry, "command").endswith(MARK):
                    ours.setdefault(event, []).append(entry)
                    group["hooks"].remove(entry)
                    if not group["hooks"]:
                        groups[:] = [other for other in groups if other is not group]
        if event in ours and not groups:
            del hooks[event]
    if ours and not hooks:
        del settings["hooks"]
    return ours


def _without_empty(settings: Json) -> Json:
    return settings | {"hooks": {k: v for k, v in settings.get("hooks", {}).items() if v}}


def _copy_of(file: Path, folder: Path) -> Path:
    return folder / f"settings-{sha256(os.fsencode(file)).hexdigest()[:16]}"


def _text(settings: Json) -> bytes:
    return (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode(
        errors="backslashreplace"
    )


def _write(file: Path, content: bytes) -> None:
    """In one step, since a running session reads its settings as soon as they change."""
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as new:
        try:
            new.write(content)
            new.flush()
            with suppress(FileNotFoundError):
                os.fchmod(new.fileno(), file.stat().st_mode)
            Path(new.name).replace(file)
        finally:
            Path(new.name).unlink(missing_ok=True)
