"""OpenCode's settings, and how its runtime is made."""

from contextlib import aclosing
from typing import Annotated

from pydantic import BeforeValidator, Field

from interrupt_bridge.agents.kinds import Host
from interrupt_bridge.agents.runtime import Runtime
from interrupt_bridge.findings import Finding
from interrupt_bridge.settings import Seconds, Settings
from interrupt_bridge.settings.values import split_all_commas

Tool = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class Options(Settings):
    heartbeat_timeout: Seconds = Field(
        30, description="Reconnect if OpenCode is silent for this long. It beats every 10 s."
    )
    subagent_policy: bool = Field(
        True,
        description="Hide task and skill from subagents, in the sessions that the bridge opens."
        " OpenCode needs the plugin for it: see install-opencode-plugin.",
    )
    subagent_hide: Annotated[list[Tool], BeforeValidator(split_all_commas)] = Field(
        [], description="Another tool to hide from subagents."
    )


def start(options: Options, words: list[str], host: Host) -> Runtime:
    from interrupt_bridge.agents.opencode.api import Api
    from interrupt_bridge.agents.opencode.policy import Policy
    from interrupt_bridge.agents.opencode.runtime import OpenCode

    api = Api(words[0], options.heartbeat_timeout)
    host.stack.push_async_callback(api.aclose)
    return OpenCode(api, Policy(api, options.subagent_hide) if options.subagent_policy else None)


async def check(options: Options, words: list[str]) -> list[Finding]:
    from interrupt_bridge.agents.opencode import checks
    from interrupt_bridge.agents.opencode.api import Api
    from interrupt_bridge.agents.opencode.policy import Policy

    async with aclosing(Api(words[0], options.heartbeat_timeout)) as api:
        policy = Policy(api, options.subagent_hide) if options.subagent_policy else None
        return await checks.check(api, policy)
