import pytest

from tests.link.support import Network, machine_token
from tests.support.a2a import start_gateway


@pytest.fixture
def worker(rig):
    return rig.start("worker")


@pytest.fixture
def gateway(rig, worker):
    return start_gateway(rig)


@pytest.fixture
def token(rig):
    return machine_token(rig)


@pytest.fixture
async def network(gateway):
    async with Network(gateway.url) as network:
        yield network
