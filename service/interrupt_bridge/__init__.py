"""Shows each prompt of a coding agent once, and resolves it once.

The public names are those below, and those in `interrupt_bridge.errors`,
`interrupt_bridge.subagents` and `interrupt_contracts`. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from interrupt_bridge.agents.kit.held import Decision
    from interrupt_bridge.client.interrupts import Client
    from interrupt_bridge.own_agent.agent import Agent, Turn

__all__ = ["Agent", "Client", "Decision", "Turn"]

_MODULES = {
    "Agent": "own_agent.agent",
    "Turn": "own_agent.agent",
    "Decision": "agents.kit.held",
    "Client": "client.interrupts",
}


def __getattr__(name: str) -> object:
    # On first use, so that a program loads only the part that it needs.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
