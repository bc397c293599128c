"""A connector's Prometheus metrics. docs/reference/operations.md lists them."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge

COUNTERS = {
    "events": ("Events heard from the runtime", []),
    "connects": ("Times that the event stream was opened", []),
    "commands": ("Commands finished", ["kind", "outcome"]),
    "failures": ("Failures to deliver or to reconcile", ["step"]),
    "not_shown": ("Requests that fit neither a permission nor a question", []),
}
GAUGES = {
    "problems": "What it cannot do just now, as `status` lists it",
    "active": "1 with the lease",
    "buffered": "Events not in Redis",
}


class ConnectorMetrics:
    def __init__(self, registry: CollectorRegistry, *, several: bool = False) -> None:
        """With several connectors in one process, each metric has the label `runtime`."""
        self._first = first = ["runtime"] if several else []
        self._metrics: dict[str, Any] = {
            name: Counter(f"bridge_connector_{name}", text, [*first, *labels], registry=registry)
            for name, (text, labels) in COUNTERS.items()
        } | {
            name: Gauge(f"bridge_connector_{name}", text, first, registry=registry)
            for name, text in GAUGES.items()
        }

    def get(self, name: str, runtime: str, *labels: str) -> Any:
        values = [*([runtime] if self._first else []), *labels]
        return self._metrics[name].labels(*values) if values else self._metrics[name]


UNEXPORTED = ConnectorMetrics(CollectorRegistry())
"""For a connector with no `/metrics` of its own, such as a linked machine's."""
