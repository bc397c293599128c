import pytest

from tests.support.a2a import start_gateway


@pytest.fixture
def gateway(rig):
    """A gateway and a worker. The test plays the runtime."""
    worker = rig.start("worker")
    gateway = start_gateway(rig, "--directory", "/srv/app", "--directory", "/srv/lib")
    worker.wait_ready()
    return gateway
