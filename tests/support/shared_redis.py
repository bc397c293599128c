"""The Redis that tests share: in a container where Docker can run one, else a local server."""

import os
import warnings
from contextlib import ExitStack, contextmanager

from tests.support.redis_server import RedisServer

IMAGE = "redis:8"


@contextmanager
def shared_redis(directory):
    """Yields its URL."""
    with ExitStack() as stack:
        url = None
        if "TEST_REDIS_SERVER" not in os.environ and _docker_answers():
            try:
                url = stack.enter_context(_in_docker())
            except Exception as error:
                warnings.warn(
                    f"using a local Redis: Docker cannot run {IMAGE}: {error}", stacklevel=1
                )
        if url is None:
            server = RedisServer(directory)
            stack.callback(server.kill)
            url = server.url
        yield url


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except Exception:
        return False


@contextmanager
def _in_docker():
    # The reaper container would listen beyond loopback.
    os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
    from testcontainers.community.redis import RedisContainer

    container = RedisContainer(IMAGE)
    container.ports = {"6379": ("127.0.0.1",)}
    with container:
        yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(6379)}"
