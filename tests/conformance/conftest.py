import os
from contextlib import closing

import pytest

from tests.conformance import acp
from tests.conformance.claude_code import ClaudeCodeSubject
from tests.conformance.codex import CodexSubject
from tests.conformance.opencode import OpenCodeSubject
from tests.conformance.own_agent import OwnAgent
from tests.conformance.subject import SHORT_LEASE, SOON_LOST
from tests.link.support import Machine
from tests.support.rig import Rig

# A new connector joins the suite here.
SUBJECTS = [
    pytest.param(OwnAgent, id="Agent"),
    pytest.param(OpenCodeSubject, id="OpenCode", marks=pytest.mark.live),
    pytest.param(acp.ScriptedAgent, id="acp"),
    pytest.param(acp.ScriptedProxy, id="acp-proxy"),
    pytest.param(acp.Reasonix, id="Reasonix", marks=pytest.mark.live),
    pytest.param(acp.Gemini, id="Gemini", marks=pytest.mark.live),
    pytest.param(acp.Qwen, id="Qwen", marks=pytest.mark.live),
    pytest.param(acp.Copilot, id="Copilot", marks=pytest.mark.live),
    pytest.param(acp.Codex, id="codex-acp", marks=pytest.mark.live),
    pytest.param(acp.CodexProxy, id="codex-acp-proxy", marks=pytest.mark.live),
    pytest.param(ClaudeCodeSubject, id="claude-code", marks=pytest.mark.live),
    pytest.param(CodexSubject, id="codex-terminal", marks=pytest.mark.live),
]
WITHOUT_QUESTIONS = ["Gemini", "Copilot"]
OVER_A_LINK = ["Agent", "acp", "acp-proxy", "OpenCode", "claude-code", "codex-terminal"]
"""One of each kind of runtime. The real ACP agents join them with `TEST_EVERY_LINK=1`."""


def pytest_generate_tests(metafunc):
    lacking = WITHOUT_QUESTIONS if "question" in metafunc.function.__name__ else []
    subjects = [each for each in SUBJECTS if each.id not in lacking]
    direct = [pytest.param((*s.values, False), id=s.id, marks=s.marks) for s in subjects]
    linked = [
        pytest.param((*s.values, True), id=f"{s.id}-linked", marks=pytest.mark.live)
        for s in subjects
        if s.id in OVER_A_LINK or os.environ.get("TEST_EVERY_LINK")
    ]
    if "policy" in metafunc.function.__name__:
        del linked[1:]  # A link does not change what a prompt says.
    metafunc.parametrize("subject", direct + linked, indirect=True)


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
    kind, is_linked = request.param
    with closing(kind(Machine(rig) if is_linked else rig, directory)) as subject:
        subject.start()
        yield subject


@pytest.fixture
def worker(rig):
    return rig.worker()
