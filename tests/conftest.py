import gc
import os
import sys
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import pytest

from interrupt_bridge.agents.kinds import KINDS
from interrupt_bridge.client import answering
from tests.support.a2a import by_server
from tests.support.clock import Clock
from tests.support.processes import FORK_SERVER, sped_up
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig
from tests.support.shared_redis import shared_redis

LIVE_FOLDERS = [Path(__file__).parent / name for name in ("agents/opencode", "gateway/inbox")]


def pytest_configure(config):
    if FORK_SERVER not in os.environ:
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(sped_up())


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection goes through all that has been imported.


def pytest_itemcollected(item):
    if any(map(item.path.is_relative_to, LIVE_FOLDERS)):
        item.add_marker(pytest.mark.live)


def pytest_collection_modifyitems(items):
    """Left out and not skipped, since a skip fails CI."""
    if sys.platform != "linux":
        items[:] = [
            item
            for item in items
            if not (item.get_closest_marker("linux") or "clock" in item.fixturenames)
        ]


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
def _own_surroundings(tmp_path_factory):
    """Whoever runs the tests may have an `up`, settings, or an agent's shell around them."""
    with pytest.MonkeyPatch.context() as patch:
        settings = [name for name in os.environ if name.upper().startswith(("BRIDGE_", "OTEL_"))]
        for name in chain(settings, *(kind.shell_marks for kind in KINDS)):
            if name != "BRIDGE_CHAOS":
                patch.delenv(name, raising=False)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state-home")))
        # `doctor` and `up` read the agents' own settings.
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("agent-home")))
        # `doctor` also runs `claude`, which must not be the one that is installed here.
        stand_in = tmp_path_factory.mktemp("bin") / "claude"
        stand_in.write_text("""#!/bin/sh\necho '{"loggedIn": true}'\n""")
        stand_in.chmod(0o755)
        patch.setenv("PATH", str(stand_in.parent), prepend=os.pathsep)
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
def state(rig, tmp_path):
    """The rig's commands use a private Redis in this directory."""
    rig.env = {"BRIDGE_STATE_DIR": tmp_path / "state", "BRIDGE_GATEWAY_PORT": 0}
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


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
def clock(tmp_path):
    """For `start_redis(env=clock.env)`. It needs Linux."""
    return Clock(tmp_path)


@pytest.fixture
def server(start_redis):
    return start_redis()


@pytest.fixture
async def bridge(rig):
    async with rig.client() as bridge:
        yield bridge


@pytest.fixture
def waits_for_resolution(monkeypatch):
    """An answer that is too late learns what came first, however slow the worker is."""
    monkeypatch.setattr(answering, "RESOLUTION_SECONDS", 20)


@pytest.fixture(params=["redis", "server"])
def either_way(request, rig):
    """Runs a test twice. The second time, `rig.run` takes a person's commands through a gateway."""
    if request.param == "server":
        by_server(rig)
