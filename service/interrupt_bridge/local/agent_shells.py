"""Keeps the bridge's credentials from the agents that it serves, which could approve themselves.

This stops the obvious command, and no deliberate attempt: an agent can read what its user can.

An agent that the bridge starts is marked with the bridge's state directory. The others mark their
shells themselves, and their connector holds a locked file in `served/` while it serves their kind.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

import psutil

from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import state_files

STARTED_BY = "INTERRUPT_BRIDGE_AGENT_OF"
"""The state directories of the bridges that started this agent, one on each line."""
IN_EDITORS_TOO = "CLAUDECODE"
"""Claude Code's extensions also set it in an editor's terminals, where a person types."""
SECRETS = ("OPENCODE_SERVER_PASSWORD", "REDIS_PASSWORD", "REDISCLI_AUTH")
FOLDER = "served"


def child_environment() -> dict[str, str]:
    """For any program that the bridge starts. Settings are read in either case, so both go."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("BRIDGE_") and name not in SECRETS
    }


def mark_children(state_dir: Path) -> None:
    """Call this before starting an agent."""
    earlier = os.environ.get(STARTED_BY, "").splitlines()
    os.environ[STARTED_BY] = "\n".join([*earlier, os.path.realpath(state_dir)])


def starters_state_dir() -> Path | None:
    """Of the bridge that started the agent whose shell this is, if one did."""
    directories = os.environ.get(STARTED_BY, "").splitlines()
    return Path(directories[-1]) if directories else None


@contextmanager
def serving(state_dir: Path, marks: Sequence[str]) -> Iterator[None]:
    """Meanwhile, shells with one of these variables are refused."""
    # A killed connector leaves its file, which means nothing without the lock.
    with state_files.opened(state_dir / FOLDER, token_hex(8)) as file:
        file.write(f"{' '.join(marks)}\n{' '.join(map(str, _ancestors()))}")
        file.lock(wait=True)
        try:
            yield
        finally:
            file.path.unlink(missing_ok=True)


def refuse_if_served(state_dir: Path) -> None:
    if evidence := _evidence_of_agent(state_dir):
        raise SettingError(
            f"this shell belongs to an agent that the bridge serves ({evidence}), and an agent must"
            " not answer its own prompts: use a terminal of your own"
        )


def _evidence_of_agent(state_dir: Path) -> str | None:
    # An agent may clear its shell's variables, so the processes above this one count too.
    above = {pid: _environment_of(pid) for pid in _ancestors()}
    for environment in (os.environ, *above.values()):
        if os.path.realpath(state_dir) in environment.get(STARTED_BY, "").splitlines():
            return f"{STARTED_BY} is set"
    at_terminal = any(map(os.isatty, (0, 1, 2)))
    for file in (state_dir / FOLDER).glob("*"):
        served, _, connectors_ancestors = (state_files.read_if_locked(file) or "").partition("\n")
        marks = [mark for mark in served.split() if not (at_terminal and mark == IN_EDITORS_TOO)]
        # What the connector runs under too, such as a test run, tells nothing of this shell.
        shared = connectors_ancestors.split()
        apart = (environment for pid, environment in above.items() if str(pid) not in shared)
        for environment in (os.environ, *apart):
            if mark := next(filter(environment.get, marks), None):
                return f"{mark} is set"
    return None


def _ancestors() -> list[int]:
    pids = [os.getppid()]
    with suppress(psutil.Error, OSError):
        while pids[-1] > 1:
            pids.append(psutil.Process(pids[-1]).ppid())
    return pids


def _environment_of(pid: int) -> Mapping[str, str]:
    """Empty for another account's process, and on macOS for one that the system restricts."""
    try:
        return psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return {}
