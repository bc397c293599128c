"""A runtime's name and state of connection, as a connector and a machine's link both keep them."""

import asyncio
import logging
from enum import StrEnum

log = logging.getLogger(__name__)


class WhenTaken(StrEnum):
    """What a connector does if another process has its runtime's name."""

    STAND_BY = "stand by"
    """It waits for a replica of the same server to go. For another agent, it exits."""
    EXIT = "exit"
    """It waits for one lease to run out, and exits if the name is still taken."""
    NEXT_NAME = "next name"
    """It takes the first free one of NAME~2, NAME~3 and so on."""


class State(StrEnum):
    STARTING = "starting"
    CONNECTED = "connected"
    STANDING_BY = "standing by"
    DISCONNECTED = "disconnected"


class Presence:
    """How a runtime stands with the bridge, whether it joins by Redis or by a link."""

    def __init__(self, name: str) -> None:
        self.name = self._wanted = name
        self.state = State.STARTING
        self.problem: str | None = "starting"
        self.changed = asyncio.Event()

    def enter(self, state: State, problem: str | None = None, trace: bool = False) -> None:
        if (state, problem) != (self.state, self.problem):
            about = {"runtime": self.name} | ({"cause": problem} if problem else {})
            log.log(logging.ERROR if problem else logging.INFO, state, extra=about, exc_info=trace)
            self.state, self.problem = state, problem
            self.changed.set()
