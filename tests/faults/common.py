"""BRIDGE_CHAOS=long repeats the random tests with more seeds, and soaks for longer."""

import os

from tests.support.model import check_promise, expected_updates, normalize
from tests.support.waiting import until

LONG = os.environ.get("BRIDGE_CHAOS") == "long"
SEEDS = range(5 if LONG else 1)
GROUP = "interrupt-bridge"


def verify(rig):
    """The log equals an undisturbed run over the input that is in Redis now, and the
    history has one record for each of its resolutions."""
    rig.settle(timeout=120)
    survived = [
        {name.decode(): value.decode() for name, value in fields.items()}
        for _, fields in rig.redis.xrange(rig.stream)
    ]
    log = rig.log()
    assert log
    assert normalize(log) == expected_updates(survived)
    check_promise(log)
    assert rig.dead() == []
    ends = [update for update in normalize(log) if update.get("phase") == "resolved"]
    names = "runtime", "request_id", "resolution", "reply", "reason"
    assert [[r[n] for n in names] for r in rig.history()] == [
        [u.get(n) for n in names] for u in ends
    ]


def chunks(entries, size):
    return [entries[start : start + size] for start in range(0, len(entries), size)]


def commands_between_failures(redis, worker, failures=4):
    """How many commands Redis gets, on average, for each of the worker's next failures."""

    def commands():
        stats = redis.info("commandstats").values()
        return sum(stat["calls"] + stat["rejected_calls"] for stat in stats)

    def failed():
        return worker.metric("bridge_failures_total")

    before, first = commands(), failed()
    scrapes = []
    until(lambda: scrapes.append(1) or failed() >= first + failures)
    # A scrape runs about ten commands of its own.
    return (commands() - before - 12 * len(scrapes)) / failures
