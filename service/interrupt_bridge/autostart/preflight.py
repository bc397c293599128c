"""What would keep a service from running. This is checked before anything is changed."""

from pathlib import Path

import uvloop

from interrupt_bridge.autostart import files
from interrupt_bridge.autostart.files import Record
from interrupt_bridge.autostart.variables import Command, Variables, settings_in
from interrupt_bridge.doctor import server
from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import agent_shells, state_files, up_address
from interrupt_bridge.serve import connect, connectors, redis_program
from interrupt_bridge.settings.services import ConnectSettings, DoctorSettings, UpSettings


def check(command: Command, variables: Variables, earlier: Record | None) -> None:
    settings = settings_in(variables, command)
    refuse_agents_shell(earlier)
    agent_shells.refuse_if_served(settings.state_dir)
    wanted = connectors.wanted_by(settings, by_machine=command == "connect")
    for each in wanted:
        each.check_runnable(variables.get("PATH"))
    if isinstance(settings, ConnectSettings):
        _check_gateway(settings)
    elif not settings.redis_url:
        redis_program.check_version(redis_program.find(variables.get("PATH")))
        _check_no_other_up(settings, earlier)


def check_directories(installed: Record, variables: Variables) -> None:
    """A restart cannot change these, since the hooks and the service's definition name them."""
    if not _has_its_state_in(installed, settings_in(variables, installed.command).state_dir):
        raise SettingError("BRIDGE_STATE_DIR has changed: run `setup`, which moves the hooks too")
    if not Path(installed.directory).is_dir():
        raise SettingError(f"{installed.directory} is gone: run `setup` where the agent is to work")


def refuse_agents_shell(installed: Record | None) -> None:
    """An agent could otherwise have its prompts sent elsewhere, or nowhere."""
    if installed:
        agent_shells.refuse_if_served(Path(installed.state_dir))


def _check_no_other_up(settings: UpSettings, earlier: Record | None) -> None:
    if state_files.read_if_locked(settings.state_dir / up_address.URL_FILE) is None:
        return
    is_ours = earlier and earlier.command == "up" and _has_its_state_in(earlier, settings.state_dir)
    if not (earlier and is_ours and files.status_of(earlier).state in ("starting", "running")):
        raise SettingError(
            f"`up` already runs in {settings.state_dir}: stop it, and the service will go on with"
            " its data"
        )


def _has_its_state_in(record: Record, state_dir: Path) -> bool:
    return Path(record.state_dir).resolve() == state_dir.resolve()


def _check_gateway(settings: ConnectSettings) -> None:
    _, agents = connect.gateway_and_agents(settings)
    names = [each.name for each in agents]
    asked = DoctorSettings(
        server=settings.server, token=settings.token, state_dir=settings.state_dir
    )
    findings, _ = uvloop.run(server.check(asked, names))
    if failure := next((each for each in findings if not each.ok), None):
        raise SettingError(f"{failure.check}: {failure.text}. {failure.remedy}")
    if not any(each.check == "link" for each in findings):
        # Agents can read the service's file, so a token that can answer must never get there.
        raise SettingError(
            "BRIDGE_TOKEN is not a machine's token. On the server, run"
            " `tokens add NAME --can connect --runtime GLOB`"
        )
