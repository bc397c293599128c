from contextlib import closing

import pytest

from tests.autostart.home import Home


@pytest.fixture
def home(request, tmp_path):
    with closing(Home(tmp_path, getattr(request, "param", "systemd"))) as home:
        yield home
