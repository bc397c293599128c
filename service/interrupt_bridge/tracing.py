"""OpenTelemetry spans. They hold ids and outcomes, and never what a prompt or an answer says.

A span's parent is always given as a `traceparent`, since it has come through Redis. Nothing of
OpenTelemetry is imported unless serve/traces.py or the program that uses this package has done so.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import time_ns
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import TracerProvider

Kind = Literal["PRODUCER", "CONSUMER", "INTERNAL"]
Attributes = Mapping[str, str | None]

provider: "TracerProvider | None" = None
"""That of a bridge's process that exports. Otherwise spans go to the program's global one."""


@dataclass
class Span:
    traceparent: str | None
    """For what follows from it. If nothing is traced here, that of its parent."""
    attributes: dict[str, str | None] = field(default_factory=dict)
    """To add to it when it ends."""


def current() -> str | None:
    """The `traceparent` of the calling program's own span, if it is in one."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    return _traceparent_in(None)


@contextmanager
def span(
    name: str,
    kind: Kind,
    parent: str | None,
    attributes: Attributes,
    start_ms: int | None = None,
    end_ms: int | None = None,
) -> Iterator[Span]:
    """It never becomes the current span, which tasks begun within it would keep for good."""
    if "opentelemetry.trace" not in sys.modules:
        yield Span(parent)
        return
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context = TraceContextTextMapPropagator().extract({"traceparent": parent or ""})
    started = trace.get_tracer("interrupt_bridge", tracer_provider=provider).start_span(
        name, context, trace.SpanKind[kind], start_time=_nanoseconds(start_ms)
    )
    ours = Span(_traceparent_in(trace.set_span_in_context(started)), dict(attributes))
    try:
        yield ours
    except Exception as error:
        # Only its type: its message could quote an answer.
        ours.attributes["error.type"] = type(error).__name__
        raise
    finally:
        started.set_attributes({key: value for key, value in ours.attributes.items() if value})
        if ours.attributes.get("error.type"):
            started.set_status(trace.StatusCode.ERROR)
        started.end(_nanoseconds(end_ms))


def record(
    name: str,
    kind: Kind,
    parent: str | None,
    attributes: Attributes,
    start_ms: int | None = None,
    end_ms: int | None = None,
) -> str | None:
    """A span for what is over. Returns its `traceparent`."""
    with span(name, kind, parent, attributes, start_ms, end_ms) as made:
        return made.traceparent


def about_prompt(stream: str, runtime: str, request_id: str | None) -> dict[str, str | None]:
    return {"bridge.stream": stream, "bridge.runtime": runtime, "bridge.request_id": request_id}


def about_entry(stream: str, operation: str) -> dict[str, str | None]:
    """Under the names that FastStream's own middleware uses."""
    return {
        "messaging.system": "redis",
        "messaging.destination.name": stream,
        "messaging.operation": operation,
    }


def publish(stream: str, runtime: str, request_id: str, parent: str | None) -> str | None:
    """The `traceparent` for an ask's entry. Without a parent, the prompt's trace begins here."""
    about = about_entry(stream, "publish") | about_prompt(stream, runtime, request_id)
    return record(f"{stream} publish", "PRODUCER", parent, about)


def _traceparent_in(context: "Context | None") -> str | None:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier, context)
    return carrier.get("traceparent")


def _nanoseconds(milliseconds: int | None) -> int:
    return time_ns() if milliseconds is None else milliseconds * 1_000_000
