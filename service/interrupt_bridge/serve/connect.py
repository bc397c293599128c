"""`connect`: the agents' side of their connectors, joined to a gateway by a link."""

from interrupt_bridge.agents.kinds import KINDS
from interrupt_bridge.errors import SettingError
from interrupt_bridge.link.machine import Link
from interrupt_bridge.serve import connectors
from interrupt_bridge.serve.process import Process
from interrupt_bridge.settings import flag
from interrupt_bridge.settings.services import ConnectSettings


def gateway_and_agents(
    settings: ConnectSettings,
) -> tuple[tuple[str, str], list[connectors.AgentSpec]]:
    """Raises `SettingError` unless the settings name both."""
    if not (gateway := settings.gateway()):
        raise SettingError("give the gateway's address with --server, and set BRIDGE_TOKEN")
    if not (wanted := connectors.wanted_by(settings, by_machine=True)):
        flags = ", ".join(flag(kind.setting) for kind in KINDS)
        raise SettingError(f"give at least one agent: {flags}")
    return gateway, wanted


async def run(process: Process, settings: ConnectSettings) -> None:
    gateway, wanted = gateway_and_agents(settings)
    link = Link(*gateway)
    for each in wanted:
        each.check_runnable()
        runtime = each.kind.launch.start(settings, each.words, process)
        connectors.guard_shells(process, settings.state_dir, each.kind, needed=True)
        link.add(runtime, each.name, each.when_taken)
    process.jobs.append(link.run)
