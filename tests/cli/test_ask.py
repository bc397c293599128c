"""`ask` as a script uses it, and the examples."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.gateway.test_tokens import add
from tests.local.test_agent_shells import agent_that_first_runs
from tests.support.a2a import start_gateway
from tests.support.paths import ROOT
from tests.support.ports import NOWHERE
from tests.support.processes import COMMAND, environment
from tests.support.waiting import until

EXAMPLES = ROOT / "examples"


def by_gateway(rig, gateway):
    """The variables of a job that has a token, and no way to Redis."""
    token = add(rig, "ci", "--can", "ask")["Authorization"].removeprefix("Bearer ")
    way = {"BRIDGE_SERVER": gateway.url, "BRIDGE_TOKEN": token}
    return way | {"BRIDGE_REDIS_URL": f"redis://{NOWHERE}"}


def restart(rig, gateway):
    return rig.start("gateway", env={"BRIDGE_HTTP_PORT": gateway.port}).wait_ready()


@pytest.fixture(params=["redis", "server"])
def way(request, rig):
    rig.worker()
    return by_gateway(rig, start_gateway(rig)) if request.param == "server" else {}


def asked(rig, number):
    """The id of the prompt with this number, from 1."""
    return until(lambda: rig.interrupts("asked")[number - 1 :])[0]["request_id"]


def answer(rig, number, *words):
    done = rig.run("answer", asked(rig, number), *words)
    assert done.returncode == 0, done.stderr


def ended(process):
    return process.process.wait(timeout=60), process.stdout


def test_the_exit_code_and_the_output_say_what_the_person_did(rig, way):
    allowed = rig.start("ask", "Deploy 1.4?", "--command", "make deploy", env=way)
    answer(rig, 1, "once")
    assert ended(allowed) == (0, "approved\n")

    chosen = rig.start("ask", "Where?", "--option", "são paulo", "--option", "eu", env=way)
    answer(rig, 2, "--answer", "são paulo")
    assert ended(chosen) == (0, "são paulo\n")

    refused = rig.start("ask", "Deploy 1.5?", "--id", "run-7", env=way)
    answer(rig, 3, "reject", "--by", "ada", "--message", "Not \x1b[2J today")
    assert ended(refused) == (1, "")
    assert "Rejected by ada (not verified): Not " in refused.stderr
    assert "\x1b" not in refused.stderr
    again = rig.run("ask", "Deploy 1.5?", "--id", "run-7", "--json", env=way)
    assert (again.returncode, json.loads(again.stdout)["answered_by"]) == (1, "ada")
    other = rig.run("ask", "Deploy 1.6?", "--id", "run-7", env=way)
    assert (other.returncode, "other content" in other.stderr) == (4, True)

    late = rig.run("ask", "Deploy 1.7?", "--expires-in", "0.01", env=way)
    assert (late.returncode, late.stdout) == (3, "")
    until(lambda: rig.briefs().count("completed") == 4)


@pytest.mark.live
def test_whatever_keeps_it_from_asking_exits_with_4_and_one_line(rig):
    closed = {"BRIDGE_SERVER": f"http://{NOWHERE}"}
    for words, env, cause in (
        (["Go?"], {"BRIDGE_REDIS_URL": f"redis://{NOWHERE}"}, NOWHERE),
        (["Go?"], closed | {"BRIDGE_TOKEN": "t"}, NOWHERE),
        (["Go?"], closed, "BRIDGE_TOKEN"),
        ([""], {}, "text"),
        (["Go?", "--id", ""], {}, "id"),
        (["Go?", "--expires-in", "soon"], {}, "--expires-in"),
        (["Go?", "--command", "caf\udce9"], {}, "UTF-8"),
        (["Go?"], {"BRIDGE_STREAM": "a,b"}, "one stream"),
    ):
        done = rig.run("ask", *words, env=env)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (4, "", 1), done
        assert cause in done.stderr
    assert not rig.redis.exists(rig.stream)
    for words in (["--help"], ["-h"], ["Go?", "--help"]):
        done = rig.run("ask", *words)
        assert (done.returncode, done.stdout.startswith("Usage:")) == (2, True)

    hurried = {"BRIDGE_TEST_UNSHOWN_SECONDS": 0.1}
    unseen = rig.run("ask", "Go?", env=hurried, command=COMMAND)
    assert (unseen.returncode, "no worker" in unseen.stderr) == (4, True)
    rig.worker()
    until(lambda: "canceled" in rig.briefs())


def test_a_caller_that_is_stopped_withdraws_its_prompt_unless_it_can_come_back(rig):
    rig.worker()
    for number, flags in enumerate((["--id", "run-1"], []), 1):
        asking = rig.start("ask", "Go?", *flags)
        asked(rig, number)
        assert asking.stop(signal.SIGINT if flags else signal.SIGTERM) == 4
    (withdrawn,) = until(lambda: rig.interrupts("resolved"))
    assert (withdrawn["request_id"], withdrawn["reason"]) == (asked(rig, 2), "canceled")
    answer(rig, 1, "once")
    assert rig.run("ask", "Go?", "--id", "run-1").returncode == 0


@pytest.mark.live
def test_an_agent_of_up_can_ask_from_its_shell(rig, state, tmp_path):
    output = tmp_path / "output"
    line = f"({shlex.join([*COMMAND, 'ask', 'Deploy?'])}; echo $?) >{output} 2>&1 </dev/null & true"
    rig.start("up", "--acp", shlex.join(agent_that_first_runs(line, tmp_path)))
    until(lambda: output.exists() and "Waiting" in output.read_text(), timeout=90)
    listed = rig.run("pending")
    assert ("Allow ask: Deploy?" in listed.stdout, listed.stderr) == (True, "")
    assert rig.run("answer", listed.stdout.split()[0], "once").returncode == 0
    until(lambda: output.read_text().endswith("\n0\n"))


@pytest.fixture
def shell(rig, tmp_path):
    """Starts a shell that has the command, and a `make` that only says what it was given."""
    (make := tmp_path / "make").write_text('#!/bin/sh\necho "make $*"\n')
    make.chmod(0o755)
    path = {"PATH": f"{tmp_path}:{Path(sys.executable).parent}:/usr/bin:/bin"}
    rig.worker()
    return lambda *words, **env: rig.start(*words, command=["sh", "-e"], env=path | env)


@pytest.mark.live
def test_the_shell_script(rig, shell):
    for first, reply, result in (
        (1, "once", (0, "make deploy REGION=us\n")),
        (3, "reject", (1, "Somebody said no.\n")),
    ):
        script = shell(EXAMPLES / "release.sh", "1.4")
        answer(rig, first, "--answer", "us")
        answer(rig, first + 1, reply)
        assert ended(script) == result


@pytest.mark.live
def test_curl_alone_even_across_a_restart_of_the_gateway(rig, shell):
    way = by_gateway(rig, gateway := start_gateway(rig)) | {"NO_PROXY": "127.0.0.1"}
    script = shell(EXAMPLES / "ask_with_curl.sh", "run-1", **way)
    asked(rig, 1)
    gateway.stop()
    restart(rig, gateway)
    answer(rig, 1, "once")
    assert ended(script) == (0, "")

    script = shell(EXAMPLES / "ask_with_curl.sh", "run-2", **way)
    answer(rig, 2, "reject", "--message", '"state":"approved"')
    assert ended(script) == (1, "")


@pytest.mark.live
def test_the_ci_steps_find_their_prompt_again_when_the_job_is_restarted(rig, shell):
    steps = yaml.safe_load((EXAMPLES / "ci_steps.yml").read_text())
    way = by_gateway(rig, start_gateway(rig))
    assert set(steps[0]["env"]) <= set(way)
    way |= {"GITHUB_SHA": "1a2b", "GITHUB_REPOSITORY": "acme/shop", "GITHUB_JOB": "deploy"}
    job = "\n".join(step["run"] for step in steps)

    first = shell("-c", f"exec {steps[0]['run']}", GITHUB_RUN_ID="7", **way)
    asked(rig, 1)
    first.kill()
    second = shell("-c", job, GITHUB_RUN_ID="7", **way)
    answer(rig, 1, "once")
    assert ended(second) == (0, "approved\nmake deploy\n")

    another_run = shell("-c", job, GITHUB_RUN_ID="8", **way)
    answer(rig, 2, "reject")
    assert ended(another_run) == (1, "")


def test_a_decision_that_cannot_be_printed_is_no_rejection(rig):
    rig.worker()
    asking = subprocess.Popen(
        [*COMMAND, "ask", "Go?"], env=environment(rig.env), stdout=subprocess.PIPE
    )
    try:
        asking.stdout.close()
        answer(rig, 1, "once")
        assert asking.wait(timeout=60) == 4
    finally:
        asking.kill()
