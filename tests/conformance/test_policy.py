"""A policy, as a person would write it, matches what each agent really asks."""

import pytest

from tests.policy.support import set_policy
from tests.support.a2a import start_gateway

# One agent writes the file, and the others run a command.
POLICY = """policy = [
    {name = "run", command = "touch marker1", then = "allow"},
    {name = "write", file = "marker1", then = "allow"},
    {name = "no-run", command = "touch marker2", then = "reject"},
    {name = "no-write", file = "marker2", then = "reject"},
]"""


@pytest.mark.live
def test_the_policy_allows_and_rejects(subject, rig, worker):
    if subject.rig is rig:  # A linked subject has its gateway.
        start_gateway(rig)
    assert set_policy(rig, POLICY).returncode == 0
    subject.want("marker1")
    subject.asked("touch marker1")
    assert subject.outcome() == (["once"], {"marker1"})
    subject.want("marker2")
    subject.asked("touch marker2")
    assert subject.outcome() == (["once", "reject"], {"marker1"})
    assert [record["via"] for record in rig.history()] == ["policy", "policy"]
