"""How an agent is started and named."""

import getpass
import os
import re
import shutil
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from interrupt_bridge.errors import SettingError

GUARD = Path(__file__).with_name("child_guard.py")
LAUNCHERS = re.compile(r"env|npx|bunx|uvx?|node|bun|deno|(ba)?sh|python[0-9.]*|run|exec")


def check_runnable(command: Sequence[str]) -> None:
    if not command:
        raise SettingError("give the agent's command, as in: -- reasonix acp")
    if not shutil.which(command[0]):
        raise SettingError(f"cannot run {command[0]!r}: there is no such program on PATH")


@contextmanager
def guarded(command: Sequence[str]) -> Iterator[tuple[list[str], dict[str, Any], BinaryIO]]:
    """Arguments and options with which to start an agent, and a file whose closing ends it."""
    theirs, ours = os.pipe()
    # With these, the agent's shell could approve its own prompts.
    env = {name: value for name, value in os.environ.items() if not name.startswith("BRIDGE_")}
    options = {"env": env, "pass_fds": [theirs], "start_new_session": True}
    with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb") as lifeline:
        yield [sys.executable, "-I", "-S", str(GUARD), str(theirs), *command], options, lifeline


def program_name(command: Sequence[str]) -> str:
    """`gemini-cli` for `npx -y @google/gemini-cli@latest --acp`."""
    for word in command:
        name = re.sub(r"@[^@]*$|\.(m?js|py|sh|exe)$", "", Path(word).name)
        if name and not (word.startswith("-") or "=" in word or LAUNCHERS.fullmatch(name)):
            return re.sub(r"[^\w.-]+", "-", name)[:60]
    return "agent"


def user_name() -> str | None:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def default_name(agent: str) -> str:
    return f"{user_name() or os.getuid()}-{socket.gethostname().partition('.')[0]}-{agent}"
