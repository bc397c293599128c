from contextlib import closing

import pytest

from tests.conformance.codex import CodexSubject


@pytest.fixture
def idle(request, rig, tmp_path):
    """Neither Codex nor its connector has been started."""
    rig.worker()
    (directory := tmp_path / "agent").mkdir()
    with closing(CodexSubject(rig, directory, **getattr(request, "param", {}))) as subject:
        yield subject


@pytest.fixture
def subject(idle):
    idle.start()
    return idle
