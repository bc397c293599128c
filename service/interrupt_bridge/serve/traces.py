"""Exports a process's spans by OTLP, if the standard `OTEL_*` variables ask for that."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from threading import Thread
from typing import TYPE_CHECKING

from interrupt_bridge import tracing

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

log = logging.getLogger(__name__)

EXIT_SECONDS = 1.0
EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
"""By protocol, the name of the entry point."""


@contextmanager
def exported() -> Iterator[None]:
    """The provider is not made global: other libraries' spans could hold a prompt's content."""
    tracing.provider = provider = _provider() if _is_wanted() else None
    try:
        yield
    finally:
        if provider:
            # It would wait for a collector that is down.
            flushing = Thread(target=provider.shutdown, daemon=True)
            flushing.start()
            flushing.join(EXIT_SECONDS)


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _is_wanted() -> bool:
    if _variable("SDK_DISABLED") == "true":
        return False
    named = _variable("TRACES_EXPORTER")
    return "otlp" in map(str.strip, named.split(",")) if named else bool(_otlp("ENDPOINT"))


def _provider() -> "TracerProvider | None":
    """A shell may have these variables for another program, so a wrong one stops nothing."""
    protocol = _otlp("PROTOCOL") or "http/protobuf"
    exporters = entry_points(
        group="opentelemetry_traces_exporter", name=EXPORTERS.get(protocol, "")
    )
    if not exporters:
        log.warning(
            "no traces are sent, since no exporter for %a is installed: the extra `otel` has that"
            " for http/protobuf, and opentelemetry-exporter-otlp-proto-grpc that for grpc",
            protocol,
        )
        return None
    try:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        named = Resource.create({"service.name": "interrupt-bridge"})
        resource = named.merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(next(iter(exporters)).load()()))
    except (ValueError, RuntimeError) as error:
        log.warning("no traces are sent, since an OTEL_ variable is wrong: %s", error)
        return None
    return provider
