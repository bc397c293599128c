"""Puts the parts of a long-running command together in one process."""

import asyncio
import gc
import resource
import socket
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any, TypeVar

import httpx
from starlette.applications import Starlette

from interrupt_bridge import health, logs, state_files
from interrupt_bridge.cli import runtimes, welcome
from interrupt_bridge.cli.options import connected
from interrupt_bridge.cli.unblocked import unblocked_output
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import SettingError
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.local_redis import PrivateRedis
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.notify.notifier import Notifier, targets_of
from interrupt_bridge.notify.people import Person
from interrupt_bridge.notify.push import PushSender
from interrupt_bridge.notify.webhooks import Webhook
from interrupt_bridge.runtimes import children, demo
from interrupt_bridge.runtimes.acp.runtime import AcpAgent
from interrupt_bridge.runtimes.base import Runtime
from interrupt_bridge.runtimes.claude_code import hook_socket
from interrupt_bridge.runtimes.claude_code.runtime import ClaudeCode
from interrupt_bridge.runtimes.codex.runtime import Codex
from interrupt_bridge.runtimes.connector import RuntimeConnector, WhenTaken
from interrupt_bridge.runtimes.metrics import ConnectorFamilies
from interrupt_bridge.runtimes.opencode.api import Api
from interrupt_bridge.runtimes.opencode.policy import Policy
from interrupt_bridge.runtimes.opencode.runtime import OpenCode
from interrupt_bridge.settings import (
    AcpOptions,
    AcpSettings,
    ClaudeCodeSettings,
    CodexOptions,
    CodexSettings,
    ConnectorSettings,
    GatewayOptions,
    GatewaySettings,
    NotifySettings,
    OpenCodeSettings,
    ServiceSettings,
    UpSettings,
    WorkerSettings,
    flag,
)
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.worker.app import Worker
from interrupt_contracts.commands import Connector

Given = TypeVar("Given", bound=ServiceSettings)


class Process:
    def __init__(self) -> None:
        self.stack = AsyncExitStack()
        self.registry = health.new_registry()
        self.components: list[health.Component] = []
        self.jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self.several_runtimes = False

    async def connect(self, url: str) -> Connection:
        return await self.stack.enter_async_context(connected(url))

    def listen(self, given: ServiceSettings, setting: str = "http_port") -> socket.socket:
        port = getattr(given, setting)
        try:
            listener = health.listen(given.http_host, port, flag(setting))
        except SettingError:
            # These print their ports and run many at a time, so a taken default need not stop them.
            if not isinstance(given, UpSettings | AcpSettings) or setting in given.model_fields_set:
                raise
            listener = health.listen(given.http_host, 0, flag(setting))
        return self.stack.enter_context(listener)

    def serve_health(self, listener: socket.socket) -> None:
        app = Starlette(routes=health.health_routes(self.components, self.registry))
        self.jobs.append(partial(health.serve_http, app, listener))

    def add_gateway(
        self,
        client: TaskClient,
        given: GatewayOptions,
        runtime: str | None,
        token: str | None,
        listener: socket.socket,
    ) -> None:
        from interrupt_bridge.gateway import app
        from interrupt_bridge.gateway.fanout import Fanout

        # Each open stream is a socket, and the usual soft limit is 1,024.
        with suppress(ValueError, OSError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        fanout = Fanout(client, self.registry)
        self.components.append(fanout)
        checks = health.health_routes(self.components, self.registry, discreet=True)
        routes = app.routes(fanout, keyring := client.keyring(token), given, runtime, checks)
        guard = app.guarded(routes, client, keyring, given, self.registry)
        self.jobs += guard.run, partial(health.serve_http, guard, listener)

    def add_push(self, connection: Connection, given: GatewayOptions, streams: list[str]) -> None:
        if given.push_allow:
            allowed, metrics = AllowedUrls(given.push_allow), self._notify_metrics
            self.components.append(PushSender(connection, streams, allowed, self.http, metrics))

    def add_notifier(
        self, connection: Connection, streams: list[str], targets: list[Person | Webhook]
    ) -> None:
        self.components.append(Notifier(connection, streams, targets, self._notify_metrics))

    @cached_property
    def http(self) -> httpx.AsyncClient:
        self.stack.push_async_callback((client := posting.new_client()).aclose)
        return client

    @cached_property
    def _notify_metrics(self) -> NotifyMetrics:
        return NotifyMetrics(self.registry)

    def add_opencode(self, mailbox: Mailbox, name: str, given: ConnectorSettings, url: str) -> None:
        api = Api(url, given.heartbeat_timeout)
        self.stack.push_async_callback(api.close)
        runtime = OpenCode(api, Policy(api, given.subagent_hide) if given.subagent_policy else None)
        self.add_connector(runtime, name, mailbox, WhenTaken.STAND_BY)

    def add_acp(
        self, mailbox: Mailbox, name: str, given: AcpOptions, command: Sequence[str]
    ) -> None:
        self.components.append(agent := AcpAgent(command, given.options()))
        self.add_connector(agent, name, mailbox, WhenTaken.EXIT)

    def add_claude_code(
        self, mailbox: Mailbox, name: str, given: ClaudeCodeSettings | UpSettings
    ) -> None:
        folder = hook_socket.folder_in(given.state_dir)
        listener = self.stack.enter_context(hook_socket.listening(folder))
        self.jobs.append((agent := ClaudeCode(listener, given.hidden_wait)).run)
        self.add_connector(agent, name, mailbox, WhenTaken.EXIT)

    def add_codex(self, mailbox: Mailbox, name: str, given: CodexOptions) -> None:
        self.jobs.append((agent := Codex(given.codex_home)).run)
        self.add_connector(agent, name, mailbox, WhenTaken.EXIT)

    def add_connector(
        self, runtime: Runtime, name: str, mailbox: Mailbox, when_taken: WhenTaken
    ) -> None:
        connector = RuntimeConnector(runtime, name, mailbox, self._connector_metrics, when_taken)
        self.components.append(connector)

    @cached_property
    def _connector_metrics(self) -> ConnectorFamilies:
        return ConnectorFamilies(self.registry, several=self.several_runtimes)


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
    stream = given.only_stream("a connector")
    mailbox = Mailbox(await process.connect(given.redis()), stream)
    process.add_opencode(mailbox, given.runtime, given, given.url)
    process.serve_health(process.listen(given))


async def acp(process: Process, given: AcpSettings, command: Sequence[str]) -> None:
    children.check_runnable(command)
    stream = given.only_stream("a connector")
    name = given.runtime or children.default_name(children.program_name(command))
    process.add_acp(Mailbox(await process.connect(given.redis()), stream), name, given, command)
    process.serve_health(process.listen(given))


async def claude_code(process: Process, given: ClaudeCodeSettings) -> None:
    stream, name = given.only_stream("a connector"), children.default_name("claude-code")
    mailbox = Mailbox(await process.connect(given.redis()), stream)
    process.add_claude_code(mailbox, given.runtime or name, given)
    process.serve_health(process.listen(given))


async def codex(process: Process, given: CodexSettings) -> None:
    stream, name = given.only_stream("a connector"), children.default_name("codex")
    mailbox = Mailbox(await process.connect(given.redis()), stream)
    process.add_codex(mailbox, given.runtime or name, given)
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
    wanted = runtimes.of_up(given)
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
