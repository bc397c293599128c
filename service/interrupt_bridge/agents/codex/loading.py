"""Makes a thread ready for a message: it begins one, or loads one with its own permissions.

Both subscribe the caller, so they use a connection of their own. The connector's main connection
then follows the turn as it does a terminal's.
"""

import asyncio
from pathlib import Path

from interrupt_bridge.agents.codex import permissions
from interrupt_bridge.agents.codex.app_server import for_calls
from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.runtime import Rejected

REMEDY = "Send one message in its terminal first: `codex resume {}`"
WIDER = f"the thread would get a wider approval policy or sandbox than it had. {REMEDY}"
UNKNOWN = f"the thread's approval policy and sandbox cannot be checked. {REMEDY}"


async def begin(home: Path, directory: str) -> str:
    """Its approval policy and sandbox are those of Codex's configuration."""
    if not await asyncio.to_thread(Path(directory).is_dir):  # Codex would accept it.
        raise Rejected(f"{directory} is not a directory")
    async with for_calls(home) as server:
        return text(member(await server.call("thread/start", cwd=directory), "thread"), "id")


async def make_ready(home: Path, thread: Json) -> None:
    """Raises `Rejected` unless a turn would have no more rights than the thread's last had.

    A loaded thread is checked too, since an earlier attempt may have loaded it with more.
    """
    thread_id, path = text(thread, "id"), text(thread, "path")
    if text(member(thread, "status"), "type") == "notLoaded":
        await _load(home, thread_id, path)
    records = await asyncio.to_thread(permissions.since_last_turn, path)
    if not any(records):
        return  # `_load` would have refused it, so it is as its own client left it.
    if (now := records[-1]) is None or None in records:
        raise Rejected(UNKNOWN.format(thread_id))
    if not all(now.is_within(earlier) for earlier in filter(None, records)):
        raise Rejected(WIDER.format(thread_id))


async def _load(home: Path, thread_id: str, path: str) -> None:
    records = await asyncio.to_thread(permissions.since_last_turn, path)
    if not records or (before := records[-1]) is None:
        raise Rejected(UNKNOWN.format(thread_id))
    async with for_calls(home) as server:
        asked = before.to_resume()
        resumed = await server.call("thread/resume", threadId=thread_id, excludeTurns=True, **asked)
    if not before.covers(resumed):
        raise Rejected(WIDER.format(thread_id))
