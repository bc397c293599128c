"""The guard's way on macOS, where it cannot adopt an agent's orphans."""

import os
import subprocess
import sys

import pytest

from tests.agents.acp.support import is_running
from tests.support.waiting import until

GUARD = """
import os, sys
from interrupt_bridge.agents.kit import child_guard as guard

def looked(earlier, look=guard._with_descendants):
    print(len(earlier), file=sys.stderr, flush=True)
    return look(earlier)

guard.LOOK_SECONDS, guard._with_descendants = float(sys.argv[2]), looked
os._exit(guard.main(int(sys.argv[1]), sys.argv[3:], adopts=False))
"""
AGENT = """
import subprocess
quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
print(subprocess.Popen(["sleep", "600"], start_new_session=True, **quiet).pid, flush=True)
input()
"""


@pytest.mark.parametrize(("ends", "period"), [("connector", "600"), ("agent", "0.05")])
def test_a_detached_shell_ends_with_its_agent(ends, period):
    theirs, ours = os.pipe()
    command = [sys.executable, "-c", GUARD, str(theirs), period, sys.executable, "-c", AGENT]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        subprocess.Popen(command, pass_fds=[theirs], text=True, **pipes) as guard,
        os.fdopen(theirs),
        os.fdopen(ours, "w") as lifeline,
    ):
        shell = int(guard.stdout.readline())
        assert is_running(shell)
        if ends == "connector":
            lifeline.close()
        else:
            assert "2\n" in guard.stderr
            print(file=guard.stdin, flush=True)
        until(lambda: not is_running(shell))
