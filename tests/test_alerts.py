"""The Prometheus rules: what each says of a series, and that the bridge has their metrics."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support import events as e
from tests.support.a2a import BEARER, TOKEN
from tests.support.paths import ROOT
from tests.support.ports import NOWHERE, free_port
from tests.support.waiting import until

FILE = ROOT / "deploy/prometheus/alerts.yml"
RULES = yaml.safe_load(FILE.read_text())["groups"][0]["rules"]
PROMTOOL = shutil.which("promtool") or shutil.which(ROOT / ".tools/promtool/bin/promtool")

# A value a minute, for twenty minutes.
RISES, ROSE_LATELY, ROSE_LONG_AGO = "0+1x20", "0x17 1x2", "0 1x19"
STAYS_AT_ONE, BRIEFLY_ONE = "1x20", "0x19 1"
CASES = {
    "BridgeNoWorker": ("bridge_lag", "0x10 stale", "0x19 stale"),
    "BridgeBehind": ("bridge_lag", "0x17 1001x2", "1000x19 50000"),
    "BridgePromptWaitsLong": ("bridge_oldest_pending_seconds", "700+60x20", "0+60x20"),
    "BridgeDeadLetters": ("bridge_dead_letters", BRIEFLY_ONE, "1x19 0"),
    "BridgeHistoryCut": ("bridge_history_cut", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgeEventsLost": ("bridge_lost_events_total", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgeIdsAhead": ("bridge_input_ahead_seconds", "2x20", STAYS_AT_ONE),
    "BridgeStreamRecreated": ("bridge_stream_recreated_total", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgePublishRefused": ("bridge_publish_failures_total", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgeWorkerFailing": ("bridge_failures_total", RISES, ROSE_LATELY),
    "BridgeRuntimeOffline": ("bridge_connector_active", "1x15 0x4", "1x19 0"),
    "BridgeConnectorBuffering": ("bridge_connector_buffered", RISES, "0x17 5 50 0"),
    "BridgeConnectorProblems": ("bridge_connector_problems", STAYS_AT_ONE, BRIEFLY_ONE),
    "BridgeRequestsNotShown": ("bridge_connector_not_shown_total", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgeNotificationsBehind": ("bridge_notify_lag", RISES, "100-5x20"),
    "BridgeNotificationsGivenUp": ("bridge_notify_given_up_total", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgeNotificationsMissed": ("bridge_notify_gaps_total", ROSE_LATELY, ROSE_LONG_AGO),
    "BridgeWrongTokens": ('bridge_gateway_refused_total{status="401"}', RISES, ROSE_LATELY),
}
"""For each alert: its series, values that fire it, and values that do not."""


def case(alert, fires, *series):
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
    samples = [{"labels": "{}", "value": 1}] if fires else []
    return {
        "name": f"{alert} {'fires' if fires else 'is silent'}",
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series],
        "promql_expr_test": [{"expr": firing, "eval_time": "20m", "exp_samples": samples}],
    }


def replicas(metric, *values):
    return [(f'{metric}{{instance="{number}"}}', each) for number, each in enumerate(values)]


@pytest.mark.live
@pytest.mark.skipif(not PROMTOOL, reason="promtool is not installed: `make setup` does that")
def test_each_alert_fires_on_its_fault_and_not_otherwise(tmp_path):
    assert list(CASES) == [rule["alert"] for rule in RULES]
    tests = [
        case(alert, values is faulty, (series, values))
        for alert, (series, faulty, healthy) in CASES.items()
        for values in (faulty, healthy)
    ]
    tests += [
        case("BridgeDeadLetters", True, *replicas("bridge_dead_letters", "1x20", "1x20")),
        case("BridgeRuntimeOffline", False, *replicas("bridge_connector_active", "1x20", "0x20")),
        case("BridgeWrongTokens", False, ('bridge_gateway_refused_total{status="413"}', RISES)),
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(FILE)], "tests": tests}))
    for arguments in (["check", "rules", FILE], ["test", "rules", tmp_path / "tests.yml"]):
        done = subprocess.run([PROMTOOL, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_docs_name_each_alert():
    named = re.findall(r"`(Bridge[A-Z]\w+)`", (ROOT / "docs/reference/operations.md").read_text())
    assert sorted(named) == sorted(CASES)


@pytest.mark.live
def test_each_series_is_there_before_its_fault(rig):
    """Prometheus sees no rise in a counter that begins at 1."""
    port = free_port()
    env = {"BRIDGE_GATEWAY_TOKEN": TOKEN, "BRIDGE_GATEWAY_PORT": port}
    env |= {"BRIDGE_WEBHOOK_URL": f"http://{NOWHERE}/", "BRIDGE_WEBHOOK_SECRET": "s" * 32}
    up = rig.start("up", "--demo", env=env).wait_ready()
    up.url = f"http://127.0.0.1:{port}"
    rig.send(e.asked("p1"))
    up.get("/metrics")

    def missing():
        scraped = up.get("/metrics", headers=BEARER).text
        used = set(re.findall(r"bridge_\w+", " ".join(rule["expr"] for rule in RULES)))
        return used - set(re.findall(r"^bridge_\w+", scraped, re.MULTILINE))

    until(lambda: not missing())
