"""Notes what a runtime had open when it left, since its tasks and prompts may soon be ended."""

from collections.abc import Sequence

import msgspec

from interrupt_bridge.lifecycle.records import Task, request_key, session_key
from interrupt_bridge.store import bounded
from interrupt_bridge.store.keys import asked_field
from interrupt_bridge.store.reader import Reader
from interrupt_contracts.commands import LeftOpen, LeftPrompt

MOST_PROMPTS = 5


async def of(reader: Reader, tasks: Sequence[Task]) -> LeftOpen:
    waiting = [(task, name) for task in tasks for name in await reader.waiting(task)]
    first = waiting[:MOST_PROMPTS]
    fields = [asked_field(request_key(task.runtime, name)) for task, name in first]
    updates = await bounded.fields(reader, fields)
    sessions = await reader.records([session_key(task.runtime, task.root) for task, _ in first])
    prompts = [
        _prompt(update, session and session.directory)
        for update, session in zip(updates, sessions, strict=True)
        if update
    ]
    return LeftOpen(tasks=len(tasks), prompts=len(waiting), first_prompts=prompts)


def _prompt(asked_update: bytes, project: str | None) -> LeftPrompt:
    asked = msgspec.json.decode(asked_update)["statusUpdate"]["metadata"]["shared"]["interrupt"]
    details = asked["details"]
    return LeftPrompt(
        request_id=asked["request_id"],
        type=asked["type"],
        permission=details.get("permission", "")[:200] or None,
        summary=details["display_message"].partition("\n")[0],
        project=project,
    )
