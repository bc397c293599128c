import pytest

from tests.connector.claims.world import World
from tests.support.rig import Rig


@pytest.fixture
async def world(start_redis, clock):
    with Rig(start_redis(env=clock.env).url) as rig:
        async with World(rig, clock) as world:
            yield world
