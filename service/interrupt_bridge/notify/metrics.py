"""The metrics of notifications. docs/reference/operations.md lists them."""

from prometheus_client import CollectorRegistry, Counter, Gauge

LABELS = ["stream", "target"]


class NotifyMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str) -> Counter:
            return Counter(f"bridge_notify_{name}", text, LABELS, registry=registry)

        self.sent = counter("sent", "Messages that a target has taken")
        self.failures = counter("failures", "Attempts that failed")
        self.given_up = counter("given_up", "Messages that failed, and were not tried again")
        self.gaps = counter(
            "gaps", "Times that the log no longer reached back to a target's cursor"
        )
        self.lag = Gauge("bridge_notify_lag", "Updates behind the log", LABELS, registry=registry)
