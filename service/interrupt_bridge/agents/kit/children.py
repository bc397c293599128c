"""How an agent is started and named."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO

from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import agent_shells

GUARD = Path(__file__).with_name("child_guard.py")
LAUNCHERS = re.compile(r"env|npx|bunx|uvx?|node|bun|deno|(ba)?sh|python[0-9.]*|run|exec")


def check_runnable(command: Sequence[str], path: str | None = None) -> None:
    """`path` is searched in place of this process's PATH."""
    if not command:
        raise SettingError("give the agent's command, as in: -- reasonix acp")
    if not shutil.which(command[0], path=path):
        raise SettingError(f"cannot run {command[0]!r}: there is no such program on PATH")


@contextmanager
def guarded(command: Sequence[str]) -> Iterator[tuple[list[str], dict[str, Any], BinaryIO]]:
    """Arguments and options with which to start an agent, and a file whose closing ends it."""
    theirs, ours = os.pipe()
    env = agent_shells.child_environment()
    if "OPENCODE_SERVER_PASSWORD" in os.environ and program_name(command).startswith("opencode"):
        # `opencode acp` opens a port too, which must not be left without a password.
        env["OPENCODE_SERVER_PASSWORD"] = token_hex(16)
    options = {"env": env, "pass_fds": [theirs], "start_new_session": True}
    with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb") as lifeline:
        yield [sys.executable, "-P", str(GUARD), str(theirs), *command], options, lifeline


def program_name(command: Sequence[str]) -> str:
    """`gemini-cli` for `npx -y @google/gemini-cli@latest --acp`."""
    for word in command:
        name = re.sub(r"@[^@]*$|\.(m?js|py|sh|exe)$", "", Path(word).name)
        if name and not (word.startswith("-") or "=" in word or LAUNCHERS.fullmatch(name)):
            return re.sub(r"[^\w.-]+", "-", name)[:60]
    return "agent"
