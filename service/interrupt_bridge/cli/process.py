"""The parts that a long-running process can have, and how each is added."""

import resource
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import cached_property, partial
from typing import Any

import httpx
from starlette.applications import Starlette

from interrupt_bridge import health
from interrupt_bridge.cli.options import connected
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import SettingError
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.notify.notifier import Notifier
from interrupt_bridge.notify.people import Person
from interrupt_bridge.notify.push import PushSender
from interrupt_bridge.notify.webhooks import Webhook
from interrupt_bridge.runtimes.acp.runtime import AcpAgent
from interrupt_bridge.runtimes.base import Runtime
from interrupt_bridge.runtimes.claude_code import hook_socket
from interrupt_bridge.runtimes.claude_code.runtime import ClaudeCode
from interrupt_bridge.runtimes.connector import RuntimeConnector, WhenTaken
from interrupt_bridge.runtimes.metrics import ConnectorMetrics
from interrupt_bridge.runtimes.opencode.api import Api
from interrupt_bridge.runtimes.opencode.policy import Policy
from interrupt_bridge.runtimes.opencode.runtime import OpenCode
from interrupt_bridge.settings import (
    AcpOptions,
    AcpSettings,
    ClaudeCodeSettings,
    CodexOptions,
    GatewayOptions,
    OpenCodeOptions,
    ServiceSettings,
    UpSettings,
    flag,
)
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.mailbox import Mailbox


class Process:
    def __init__(self) -> None:
        self.stack = AsyncExitStack()
        self.registry = health.new_registry()
        self.components: list[health.Component] = []
        self.jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self.several_runtimes = False

    async def connect(self, url: str) -> Connection:
        return await self.stack.enter_async_context(connected(url))

    async def mailbox(self, given: ServiceSettings) -> Mailbox:
        stream = given.only_stream("a connector")
        return Mailbox(await self.connect(given.redis()), stream)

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

    def add_opencode(self, mailbox: Mailbox, name: str, given: OpenCodeOptions, url: str) -> None:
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
        # Here, so that the other commands do not load websockets.
        from interrupt_bridge.runtimes.codex.runtime import Codex

        self.jobs.append((agent := Codex(given.codex_home)).run)
        self.add_connector(agent, name, mailbox, WhenTaken.EXIT)

    def add_connector(
        self, runtime: Runtime, name: str, mailbox: Mailbox, when_taken: WhenTaken
    ) -> None:
        connector = RuntimeConnector(runtime, name, mailbox, self._connector_metrics, when_taken)
        self.components.append(connector)

    @cached_property
    def _connector_metrics(self) -> ConnectorMetrics:
        return ConnectorMetrics(self.registry, several=self.several_runtimes)
