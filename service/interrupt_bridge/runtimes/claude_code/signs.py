"""What Claude Code's own files tell of a dialog. No hook runs when a person answers one.

Neither file is a documented interface. Where one is missing or changed, it tells nothing.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from interrupt_bridge.runtimes.file_tail import FileTail
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.json_rpc import Message

LOOK_BACK_BYTES = 64 * 1024


class Status(NamedTuple):
    word: str
    """`idle`, `busy`, or `waiting` while any dialog of the session is on screen."""
    since: float


def status(config: Path, pid: int | None) -> Status | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        found = json.loads((config / "sessions" / f"{pid}.json").read_bytes())
        if found["status"] in ("idle", "busy", "waiting"):
            return Status(found["status"], found.get("statusUpdatedAt", 0) / 1000)
    return None


def is_alive(pid: int | None) -> bool:
    if pid is None:
        return True
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    with suppress(OSError):
        # Until its parent collects it, a dead process still takes a signal.
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    return True


class Transcript:
    """The record of the agent that asks. A denial is written there at once."""

    def __init__(self, event: Json) -> None:
        path = text(event, "transcript_path")
        if agent := text(event, "agent_id"):
            path = f"{path.removesuffix('.jsonl')}/subagents/agent-{agent}.jsonl"
        self._tail = FileTail(path, LOOK_BACK_BYTES)

    def denial(self, call_id: str) -> str | None:
        """What the model was told, if the lines since the last look deny this call."""
        for line in self._tail.new_lines():
            if b'"toolDenialKind"' in line and (record := Message.parse(line)):
                for block in objects(member(record.body, "message"), "content"):
                    if block.get("tool_use_id") == call_id:
                        return text(block, "content")
        return None
