"""What `doctor` finds of an ACP agent. The agent is started, and gets no message."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from interrupt_bridge.agents.acp import modes, options
from interrupt_bridge.agents.acp.client import Client, NotSignedIn
from interrupt_bridge.agents.acp.process import AgentProcess
from interrupt_bridge.agents.kit import children
from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.agents.runtime import Rejected, RuntimeFailure
from interrupt_bridge.errors import SettingError
from interrupt_bridge.findings import Finding
from interrupt_bridge.jobs import run_together

TRY_IT = "Run the command yourself, and check that it is the agent's command for ACP."


async def check(command: Sequence[str], user_options: dict[str, str]) -> list[Finding]:
    name = children.program_name(command)
    try:
        children.check_runnable(command)
    except SettingError as error:
        return [Finding(name, False, str(error), "Install it, or give its whole path.")]
    findings: list[Finding] = []
    async with AgentProcess.running(command) as process:
        client = Client(process, name)
        try:
            await run_together(process.read(client.hear), _examine(client, user_options, findings))
        except RuntimeFailure as error:
            findings.append(Finding(name, False, process.with_last_words(str(error)), TRY_IT))
    return findings


async def _examine(client: Client, user_options: dict[str, str], findings: list[Finding]) -> None:
    """It adds each finding at once, so that those before a failure are kept."""
    name = client.provider
    await client.initialize()
    findings.append(Finding(name, True, f"{client.provider} runs, and speaks version 1 of ACP"))
    if client.provider == "opencode":
        silent = "over ACP, OpenCode never sends a subagent's prompt, and waits for ever"
        findings.append(Finding(name, False, silent, "Use `opencode serve` and --opencode URL."))
    with suppress(NotSignedIn):
        async with client.trial_session(str(Path.cwd())) as opened:
            findings.append(await _mode(client, name, opened, user_options))
    if client.signed_out:
        findings.append(Finding(name, False, "it is not signed in", client.how_to_sign_in))
    else:
        findings.append(Finding(name, True, "it asks for no sign-in"))


async def _mode(client: Client, name: str, opened: Json, user_options: dict[str, str]) -> Finding:
    try:
        wanted = modes.wanted(client.provider, opened, user_options)
        await options.apply(client.process, opened["sessionId"], opened, wanted)
    except Rejected as error:
        return Finding(name, False, str(error), "Give --option ID=VALUE, with a value that asks.")
    chosen = ", ".join(f"{option}={value}" for option, value in wanted.items())
    return Finding(name, True, f"it would work with {chosen}" if chosen else "it has no modes")
