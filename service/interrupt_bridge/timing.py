"""The periods that tests shorten, with variables such as `BRIDGE_TEST_SWEEP_SECONDS=0.2`.

They are not settings: the documented guarantees hold for the values here, and the names may change.
"""

import os


def _seconds(name: str, usual: float) -> float:
    return float(os.environ.get(f"BRIDGE_TEST_{name}_SECONDS", usual))


SWEEP_SECONDS = _seconds("SWEEP", 1)
"""Between two sweeps of a stream."""
LEASE_SECONDS = _seconds("LEASE", 5)
"""How long a connector keeps its runtime's name without a sign of life."""
REQUEST_SECONDS = _seconds("REQUEST", 30)
"""How long an HTTP caller gets to send its headers, and then again for its body."""
SEND_SECONDS = _seconds("SEND", 15)
"""How long a target gets to take a notification."""
LOST_SECONDS = _seconds("LOST", 15)
"""How long after its lease a connector that holds its prompts counts as dead."""
