"""Claude Code's settings, and how its runtime is made."""

import asyncio

from pydantic import Field

from interrupt_bridge.agents.kinds import Host
from interrupt_bridge.agents.runtime import Runtime
from interrupt_bridge.findings import Finding
from interrupt_bridge.settings import Delay, Directory, StateSettings
from interrupt_bridge.settings.services import MessageOptions


class Options(MessageOptions, StateSettings):
    hidden_wait: Delay = Field(
        10,
        description="Claude Code shows no dialog while the bridge has a background subagent's"
        " prompt or an MCP form. After this long, the terminal gets it instead, unless Away is on.",
    )
    settings: Directory | None = Field(
        None,
        description="Claude Code's settings file, in which the hooks are checked. Default: where"
        " they were installed.",
    )


def start(options: Options, words: list[str], host: Host) -> Runtime:
    from interrupt_bridge.agents.claude_code import hook_socket
    from interrupt_bridge.agents.claude_code.runtime import ClaudeCode, ClaudeCodeWithMessages

    folder = hook_socket.folder_in(options.state_dir)
    listener = host.stack.enter_context(hook_socket.listening(folder))
    kind = ClaudeCodeWithMessages if options.take_messages else ClaudeCode
    agent = kind(listener, folder, options.settings, options.hidden_wait)
    host.jobs.append(agent.run)
    return agent


async def check(options: Options, words: list[str]) -> list[Finding]:
    from interrupt_bridge.agents.claude_code import checks, hook_socket, install

    folder = hook_socket.folder_in(options.state_dir)
    files = install.files_of(folder, options.settings)
    return await asyncio.to_thread(checks.end_to_end, folder, files)


async def check_program() -> list[Finding]:
    from interrupt_bridge.agents.claude_code import sign_in

    return [await asyncio.to_thread(sign_in.check)]


def in_use(options: Options) -> bool:
    """Whether its settings hold hooks of ours, of whatever release or state folder."""
    from interrupt_bridge.agents.claude_code import hook_socket, install

    files = install.files_of(hook_socket.folder_in(options.state_dir), options.settings)
    return any(map(install.has_ours, files))
