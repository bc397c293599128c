"""The worker's Prometheus metrics. docs/reference/operations.md lists them."""

import collections
import logging
from bisect import bisect
from collections.abc import Iterator
from math import inf

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from interrupt_bridge.store.reader import StreamStatus
from interrupt_bridge.worker.batch import APPLIED, DEAD, IGNORED, Outcome

log = logging.getLogger(__name__)

COUNTERS = {
    "events": ("Events committed", ["type", "outcome"]),
    "suppressed": ("Events that changed nothing", ["reason"]),
    "updates": ("Updates written to the log", []),
    "publish_failures": ("Status updates that Redis refused to publish", []),
    "lost_events": ("Events trimmed from the stream before they were read", []),
    "stream_recreated": ("Times that the stream was found deleted and re-created", []),
    "failures": ("Times that work on the stream failed and was started again", []),
}
GAUGES = {
    "pending": "Interrupts that wait for a person",
    "oldest_pending_seconds": "How long the oldest has waited",
    "lag": "Entries that have yet to be applied",
    "dead_letters": "Dead letters that are kept",
    "history_cut": "Records that left the history for lack of room",
    "input_ahead_seconds": "How far the input's ids are ahead of Redis's clock",
}
ANSWER_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600, inf)


class AnswerTimes(Collector):
    """A histogram that takes a batch at once. The library's own costs 3% of the throughput."""

    def __init__(self) -> None:
        self._within: dict[str, list[int]] = {}
        self._total_ms: dict[str, int] = {}

    def observe(self, stream: str, waits_ms: list[int]) -> None:
        waits_ms = sorted(waits_ms)
        within = self._within.setdefault(stream, [0] * len(ANSWER_BUCKETS))
        for place, seconds in enumerate(ANSWER_BUCKETS):
            within[place] += bisect(waits_ms, seconds * 1000)
        self._total_ms[stream] = self._total_ms.get(stream, 0) + sum(waits_ms)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        text = "Time from an ask to its answer"
        family = HistogramMetricFamily("bridge_answer_seconds", text, labels=["stream"])
        for stream, within in self._within.items():
            buckets = list(zip(map(floatToGoString, ANSWER_BUCKETS), within, strict=True))
            family.add_metric([stream], buckets, self._total_ms[stream] / 1000)
        yield family


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.counters = {
            name: Counter(f"bridge_{name}", text, ["stream", *labels], registry=registry)
            for name, (text, labels) in COUNTERS.items()
        }
        self.gauges = {
            name: Gauge(f"bridge_{name}", text, ["stream"], registry=registry)
            for name, text in GAUGES.items()
        }
        self.answers = AnswerTimes()
        registry.register(self.answers)


class StreamMetrics:
    def __init__(self, metrics: Metrics, stream: str) -> None:
        self._metrics = metrics
        self._stream = stream
        self._updates = metrics.counters["updates"].labels(stream)
        self._refused = metrics.counters["publish_failures"].labels(stream)
        metrics.answers.observe(stream, [])
        self._publishing = True
        self.lost = metrics.counters["lost_events"].labels(stream)
        self.recreated = metrics.counters["stream_recreated"].labels(stream)
        self.failures = metrics.counters["failures"].labels(stream)

    def committed(self, outcome: Outcome, refused: int) -> None:
        stream, counters = self._stream, self._metrics.counters
        for kind, count in collections.Counter(outcome.applied).items():
            counters["events"].labels(stream, kind, APPLIED).inc(count)
        for (kind, result), count in collections.Counter(outcome.others).items():
            if result not in (IGNORED, DEAD):
                counters["suppressed"].labels(stream, result).inc(count)
                result = "suppressed"
            counters["events"].labels(stream, kind, result).inc(count)
        if outcome.waits_ms:
            self._metrics.answers.observe(stream, outcome.waits_ms)
        self._updates.inc(outcome.draft.updates)
        if outcome.dead:
            _, reason, _, entry, *_ = outcome.dead[0]
            about = {"count": len(outcome.dead), "entry": entry, "reason": reason}
            log.warning("dead letters", extra={"stream": stream, **about})
        if refused:
            self._refused.inc(refused)
            if self._publishing:
                log.error(
                    "Redis refuses PUBLISH: check the ACL's channels", extra={"stream": stream}
                )
            self._publishing = False

    def observed(self, status: StreamStatus) -> None:
        for name, gauge in self._metrics.gauges.items():
            gauge.labels(self._stream).set(getattr(status, name))
