"""Adds our hooks to Claude Code's settings, and takes them out again."""

import json
import os
import shlex
import sys
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from interrupt_bridge.errors import SettingError
from interrupt_bridge.runtimes.claude_code import hook
from interrupt_bridge.runtimes.json_fields import Json, objects, text

MARK = "# interrupt-bridge"
WAITING = ("PermissionRequest", "Elicitation")
TELLING = (
    *("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch"),
    *("Stop", "StopFailure", "SessionEnd"),
)
WAIT_SECONDS = 20 * 86400
"""Longer than any prompt lasts, and short enough for a JavaScript timer."""


def default_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"


def install(file: Path, folder: Path) -> bool:
    """`folder` is where the connector listens. Return whether the file changed."""
    before = file.read_bytes() if file.exists() else None
    settings, wanted = _parse(file, before), _hooks(folder)
    ours = _take_ours(settings)
    if ours == {event: [entry] for event, entry in wanted.items()}:
        return False
    if not ours:
        # Kept so that removing the hooks can give back the file's own layout.
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        _write(_copy_of(file, folder), b"-" if before is None else b"+" + before)
    for event, entry in wanted.items():
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [entry]})
    file.parent.mkdir(parents=True, exist_ok=True)
    _write(file, _text(settings))
    return True


def remove(file: Path, folder: Path) -> bool:
    """Return whether the file changed."""
    settings = _parse(file, file.read_bytes() if file.exists() else None)
    if not _take_ours(settings):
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


def _hooks(folder: Path) -> dict[str, Json]:
    def entry(seconds: int, *more: str) -> Json:
        program = shlex.join([sys.executable, "-I", "-S", hook.__file__, str(folder), *more])
        # Once this package is gone Python exits with 2, and that would block every tool call.
        command = f"{program} 2>/dev/null || true {MARK}"
        return {"type": "command", "command": command, "timeout": seconds}

    return dict.fromkeys(WAITING, entry(WAIT_SECONDS, "wait")) | dict.fromkeys(TELLING, entry(5))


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


def _take_ours(settings: Json) -> dict[str, list[Json]]:
    """Remove our hooks, and whatever held only those. Return them by event."""
    found: dict[str, list[Json]] = {}
    hooks = settings.get("hooks", {})
    for event, groups in list(hooks.items()):
        for group in objects(hooks, event):
            for entry in objects(group, "hooks"):
                if text(entry, "command").endswith(MARK):
                    found.setdefault(event, []).append(entry)
                    group["hooks"].remove(entry)
                    if not group["hooks"]:
                        groups[:] = [other for other in groups if other is not group]
        if event in found and not groups:
            del hooks[event]
    if found and not hooks:
        del settings["hooks"]
    return found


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
