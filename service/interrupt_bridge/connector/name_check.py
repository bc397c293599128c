"""Whether a runtime's name is ours to take, or stands for another agent.

Two servers under one name would each take the other's prompts for lost, and expire them.
"""

from enum import Enum, auto

from interrupt_bridge.agents.runtime import Rejected, Rereadable, Runtime
from interrupt_bridge.lifecycle.records import Task, session_key
from interrupt_bridge.store.leases import process_of
from interrupt_bridge.store.stream import Store
from interrupt_contracts.commands import Connector


class Name(Enum):
    OURS = auto()
    HELD_BY_REPLICA = auto()
    """A connector of the same agent holds it just now."""
    UNCLEAR = auto()
    """The worker has yet to apply its last holder's events."""
    HELD_BY_ANOTHER_AGENT = auto()


async def held_by_others(ours: Connector, store: Store) -> set[str]:
    now, declared = await store.now(), await store.leases.all(quietly=True)
    return {
        name
        for name, each in declared.items()
        if each.until > now and process_of(each.owner) != process_of(ours.owner)
    }


async def check(
    name: str, ours: Connector, runtime: Runtime, store: Store, *, may_stand_by: bool
) -> Name:
    """Unless it `may_stand_by`, the holder of the name counts as another agent, whoever it is."""
    last = await store.leases.of(name)
    if last is None or last.owner == ours.owner:
        return Name.OURS
    held = last.until > await store.now()
    if held and not may_stand_by:
        return Name.HELD_BY_ANOTHER_AGENT
    alike = (last.provider, last.holds_prompts) == (ours.provider, ours.holds_prompts)
    if last.identity and ours.identity:
        twin = alike and last.identity.place == ours.identity.place
        # One address has one server at a time, so a server that was there before is gone.
        if last.identity.address == ours.identity.address and (twin or (alike and not held)):
            return Name.HELD_BY_REPLICA if held else Name.OURS
    else:
        twin = alike and last.directory == ours.directory
    if last.holds_prompts and not held:
        return Name.OURS  # Its prompts died with it.
    if held and not twin:
        return Name.HELD_BY_ANOTHER_AGENT
    if not held and not await store.has_applied(f"{last.until + 1}-0"):
        return Name.UNCLEAR
    for task in await store.open_tasks(name):
        if not twin or (
            isinstance(runtime, Rereadable) and await _waits_elsewhere(task, runtime, store)
        ):
            return Name.HELD_BY_ANOTHER_AGENT
    return Name.HELD_BY_REPLICA if held else Name.OURS


async def _waits_elsewhere(task: Task, runtime: Rereadable, store: Store) -> bool:
    """A second address may lead to the same server, or to another with the same files."""
    root = await store.record(session_key(task.runtime, task.root))
    if not task.pending or root is None:
        return False
    try:
        if task.root in await runtime.running(root.directory):
            return False
        return not (await runtime.latest_turn(task.root)).seen_to_end
    except Rejected:
        return True
