"""The periods that tests change, with variables such as `BRIDGE_TEST_SWEEP_SECONDS=0.2`.

They are not settings: the documented guarantees hold for the values here, and the names may change.
"""

import os


def _seconds(name: str, usual: float) -> float:
    return float(os.environ.get(f"BRIDGE_TEST_{name}_SECONDS", usual))


SWEEP_SECONDS = _seconds("SWEEP", 1)
"""Between two sweeps of a stream."""
REST_SECONDS = _seconds("REST", 59)
"""At most, on a stream at rest. A message is submitted without an event, and is due in a minute."""
LEASE_SECONDS = _seconds("LEASE", 5)
"""How long a connector keeps its runtime's name without a sign of life."""
REQUEST_SECONDS = _seconds("REQUEST", 30)
"""How long an HTTP caller gets to send its headers, and then again for its body."""
SEND_SECONDS = _seconds("SEND", 15)
"""How long a target gets to take a notification."""
LOST_SECONDS = _seconds("LOST", 15)
"""How long after its lease a connector that holds its prompts counts as dead."""
UNSHOWN_SECONDS = _seconds("UNSHOWN", 60)
"""How long `ask` waits for a worker to show its prompt."""
PATIENCE_SECONDS = _seconds("PATIENCE", 8)
"""How long the policy gets to answer before people are told. Below the usual `--notify-after`."""
DETAIL_SECONDS = _seconds("DETAIL", 0.8)
"""Once a dialog of Claude Code is gone, how long a sign that tells the decision gets to arrive."""
LOOKUP_SECONDS = _seconds("LOOKUP", 1.5)
"""How long OpenCode gets to give the arguments of a call that it asks about."""
