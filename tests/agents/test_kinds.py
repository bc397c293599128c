"""An agent is a folder and a row."""

import json
import sys

import pytest

from tests.support.waiting import until

LAUNCH = """
from pydantic import Field

from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.agents.runtime import Declaration
from interrupt_bridge.findings import Finding
from interrupt_bridge.settings import Settings

class Options(Settings):
    parrot_mood: str = Field("calm", description="How the parrot feels.")

class Parrot(HeldPrompts):
    async def declare(self):
        return Declaration("parrot", options=self.shown)

def start(options, words, host):
    parrot = Parrot("parrot")
    parrot.shown = {"mood": options.parrot_mood, "at": words[0]}
    return parrot

async def check(options, words):
    return [Finding("parrot", False, f"it is {options.parrot_mood} at {words[0]}", "Feed it.")]
"""
WITH_ROW = """
import sys
from interrupt_bridge import agents
from interrupt_bridge.agents.kinds import KINDS, Kind

agents.__path__.append(sys.argv.pop(1))
KINDS.append(Kind(name="parrot", summary="Follow a parrot.", advice="", http_port=1, takes="URL"))
from interrupt_bridge.cli import main
main()
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "parrot").mkdir()
    (tmp_path / "parrot/launch.py").write_text(LAUNCH)
    return [sys.executable, "-c", WITH_ROW, str(tmp_path)]


def options_of(rig, name):
    declared = until(lambda: rig.redis.hget(rig.key("connectors"), name))
    return json.loads(declared)["options"]


def test_a_row_gives_an_agent_its_command_and_settings(rig, command):
    assert "Follow a parrot." in rig.run("--help", command=command).stdout
    flags = "--url", "perch", "--runtime", "polly", "--parrot-mood", "cross"
    rig.start("parrot", *flags, command=command)
    assert options_of(rig, "polly") == {"mood": "cross", "at": "perch"}


def test_a_row_gives_an_agent_its_flag_and_settings_on_up(rig, command, tmp_path):
    flags = "--parrot", "polly=cage", "--gateway-port", 0, "--state-dir", tmp_path
    up = rig.start("up", *flags, env={"BRIDGE_PARROT_MOOD": "glad"}, command=command)
    assert options_of(rig, "polly") == {"mood": "glad", "at": "cage"}
    until(lambda: "FAIL  parrot: it is glad at cage\n      Feed it." in up.stdout)
    assert "it is calm at bar" in rig.run("doctor", "--parrot", "bar", command=command).stdout
