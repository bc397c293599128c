"""Text in another encoding is read as it was meant, or refused in one line."""

import json
import os
import shutil
import sys

import pytest

from tests.support import events as e
from tests.support.waiting import until

LATIN = os.fsdecode("café".encode("latin-1"))


def refusal(done):
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "not UTF-8" in line) == (2, True), line
    return line


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["send", LATIN], "TEXT"),
        (["send", "hi", "--context", LATIN], "--context"),
        (["answer", LATIN, "once"], "REQUEST_ID"),
        (["answer", "p1", "reject", "--message", LATIN], "--message"),
        (["answer", "q1", "--answer", "a", "--answer", LATIN], "--answer"),
        (["history", "--by", LATIN], "--by"),
        (["tokens", "revoke", LATIN], "NAME"),
        (["feed", "-", "--directory", LATIN], "--directory"),
        (["pending", "--stream", LATIN], "--stream"),
        (["up", "--acp", f"agent {LATIN}"], "--acp"),
    ],
)
def test_a_latin_1_argument_is_named(rig, arguments, named):
    assert refusal(rig.run(*arguments)).startswith(f"error: {named}")


def test_a_latin_1_variable_is_named(rig):
    assert "BRIDGE_CHANNEL" in refusal(rig.run("worker", env={"BRIDGE_CHANNEL": LATIN}))


def test_a_message_arrives_as_it_was_meant_or_not_at_all(rig):
    rig.worker()
    rig.connect_by_hand()
    refusal(rig.run("send", "-", "--no-wait", stdin="café".encode("latin-1")))
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        rig.run("send", "-", "--no-wait", stdin="café".encode(encoding))
    rig.run("send", "café", "--no-wait")
    assert [command["text"] for command in rig.commands()] == ["café"] * 4


def test_a_latin_1_answer_is_not_sent(rig):
    rig.worker()
    rig.connect_by_hand()
    rig.send(e.question("q1"))
    rig.settle()
    refusal(rig.run("answer", "q1", stdin="café\n".encode("latin-1")))
    assert rig.commands() == []


def test_a_file_and_a_state_directory_may_have_any_name(rig, state):
    rig.env["BRIDGE_STATE_DIR"] = state / LATIN
    up = rig.start("up").wait_ready()
    (file := state / f"{LATIN}.jsonl").write_text(json.dumps(e.asked("p1")))
    assert rig.run("feed", file).returncode == 0
    until(lambda: "asked p1" in up.stdout)


def test_up_starts_under_a_locale_that_is_not_installed(rig, state, tmp_path):
    """Redis 7.2 and later exit if `setlocale` fails. The wrapper makes any version do so."""
    real = shutil.which("redis-server") or shutil.which("valkey-server")
    probe = f"{sys.executable} -S -c 'import locale; locale.setlocale(locale.LC_COLLATE, \"\")'"
    (wrapper := tmp_path / "redis-server").write_text(f'#!/bin/sh\n{probe} && exec {real} "$@"')
    wrapper.chmod(0o700)
    path = f"{tmp_path}:{os.environ['PATH']}"
    rig.start("up", env={"LANG": "en_NL.UTF-8", "LC_ALL": "", "PATH": path}).wait_ready()
    assert rig.run("pending").stdout == "Nothing is waiting.\n"
