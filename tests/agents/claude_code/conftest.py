import json
from contextlib import ExitStack, closing

import pytest

from tests.agents.claude_code.hooks import Hooks
from tests.conformance.claude_code import ClaudeCodeSubject


@pytest.fixture
def hooks(rig, tmp_path):
    return Hooks(rig, tmp_path)


@pytest.fixture
def waits_for_signs(rig):
    """On a busy machine, the hook that tells what was chosen comes long after the dialog."""
    rig.env["BRIDGE_TEST_DETAIL_SECONDS"] = 20


@pytest.fixture
def start(rig, tmp_path):
    """Starts the real Claude Code, with a worker and the connector."""

    def start(*flags, settings=None, project_settings=None, **options):
        (directory := tmp_path / "project").mkdir()
        if project_settings:
            (directory / ".claude").mkdir()
            (directory / ".claude/settings.json").write_text(json.dumps(project_settings))
        subject = stack.enter_context(closing(ClaudeCodeSubject(rig, directory, *flags, **options)))
        subject.agent.settings.write_text(json.dumps(settings or {}))
        subject.start()
        return subject

    rig.worker()
    with ExitStack() as stack:
        yield start
