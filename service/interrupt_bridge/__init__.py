"""Shows each prompt of a coding agent once, and resolves it once.

The public names are `Client`, and those in `interrupt_bridge.errors`, `interrupt_bridge.subagents`
and `interrupt_contracts`. Every other module is internal.
"""

from interrupt_bridge.client.interrupts import Client

__all__ = ["Client"]
