"""`up`, and what it prints: how to use it, and then the timeline."""

import asyncio
import logging
import os
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import encoded, finding_lines, styled
from interrupt_bridge.cli.watch import lines_of
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.doctor import checks
from interrupt_bridge.errors import LogGap
from interrupt_bridge.jobs import in_thread, run_together, until_redis_answers
from interrupt_bridge.local import up_address
from interrupt_bridge.serve import logs
from interrupt_bridge.serve.connectors import with_every_agent
from interrupt_bridge.serve.process import Process, serve
from interrupt_bridge.serve.up import Started, assemble
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.settings.services import UpSettings

log = logging.getLogger(__name__)

ASK = (
    '{"type":"permission.asked","properties":'
    '{"id":"per_1","sessionID":"ses_1","permission":"bash","patterns":["ls"]}}'
)
REPLY = '{"type":"permission.replied","properties":{"requestID":"per_1","reply":"once"}}'


@click.command()
@with_settings(with_every_agent(UpSettings))
@click.option("--demo", is_flag=True, help="If no agent is given, run a pretend one that asks you.")
@click.option(
    "--restored",
    is_flag=True,
    help="Give this once, after restoring a backup: it ends every token, sign-in and push"
    " configuration before the gateway starts.",
)
async def up(settings: UpSettings, demo: bool, restored: bool) -> None:
    """Run everything in one process, and show the updates.

    Without --redis-url it starts a private, persistent Redis on loopback, which the other
    commands find by themselves, and stops it on exit.
    """

    async def role(process: Process, _: UpSettings) -> None:
        started = await assemble(process, settings, demo, restored)
        if "Token" in started.places:
            _keep_output_private()
        process.jobs.append(partial(_show, settings, started, await started.client.offsets()))

    await serve(settings, role)


async def _show(settings: UpSettings, started: Started, after: dict[str, str]) -> None:
    try:
        await _print([*_places(settings, started), "", *_next_steps(settings, started), ""])
        await run_together(_timeline(started.client, after), _checks(settings, started))
    except OSError as error:
        log.warning("going on without standard output", extra={"cause": error.strerror})
        await asyncio.Future()  # A job that returns would end the process.


async def _checks(settings: UpSettings, started: Started) -> None:
    for finding in await checks.at_start(settings, started.client.scope, started.agents):
        await _print(finding_lines(finding))
    await asyncio.Future()


async def _timeline(client: Client, after: dict[str, str]) -> None:
    while True:
        try:
            async for update in client.subscribe(after):
                await _print(lines_of(update))
        except LogGap as gap:
            await _print([styled((f"Some updates are not shown: {gap}", "red"))])
            after = await until_redis_answers(client.offsets)


async def _print(lines: list[str]) -> None:
    """A reader that has stopped holds up the timeline alone, which catches up from the log."""
    await in_thread(partial(logs.write_all, sys.stdout.fileno(), encoded("\n".join([*lines, ""]))))


def _places(settings: UpSettings, started: Started) -> Iterator[str]:
    redis = started.redis_address
    if not settings.redis_url and (address := up_address.current(settings.state_dir)):
        file = settings.state_dir / up_address.URL_FILE
        redis = f"127.0.0.1:{address.port}, URL with password in {file}"
    yield styled(("The bridge is up. Ctrl-C stops it.", "bold"))
    for label, place in (
        ("Redis", redis),
        ("Events", f"stream {', '.join(settings.stream)}"),
        ("Updates", f"channel {settings.channel}"),
        *(
            ("Agent", f"{each.words[0] if each.words else each.kind.name}, as runtime {each.name}")
            for each in started.agents
        ),
        *started.places.items(),
    ):
        yield styled(f"  {label:<10}{place}")


def _next_steps(settings: UpSettings, started: Started) -> Iterator[str]:
    if started.with_demo:
        where = "Open the Inbox link to answer it" if "Inbox" in started.places else "Answer it"
        yield styled((f"A pretend agent is asking you something. {where}.", "bold"))
        yield ""
    yield "In another terminal" + (", with BRIDGE_REDIS_URL set:" if settings.redis_url else ":")
    program, agents = _program(), started.agents
    if agents or started.with_demo:
        steps = [f"{program} pending", f"{program} answer"]
        if started.with_demo or agents[0].words:  # An agent in a terminal gets its messages there.
            which = f" --runtime {shlex.quote(agents[0].name)}" if agents[1:] else ""
            steps.insert(0, f"{program} send 'Say hello'{which}")
        if any(not each.words for each in agents) and settings.take_messages:
            steps += f"{program} sessions", f"{program} away on"
    else:
        ask, reply = (f"echo '{event}' | {program} feed -" for event in (ASK, REPLY))
        steps = [ask, f"{program} pending", reply]
    for step in (*steps, f"{program} watch --json --after 0", f"{program} doctor"):
        yield styled(f"  {step}{_flags(settings)}")


def _keep_output_private() -> None:
    """`up > log` makes a file that every account can read."""
    with suppress(OSError):
        if stat.S_ISREG(mode := os.fstat(1).st_mode):
            os.fchmod(1, mode & 0o700)


def _program() -> str:
    script = Path(sys.executable).with_name("interrupt-bridge")
    # `make run` puts its own environment on PATH, which another terminal does not have.
    if script.is_relative_to(Path.cwd()) or not shutil.which(script.name):
        return shlex.quote(str(script))
    return script.name


def _flags(settings: UpSettings) -> str:
    defaults = RedisSettings.model_construct()
    flags = []
    if not settings.redis_url and settings.state_dir != defaults.state_dir.expanduser():
        flags += ["--state-dir", str(settings.state_dir)]
    if settings.stream[0] != defaults.stream[0]:
        flags += ["--stream", settings.stream[0]]
    return f" {shlex.join(flags)}" if flags else ""
