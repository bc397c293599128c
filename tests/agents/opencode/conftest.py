import shutil
from secrets import token_hex

import pytest

from tests.agents.opencode.live import Live
from tests.agents.opencode.server import BINARY, OpenCode
from tests.support.agents.model import Model


@pytest.fixture(scope="session")
def model():
    if not BINARY.exists():
        assert not shutil.which("npm"), "OpenCode is not installed: run `make setup`"
        pytest.skip("the real OpenCode comes from npm, which is not installed")
    model = Model()
    yield model
    model.shutdown()


@pytest.fixture(scope="session")
def opencode(model, tmp_path_factory):
    """Shared, since it is slow to start. Each test has a directory of its own."""
    server = OpenCode(tmp_path_factory.mktemp("opencode"), model).start()
    yield server
    server.kill()


@pytest.fixture
def live(rig, opencode):
    """OpenCode, a connector and a worker."""
    with Live(rig, opencode, opencode.workspace(token_hex(4))) as live:
        yield live
