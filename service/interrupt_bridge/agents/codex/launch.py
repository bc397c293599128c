"""Codex's settings, and how its runtime is made."""

import os
from pathlib import Path

from pydantic import Field

from interrupt_bridge.agents.kinds import Host
from interrupt_bridge.agents.runtime import Runtime
from interrupt_bridge.findings import Finding
from interrupt_bridge.settings import Directory
from interrupt_bridge.settings.services import MessageOptions


class Options(MessageOptions):
    codex_home: Directory = Field(
        default_factory=lambda: Path(os.environ.get("CODEX_HOME") or "~/.codex"),
        description="Codex's own directory. Default: $CODEX_HOME, else ~/.codex.",
    )


def start(options: Options, words: list[str], host: Host) -> Runtime:
    from interrupt_bridge.agents.codex.messages import CodexWithMessages
    from interrupt_bridge.agents.codex.runtime import Codex

    agent = (CodexWithMessages if options.take_messages else Codex)(options.codex_home)
    host.jobs.append(agent.run)
    return agent


async def check(options: Options, words: list[str]) -> list[Finding]:
    from interrupt_bridge.agents.codex import checks

    return [await checks.check(options.codex_home.expanduser().absolute())]
