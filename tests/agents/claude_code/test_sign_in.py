"""`doctor` says whether Claude Code is installed and signed in."""

import shlex

import pytest

from interrupt_bridge.agents.claude_code import sign_in
from tests.agents.claude_code.real import PROGRAM, QUIET
from tests.support.agents.model import Model
from tests.support.agents.real import confined, installed


def finding_with(script, folder):
    """What is found if PATH has only a `claude` that is this script."""
    if script:
        (folder / "claude").write_text(script)
        (folder / "claude").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder))
        return sign_in.check()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "is not on PATH"),
        ("#!/bin/sh\necho \"error: unknown option '--json'\" >&2; exit 1", "does not say"),
        ("#!/no/such/interpreter", "does not say"),
    ],
    ids=["absent", "old", "broken"],
)
def test_a_program_that_cannot_tell_gets_a_note(tmp_path, script, said):
    finding = finding_with(script, tmp_path)
    assert said in finding.text
    assert finding.ok
    assert finding.remedy


@pytest.mark.live
@pytest.mark.parametrize(("key", "said"), [("", "is not signed in"), ("dummy", "is signed in")])
def test_the_real_program_tells(tmp_path, monkeypatch, key, said):
    monkeypatch.setattr(sign_in, "ANSWER_SECONDS", 120)
    model, variables = Model(), dict.fromkeys(QUIET, 1) | {"ANTHROPIC_API_KEY": key}
    try:
        command = confined([installed(PROGRAM)], tmp_path / "home", model, **variables)
        script = f'#!/bin/sh\nPATH=/usr/bin:/bin exec {shlex.join(command)} "$@"'
        finding = finding_with(script, tmp_path)
    finally:
        model.shutdown()
    assert finding.text == f"{tmp_path / 'claude'} {said}"
    assert bool(finding.remedy) == (not key)
