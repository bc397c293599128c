"""Puts the parts of a long-running command together in one process."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TypeVar

from interrupt_bridge import health, logs, state_files
from interrupt_bridge.cli import runtimes, welcome
from interrupt_bridge.cli.process import Process
from interrupt_bridge.cli.unblocked import unblocked_output
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import SettingError
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.local_redis import PrivateRedis
from interrupt_bridge.notify.notifier import targets_of
from interrupt_bridge.runtimes import children, demo
from interrupt_bridge.runtimes.connector import WhenTaken
from interrupt_bridge.settings import (
    AcpSettings,
    ClaudeCodeSettings,
    CodexSettings,
    GatewaySettings,
    NotifySettings,
    OpenCodeSettings,
    ServiceSettings,
    UpSettings,
    WorkerSettings,
)
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.worker.app import Worker
from interrupt_contracts.commands import Connector

Given = TypeVar("Given", bound=ServiceSettings)


async def serve(given: Given, assemble: Callable[[Process, Given], Awaitable[None]]) -> None:
    """Run the process that `assemble` describes, until a signal or a fatal error."""

    async def run() -> None:
        await assemble(process, given)
        # A batch of events makes thousands of short-lived objects, and no cycles.
        gc.freeze()
        gc.set_threshold(50_000)
        jobs = [*process.jobs, *(component.run for component in process.components)]
        await run_together(*(job() for job in jobs))

    process = Process()
    with unblocked_output():
        logs.configure(given.log_level)
        async with process.stack:
            await run_together(until_signalled(), run())


async def worker(process: Process, given: WorkerSettings) -> None:
    process.components.append(Worker(await process.connect(given.redis()), given, process.registry))
    process.serve_health(process.listen(given))


async def opencode(process: Process, given: OpenCodeSettings) -> None:
    process.add_opencode(await process.mailbox(given), given.runtime, given, given.url)
    process.serve_health(process.listen(given))


async def acp(process: Process, given: AcpSettings, command: Sequence[str]) -> None:
    children.check_runnable(command)
    name = given.runtime or children.default_name(children.program_name(command))
    process.add_acp(await process.mailbox(given), name, given, command)
    process.serve_health(process.listen(given))


async def claude_code(process: Process, given: ClaudeCodeSettings) -> None:
    name = given.runtime or children.default_name("claude-code")
    process.add_claude_code(await process.mailbox(given), name, given)
    process.serve_health(process.listen(given))


async def codex(process: Process, given: CodexSettings) -> None:
    name = given.runtime or children.default_name("codex")
    process.add_codex(await process.mailbox(given), name, given)
    process.serve_health(process.listen(given))


async def notify(process: Process, given: NotifySettings) -> None:
    targets = targets_of(given, given.public_url, process.http)
    process.add_notifier(await process.connect(given.redis()), given.stream, targets)
    process.serve_health(process.listen(given))


async def gateway(process: Process, given: GatewaySettings) -> None:
    if not find_spec("a2a"):
        raise SettingError("the gateway is not installed: install this package's extra `gateway`")
    client = await process.stack.enter_async_context(
        TaskClient(given.redis(), streams=given.stream)
    )
    token = given.gateway_token.get_secret_value() if given.gateway_token else None
    if not token and not await client.keyring().listed():
        raise SettingError(
            "set BRIDGE_GATEWAY_TOKEN, or run `tokens add`: whoever can answer a prompt can run"
            " commands"
        )
    process.add_push(await process.connect(given.redis()), given, given.stream)
    process.add_gateway(client, given, given.runtime, token, process.listen(given))


async def up(process: Process, given: UpSettings, sample: bool, with_demo: bool) -> None:
    wanted = runtimes.wanted_by(given)
    if given.redis_url:
        url = given.redis()
    else:
        private = await process.stack.enter_async_context(PrivateRedis.running(given.state_dir))
        process.jobs.append(private.keep_running)
        url = private.url
    connection = await process.connect(url)
    client = await process.stack.enter_async_context(TaskClient(url, streams=given.stream))
    process.components.append(Worker(connection, given, process.registry))
    mailbox, process.several_runtimes = Mailbox(connection, given.stream[0]), len(wanted) > 1
    for each in wanted:
        if each.kind == "opencode":
            process.add_opencode(mailbox, each.name, given, each.words[0])
        elif each.kind == "claude-code":
            process.add_claude_code(mailbox, each.name, given)
        elif each.kind == "codex":
            process.add_codex(mailbox, each.name, given)
        else:
            process.add_acp(mailbox, each.name, given, each.words)
    if with_demo := with_demo and not wanted:
        process.jobs.append((agent := demo.DemoAgent()).run)
        process.add_connector(agent, demo.NAME, mailbox, WhenTaken.NEXT_NAME)
    process.jobs.append(
        partial(
            _clear_demos, mailbox, await demo.earlier_runs(mailbox, all_gone=not given.redis_url)
        )
    )
    process.serve_health(listener := process.listen(given))
    places = {"Health": f"{health.url_of(listener)}/readyz"}
    address = given.public_url
    if find_spec("a2a"):
        listener = process.listen(given, "gateway_port")
        address = (address or health.url_of(listener)).rstrip("/")
        places["A2A"] = f"{health.url_of(listener)}/.well-known/agent-card.json"
        if given.gateway_token:
            token = given.gateway_token.get_secret_value()
        else:
            token = places["Token"] = state_files.kept_token(given.state_dir)
        # A token that was given is not ours to print.
        sign_in = "" if given.gateway_token else f"#token={token}"
        places["Inbox"] = f"{address}/inbox{sign_in}"
        runtime = wanted[0].name if wanted else None
        process.add_push(connection, given, given.stream)
        process.add_gateway(client, given, runtime, token, listener)
    if given.notify_url or given.webhook_url:
        process.add_notifier(
            connection, given.stream, targets := targets_of(given, address, process.http)
        )
        places["Notify"] = ", ".join(target.name for target in targets)
    welcome.explain(given, connection.address, places, wanted, with_demo)
    after = await client.offsets()
    if sample:
        await welcome.play_sample(connection, given.stream[0])
    process.jobs.append(partial(welcome.show, client, after))


async def _clear_demos(mailbox: Mailbox, earlier: dict[str, Connector]) -> None:
    await demo.end_tasks_of(mailbox, earlier)
    await asyncio.Future()  # A job that returns would end the process.
