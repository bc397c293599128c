"""`setup`: from an installed package to a QR code. It changes nothing until it has asked."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import uvloop

from interrupt_bridge import settings
from interrupt_bridge.agents.claude_code import install as hooks
from interrupt_bridge.agents.opencode import policy as opencode
from interrupt_bridge.autostart import managers, preflight, variables
from interrupt_bridge.autostart.files import Config, Status
from interrupt_bridge.autostart.installer import Plan
from interrupt_bridge.cli import pair
from interrupt_bridge.cli.options import add_flags
from interrupt_bridge.cli.output import complain, say
from interrupt_bridge.cli.service import env_option, new_record, print_status
from interrupt_bridge.cli.setup_questions import Questions
from interrupt_bridge.cli.tokens import NewToken
from interrupt_bridge.doctor import http_checks
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.jobs import at_most, polls
from interrupt_bridge.machine import user_name
from interrupt_bridge.serve import connectors, gateway, redis_program
from interrupt_bridge.settings.services import ConnectSettings, PairSettings, SetupSettings

READY_SECONDS = 20
KEY_HINT = ". If an agent signs in by a variable, run `setup --env NAME` to give it to the service"


@click.command()
@add_flags(connectors.with_every_agent(SetupSettings))
@click.option("--name", help="Who the phone signs in as.  [default: your user name]")
@env_option
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, and take every default.")
def setup(name: str | None, named: tuple[str, ...], yes: bool, **flags: Any) -> None:
    """Find your agents, install their hooks and the service, check them, and pair a phone.

    It says what it will change, and asks first. With --server, this machine joins a team's
    gateway. Run it again to change a setting, after an upgrade, or for another QR code.
    `service remove` undoes it. The exit status is 1 if a check of `doctor` fails.
    """
    if flags["server"] and flags["redis_url"]:
        raise SettingError("give --server or --redis-url, not both")
    try:
        plan = _plan(flags, named, asks=not yes)
        person = _person(plan, name)
        _agree(plan, person, asks=not yes)
    except click.Abort:
        say("")
        raise BridgeError("nothing was changed. To run with no questions, give --yes") from None
    status = plan.apply(complain)
    print_status(plan.config, plan.record, status)
    is_well = _doctor(plan, status)
    _print_code(plan, person)
    if not is_well:
        hint = KEY_HINT if plan.variables.get("BRIDGE_ACP") else ""
        raise BridgeError(f"the service is installed, but a check has failed: see FAIL above{hint}")


def _plan(flags: dict[str, Any], named: tuple[str, ...], *, asks: bool) -> Plan:
    manager = managers.of_this_system()
    manager.check()
    config = Config.of_user()
    earlier, saved = config.record(), config.variables()
    if earlier:
        variables.settings_in(saved, earlier.command)  # A misspelt name must not just be dropped.
    questions = Questions(flags, dict(saved), asks)
    command = questions.where(is_first_run=not earlier)
    if command == "up":
        _check_programs(questions, variables.of_shell(saved, named)["PATH"])
    questions.agents()
    if command == "up":
        questions.phone()
    kept = variables.of_settings(command, saved, flags) | variables.of_shell(questions.saved, named)
    preflight.check(command, kept, earlier)
    record = new_record(command, kept, earlier if saved.get("BRIDGE_ACP") else None)
    return _with_agents_files(Plan(manager=manager, config=config, record=record, variables=kept))


def _check_programs(questions: Questions, path: str) -> None:
    """Before the other questions, whose answers would be lost."""
    if not gateway.is_installed():
        raise SettingError("the inbox is not installed: install this package's extra `gateway`")
    if not questions.value("redis_url"):
        redis_program.check_version(redis_program.find(path))


def _with_agents_files(plan: Plan) -> Plan:
    chosen = vars(variables.settings_in(plan.variables, plan.record.command))
    if chosen["claude_code"]:
        file: Path = chosen["settings"] or hooks.default_file(plan.variables)
        plan = replace(plan, hooks_file=file.expanduser().resolve())
    if chosen["opencode"] and chosen["subagent_policy"]:
        plan = replace(plan, plugin_file=opencode.plugin_file(None))
    return plan


def _person(plan: Plan, name: str | None) -> NewToken | None:
    """None in a team, where a machine's token can sign nobody in."""
    if plan.record.command == "connect":
        return None
    where = settings.load_from(plan.variables, PairSettings)
    return NewToken.checked(where, name or user_name() or "me", "send", (), None)


def _agree(plan: Plan, person: NewToken | None, *, asks: bool) -> None:
    chosen = variables.settings_in(plan.variables, plan.record.command)
    is_team = isinstance(chosen, ConnectSettings)
    agents = [each.name for each in connectors.wanted_by(chosen, by_machine=is_team)]
    address = plan.variables.get("BRIDGE_SERVER") or plan.variables.get("BRIDGE_PUBLIC_URL")
    changes = list(plan.changes())
    say("")
    say(f"Agents:  {', '.join(agents) or 'none'}")
    say(f"Inbox:   {address or 'on this machine alone, until setup is run with an address'}")
    say(("Setup will:" if changes else "The service is up to date. Setup will:", "bold"))
    for change in (*changes, "Run `doctor`"):
        say(f"- {change}")
    if person:
        say(f"- Print a QR code that signs in as {person.name}")
    if asks and changes:
        click.confirm("Go on?", default=True, abort=True)
    say("")


def _doctor(plan: Plan, status: Status) -> bool:
    """In a process of its own, with the service's variables and directory."""
    if status.ready_url:
        uvloop.run(at_most(READY_SECONDS, _until_ready(status.ready_url)))
    say("")
    done = subprocess.run(
        [sys.executable, "-P", "-m", "interrupt_bridge", "doctor"],
        env=variables.environment(plan.variables),
        cwd=plan.record.directory,
        stdin=subprocess.DEVNULL,
    )
    say("")
    return done.returncode == 0


async def _until_ready(url: str) -> None:
    async for _ in polls():
        if all(finding.ok for finding in await http_checks.readiness_of_up(url)):
            return


def _print_code(plan: Plan, person: NewToken | None) -> None:
    if person:
        uvloop.run(pair.print_code(settings.load_from(plan.variables, PairSettings), person))
        return
    link = f"{settings.load_from(plan.variables, ConnectSettings).server}/inbox"
    pair.print_qr(link)
    say("Scan this to open your team's inbox. Sign in with your own token, or a code from `pair`.")
    say(link)
