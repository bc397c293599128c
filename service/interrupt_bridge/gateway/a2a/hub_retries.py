"""Tells the hub's Retry from a person who says the same thing again.

After a broken stream, the hub sends the same text under a new message id. That is a retry for as
long as the hub has not been given the end of the task that the text began.
"""

from hashlib import blake2b

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.client.tasks import Conversation

FROM_HUB = "hub:"
"""In front of the text's digest, for a task whose end the hub waits for."""


async def retried_task(client: Client, known: Conversation, said: str) -> Snapshot | None:
    """The task that a message with this text's digest is a retry for, if it is one."""
    if known.open and known.text_digest in (said, FROM_HUB + said):
        return known.open
    for stream, (_, latest) in known.latest.items():
        last = latest and await client.of_stream(stream).tasks.read(latest.task, output=False)
        began = last and await client.tasks.submission(last)
        if last and began and began.digest == FROM_HUB + said:
            hub_has_end, _ = await client.tasks.of_message(_end_of(last.task.id))
            if not hub_has_end:
                return last
    return None


async def note_end_given(client: Client, snapshot: Snapshot) -> None:
    """Call it just before the hub gets the end, since it hangs up at once."""
    await client.tasks.remember_message(snapshot, _end_of(snapshot.task.id))


def _end_of(task_id: str) -> str:
    return blake2b(f"the hub has the end of {task_id}".encode(), digest_size=16).hexdigest()
