"""`service`: keeps `up` or `connect` running, under systemd or launchd."""

from pathlib import Path

import click
import msgspec

from interrupt_bridge.autostart import files, installer, managers, preflight, variables
from interrupt_bridge.autostart.files import Config, Record, Status
from interrupt_bridge.autostart.variables import Command, Variables
from interrupt_bridge.cli.options import add_flags, json_option
from interrupt_bridge.cli.output import complain, print_json, say
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.local import agent_shells, state_files
from interrupt_bridge.settings.services import UpSettings
from interrupt_bridge.settings.values import NOT_UTF8, is_garbled

env_option = click.option(
    "--env",
    "named",
    metavar="NAME",
    multiple=True,
    help="Keep this shell's variable NAME too, such as an agent's API key.  [repeatable]",
)


@click.group()
def service() -> None:
    """Keep `up` or `connect` running: a systemd user unit on Linux, a launchd agent on macOS."""


@service.command(context_settings={"allow_interspersed_args": False})
@env_option
@click.argument("command", metavar="-- up|connect", type=click.Choice(["up", "connect"]))
@click.argument("flags", nargs=-1)
def install(named: tuple[str, ...], command: Command, flags: tuple[str, ...]) -> None:
    """Install the service and start it, or replace the one that is installed.

    It keeps the flags, and this shell's PATH and BRIDGE_* variables, in a file that only you can
    read. An ACP agent works in this directory.
    """
    config, parsed_flags = Config.of_user(), _parse(command, flags)
    settings = variables.of_settings(command, {}, parsed_flags)
    if "BRIDGE_PUBLIC_URL" in settings:
        # On another port, the proxy in front would send people's sign-ins to another program.
        default_port = UpSettings.model_fields["gateway_port"].default
        settings.setdefault("BRIDGE_GATEWAY_PORT", str(default_port))
    kept = settings | variables.of_shell(config.variables(), named)
    manager = managers.of_this_system()
    manager.check()
    preflight.check(command, kept, config.record())
    record = new_record(command, kept, None)
    plan = installer.Plan(manager=manager, config=config, record=record, variables=kept)
    for change in plan.changes():
        say(f"- {change}")
    print_status(config, record, plan.apply(complain))


@service.command()
@click.option("--link", is_flag=True, help="Print only the inbox's link, with the token of `up`.")
@json_option
def status(link: bool, as_json: bool) -> None:
    """Say whether the service runs, and where its inbox, settings and log are.

    The exit status is 1 unless it runs. `doctor` checks that prompts get through.
    """
    config = Config.of_user()
    record = config.installed()
    current = files.status_of(record)
    if link:
        say(_link(config, record, current))
    elif as_json:
        shown = msgspec.structs.asdict(current)
        del shown["fingerprint"]
        places = {"settings": str(config.env_file), "log": str(record.log)}
        print_json({"command": record.command, "directory": record.directory} | shown | places)
    else:
        print_status(config, record, current)
    if current.state != "running":
        raise click.exceptions.Exit(1)


@service.command()
def restart() -> None:
    """Start it anew, after an upgrade or a change to its settings file."""
    config = Config.of_user()
    current = installer.restart(managers.of_this_system(), config)
    print_status(config, config.installed(), current)


@service.command()
def remove() -> None:
    """Stop the service, and undo what `service install` and `setup` did. The data stays."""
    config = Config.of_user()
    record, done = config.record(), None
    for done in installer.remove(managers.of_this_system(), config):
        say(done)
    if not done:
        say("No service is installed.")
    elif record:
        say(f"The data stays in {record.state_dir}.")


@service.command(hidden=True)
@click.argument("folder", type=click.Path(path_type=Path))
def run(folder: Path) -> None:
    """What the service manager starts."""
    from interrupt_bridge.autostart import running  # It loads every role.

    running.run(Config(folder))


def new_record(command: Command, kept: Variables, earlier: Record | None) -> Record:
    """Only an ACP agent needs a directory, and the service fails once that has been deleted."""
    directory = Path.home()
    if kept.get("BRIDGE_ACP"):
        is_there = earlier and Path(earlier.directory).is_dir()
        directory = Path(earlier.directory) if earlier and is_there else Path.cwd()
    state_dir = kept["BRIDGE_STATE_DIR"]
    if is_garbled([str(directory), state_dir]):
        raise SettingError(f"the service's directories: {NOT_UTF8}")
    return Record(command=command, directory=str(directory), state_dir=state_dir)


def print_status(config: Config, record: Record, current: Status) -> None:
    headline = {
        "starting": "is starting",
        "running": f"runs, as process {current.pid}",
        "failed": f"cannot run, and will try again: {current.error}",
        "stopped": "is not running. See its log, and run `service restart`",
    }[current.state]
    say((f"The service (`{record.command}`) {headline}.", "bold"))
    if current.inbox:
        say(f"  Inbox     {current.inbox}  (to sign in: `pair NAME`, or `service status --link`)")
    say(f"  Settings  {config.env_file}")
    say(f"  Log       {record.log}")
    if current.fingerprint not in (None, files.fingerprint(record, config.variables())):
        say("The settings or the program have changed since it started: run `service restart`.")


def _parse(command: Command, flags: tuple[str, ...]) -> dict[str, object]:
    """The command's settings alone. `--restored` would end every token at each start."""
    if once := {"--demo", "--restored"}.intersection(flags):
        raise SettingError(f"{min(once)} is for a single run: give it to `up` in a terminal")
    parser = click.command(command)(add_flags(variables.model_of(command))(lambda: None))
    return parser.make_context(command, list(flags), click.get_current_context()).params


def _link(config: Config, record: Record, current: Status) -> str:
    settings = variables.settings_in(config.variables(), record.command)
    agent_shells.refuse_if_served(settings.state_dir)
    if not isinstance(settings, UpSettings):
        return f"{settings.server}/inbox"
    if not current.inbox:
        raise BridgeError("the service serves no inbox: see `service status`")
    if settings.gateway_token:  # It is not ours to print.
        return current.inbox
    return f"{current.inbox}#token={state_files.kept_token(settings.state_dir)}"
