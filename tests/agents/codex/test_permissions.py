"""Whether a thread that is loaded again would have more rights than it had."""

import json

import pytest

from interrupt_bridge.agents.codex import permissions
from interrupt_bridge.agents.codex.permissions import READ_ALL, Permissions


def entry(access, path):
    return {"path": {"type": "path", "path": path}, "access": access}


def profile(*entries, network="restricted"):
    files = {"type": "restricted", "entries": [READ_ALL, *entries]}
    return {"type": "managed", "file_system": files, "network": network}


SHOP, GIT = entry("write", "/shop"), entry("read", "/shop/.git")
HAD = Permissions("on-request", "user", profile(SHOP, GIT, GIT))
NO_TMP = {"type": "workspaceWrite", "excludeSlashTmp": True, "excludeTmpdirEnvVar": True}
RESUMED = {"approvalPolicy": "on-request", "approvalsReviewer": "user", "cwd": "/shop"}


@pytest.mark.parametrize(
    ("now", "is_within"),
    [
        (Permissions("on-request", "user", profile(GIT, SHOP)), True),
        (Permissions("untrusted", "user", profile()), True),
        (Permissions("never", "user", HAD.profile), False),
        (Permissions("on-request", "auto_review", HAD.profile), False),
        (Permissions("on-request", "user", profile(SHOP)), False),
        (Permissions("on-request", "user", profile(SHOP, GIT, entry("write", "/etc"))), False),
        (Permissions("on-request", "user", profile(SHOP, GIT, network="enabled")), False),
        (Permissions("on-request", "user", {"type": "disabled"}), False),
    ],
)
def test_a_record_may_show_the_same_rights_or_fewer(now, is_within):
    assert now.is_within(HAD) == is_within


@pytest.mark.parametrize(
    ("change", "is_covered"),
    [
        ({}, True),
        ({"sandbox": {"type": "readOnly"}}, True),
        ({"approvalPolicy": "never"}, False),
        ({"cwd": "/"}, False),
        ({"sandbox": NO_TMP | {"networkAccess": True}}, False),
        ({"sandbox": NO_TMP | {"writableRoots": ["/etc"]}}, False),
        ({"sandbox": NO_TMP | {"excludeSlashTmp": False}}, False),
        ({"sandbox": {"type": "dangerFullAccess"}}, False),
        ({"sandbox": None}, False),
    ],
)
def test_a_resume_may_show_the_same_rights_or_fewer(change, is_covered):
    assert HAD.covers(RESUMED | {"sandbox": NO_TMP} | change) == is_covered


def test_the_last_turn_and_later_changes_are_read_but_not_a_message_that_quotes_one(tmp_path):
    def record(outer, **payload):
        return json.dumps({"type": outer, "payload": payload}, separators=(",", ":"))

    wide = {"approval_policy": "never", "permission_profile": profile()}
    lines = (
        record("turn_context", **wide),
        record("turn_context", approval_policy="on-request", permission_profile=HAD.profile),
        record("event_msg", text=record("turn_context", **wide)),
        record("event_msg", type="thread_settings_applied", thread_settings=wide),
        record("event_msg", type="thread_settings_applied"),
    )
    (file := tmp_path / "thread.jsonl").write_text("\n".join(lines))
    changed = Permissions("never", "user", profile())
    assert permissions.since_last_turn(str(file)) == [HAD, changed, None]
    assert permissions.since_last_turn(str(tmp_path / "missing")) == []
