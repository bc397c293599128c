"""The settings of an ACP agent, and how its runtime is made."""

import re

from pydantic import Field, field_validator

from interrupt_bridge.agents.kinds import Host
from interrupt_bridge.agents.runtime import Runtime
from interrupt_bridge.findings import Finding
from interrupt_bridge.settings import Lines, Settings


class Options(Settings):
    option: Lines = Field(
        [],
        description="ID=VALUE, set on each session of an ACP agent; `mode` too. Agents that are"
        " known to act unasked get their asking option by default.",
    )

    @field_validator("option")
    @classmethod
    def _pairs(cls, pairs: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[^=]+=.+", each) for each in pairs):
            raise ValueError("give ID=VALUE, such as mode=default")
        return pairs

    def options(self) -> dict[str, str]:
        pairs = (each.partition("=") for each in self.option)
        return {name.strip(): value.strip() for name, _, value in pairs}


def start(options: Options, words: list[str], host: Host) -> Runtime:
    from interrupt_bridge.agents.acp.runtime import AcpAgent

    agent = AcpAgent(words, options.options())
    host.components.append(agent)
    return agent


async def check(options: Options, words: list[str]) -> list[Finding]:
    from interrupt_bridge.agents.acp import checks

    return await checks.check(words, options.options())
