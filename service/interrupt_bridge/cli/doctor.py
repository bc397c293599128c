"""`doctor`: whether a prompt would reach a person."""

from dataclasses import asdict

import click

from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import finding_lines, print_json, print_lines
from interrupt_bridge.doctor import checks
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.serve.connectors import with_every_agent
from interrupt_bridge.settings.services import DoctorSettings


@click.command()
@with_settings(with_every_agent(DoctorSettings))
@click.option("--send-test", is_flag=True, help="Also send a message to each notification target.")
@json_option
async def doctor(settings: DoctorSettings, send_test: bool, as_json: bool) -> None:
    """Check that a prompt would reach you, and say how to mend what is wrong.

    With no flags it checks Redis, the worker, and what runs or is installed on this machine. It
    takes the flags of `up` for agents, the public URL and notifications, to try those too. An
    agent is sent no message. With --server it checks that gateway and the token, in place of Redis.
    The exit status is 1 if a check fails.
    """
    failed = 0
    async for finding in checks.everything(settings, send_test):
        failed += not finding.ok
        if as_json:
            print_json(asdict(finding))
        else:
            print_lines(finding_lines(finding))
    if failed:
        raise BridgeError(f"{failed} check(s) failed")
