"""Whether Claude Code is installed and signed in.

Neither is a failure: an editor brings its own copy, and a terminal may have a key that we lack.
"""

import shutil
import subprocess

from interrupt_bridge.agents.kit.json_fields import parse_object
from interrupt_bridge.findings import Finding

CHECK = "Claude Code"
ANSWER_SECONDS = 15.0


def check() -> Finding:
    if not (program := shutil.which("claude")):
        remedy = "Install it, unless it runs in an editor or from another PATH."
        return Finding(CHECK, True, "`claude` is not on PATH", remedy)
    match _is_signed_in(program):
        case True:
            return Finding(CHECK, True, f"{program} is signed in")
        case False:
            remedy = "Run `claude auth login`, unless its terminals have a key in their variables."
            return Finding(CHECK, True, f"{program} is not signed in", remedy)
    remedy = "Run `claude auth status` yourself, and update Claude Code if it lacks that command."
    return Finding(CHECK, True, f"{program} does not say whether it is signed in", remedy)


def _is_signed_in(program: str) -> object:
    # A release without this command refuses the flag. It would send the bare words to its model.
    command = [program, "auth", "status", "--json"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return parse_object(done.stdout).get("loggedIn")
