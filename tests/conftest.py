import os
from contextlib import contextmanager

import pytest

from tests.support.redis_server import RedisServer
from tests.support.rig import Rig

REDIS_IMAGE = "redis:8"


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except Exception:
        return False


@contextmanager
def redis_in_docker():
    # The reaper container would listen beyond loopback.
    os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
    from testcontainers.redis import RedisContainer

    container = RedisContainer(REDIS_IMAGE)
    container.ports = {"6379": ("127.0.0.1",)}
    with container:
        yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(6379)}"


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A Redis that tests share, each on its own stream."""
    if "TEST_REDIS_SERVER" not in os.environ and docker_answers():
        with redis_in_docker() as url:
            yield url
    else:
        server = RedisServer(tmp_path_factory.mktemp("redis"))
        yield server.url
        server.kill()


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
