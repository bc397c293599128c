import os
from pathlib import Path

import pytest

from tests.support.processes import sped_up
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig
from tests.support.shared_redis import shared_redis

LIVE_FOLDERS = [Path(__file__).parent / name for name in ("opencode", "inbox")]
# Leases keep their real length, since a busy machine would lose a short one. A test that waits
# for one to run out gives `BRIDGE_TEST_LEASE_SECONDS` to the process that it kills.
PERIODS = {"BRIDGE_TEST_SWEEP_SECONDS": 0.2}


def pytest_itemcollected(item):
    if any(map(item.path.is_relative_to, LIVE_FOLDERS)):
        item.add_marker(pytest.mark.live)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI may skip nothing. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _quick_processes():
    with sped_up(PERIODS):
        yield


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A Redis that tests share, each on its own stream."""
    with shared_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def rig(redis_url):
    with Rig(redis_url) as rig:
        yield rig


@pytest.fixture
def start_redis(tmp_path):
    """Starts servers of the test's own, to configure or to break."""
    servers = []

    def start(*config, **options):
        servers.append(RedisServer(tmp_path / f"redis-{len(servers)}", *config, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(start_redis):
    return start_redis()


@pytest.fixture
async def bridge(rig):
    async with rig.client() as bridge:
        yield bridge
