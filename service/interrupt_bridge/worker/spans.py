"""The worker's spans. They are made after the commit, so a batch that loses a race makes none."""

from interrupt_bridge import tracing
from interrupt_bridge.lifecycle.records import SEPARATOR
from interrupt_bridge.worker.batch import Outcome


def record(stream: str, outcome: Outcome) -> None:
    if tracing.provider is None:
        return
    for event, result in outcome.traced_events:
        request_id = event.request_key.partition(SEPARATOR)[2]
        about = tracing.about_entry(stream, "process")
        about |= tracing.about_prompt(stream, event.origin.runtime, request_id)
        about |= {
            "messaging.message.id": event.entry,
            "bridge.event_type": event.type,
            "bridge.outcome": result,
        }
        tracing.record(f"{stream} process", "CONSUMER", event.traceparent, about, event.at)
    for update in outcome.traced_waits:
        assert update.interrupt is not None
        interrupt = update.interrupt
        about = tracing.about_prompt(stream, update.task.runtime, interrupt.request_id)
        about |= {
            "bridge.task_id": update.task.id,
            "bridge.interrupt_type": interrupt.type,
            "bridge.resolution": interrupt.resolution,
            "bridge.reply": interrupt.reply,
        }
        tracing.record("wait", "INTERNAL", update.traceparent, about, update.asked_at, update.at)
