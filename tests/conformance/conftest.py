from contextlib import closing

import pytest

from tests.conformance import acp
from tests.conformance.claude_code import ClaudeCodeSubject
from tests.conformance.codex import CodexSubject
from tests.conformance.opencode import OpenCodeSubject
from tests.conformance.own_agent import OwnAgent
from tests.conformance.subject import SHORT_LEASE, SOON_LOST
from tests.support.rig import Rig

# A new connector joins the suite here.
SUBJECTS = [
    pytest.param(OwnAgent, id="Agent"),
    pytest.param(OpenCodeSubject, id="OpenCode", marks=pytest.mark.live),
    pytest.param(acp.ScriptedAgent, id="acp"),
    pytest.param(acp.ScriptedProxy, id="acp-proxy"),
    pytest.param(acp.Reasonix, id="Reasonix", marks=pytest.mark.live),
    pytest.param(acp.Gemini, id="Gemini", marks=pytest.mark.live),
    pytest.param(acp.Codex, id="codex-acp", marks=pytest.mark.live),
    pytest.param(acp.CodexProxy, id="codex-acp-proxy", marks=pytest.mark.live),
    pytest.param(ClaudeCodeSubject, id="claude-code", marks=pytest.mark.live),
    pytest.param(CodexSubject, id="codex-terminal", marks=pytest.mark.live),
]
WITHOUT_QUESTIONS = ["Gemini"]


def pytest_generate_tests(metafunc):
    lacking = WITHOUT_QUESTIONS if "question" in metafunc.function.__name__ else []
    metafunc.parametrize("subject", [s for s in SUBJECTS if s.id not in lacking], indirect=True)


@pytest.fixture
def server(start_redis):
    return start_redis("appendonly yes", "appendfsync always")


@pytest.fixture
def rig(server, request):
    with Rig(server.url) as rig:
        if request.node.get_closest_marker("short_lease"):
            rig.env |= SHORT_LEASE | SOON_LOST
        yield rig


@pytest.fixture
def subject(request, rig, tmp_path):
    (directory := tmp_path / "agent").mkdir()
    with closing(request.param(rig, directory)) as subject:
        subject.start()
        yield subject


@pytest.fixture
def worker(rig):
    return rig.worker()
