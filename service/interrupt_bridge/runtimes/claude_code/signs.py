"""What Claude Code's own files tell of a dialog. No hook runs when a person answers one.

Neither file is a documented interface. Where one is missing or changed, it tells nothing.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from interrupt_bridge.runtimes.acp.messages import Json, member, objects, text

LOOK_BACK_BYTES = 64 * 1024


class Status(NamedTuple):
    word: str
    """`idle`, `busy`, or `waiting` while any dialog of the session is on screen."""
    since: float


def status(config: Path, pid: int | None) -> Status | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        found = json.loads((config / "sessions" / f"{pid}.json").read_bytes())
        return Status(found["status"], found.get("statusUpdatedAt", 0) / 1000)
    return None


def is_alive(pid: int | None) -> bool:
    try:
        os.kill(pid or os.getpid(), 0)
    except OSError:
        return False
    with suppress(OSError):
        # Until its parent collects it, a dead process still takes a signal.
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    return True


class Transcript:
    """The record of the agent that asks. A denial is written there at once."""

    def __init__(self, event: Json) -> None:
        self._path = text(event, "transcript_path")
        if agent := text(event, "agent_id"):
            self._path = f"{self._path.removesuffix('.jsonl')}/subagents/agent-{agent}.jsonl"
        self._read = 0
        with suppress(OSError, ValueError):
            self._read = max(Path(self._path).stat().st_size - LOOK_BACK_BYTES, 0)

    def denial(self, call_id: str) -> str | None:
        """What the model was told, if the lines since the last look deny this call."""
        with suppress(OSError, ValueError), Path(self._path).open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read += len(line)
                if b'"toolDenialKind"' in line and call_id.encode() in line:
                    for block in objects(member(json.loads(line), "message"), "content"):
                        if block.get("tool_use_id") == call_id:
                            return text(block, "content")
        return None
