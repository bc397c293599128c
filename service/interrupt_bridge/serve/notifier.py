"""The notifier, and the senders of Web Push and of A2A's push notifications, in a process."""

from functools import cached_property

import httpx

from interrupt_bridge.client.devices import Devices
from interrupt_bridge.client.keyring import Keyring
from interrupt_bridge.client.policy_applier import PolicyApplier
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.notify.notifier import Notifier, targets_of
from interrupt_bridge.notify.phones import PhoneNotifier
from interrupt_bridge.notify.push import PushSender
from interrupt_bridge.notify.web_push import WebPush
from interrupt_bridge.serve.process import Process
from interrupt_bridge.settings.services import GatewayOptions, NotifyOptions, NotifySettings
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.stream import Store


class Senders:
    """Those of one process, which share an HTTP client and their metrics."""

    def __init__(self, process: Process, connection: Connection, streams: list[str]) -> None:
        self._components = process.components
        self._connection = connection
        self._streams = streams
        self._metrics = NotifyMetrics(process.registry)
        self._stack = process.stack
        # Notices leave out the prompts that the policy answers, so a process that sends any must
        # also give those answers.
        self._components += [PolicyApplier(Store(connection, stream)) for stream in streams]

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        """Only if needed: loading its certificates is a large part of a gateway's start."""
        client = posting.new_client()
        self._stack.push_async_callback(client.aclose)
        return client

    def add_notifier(self, options: NotifyOptions) -> list[str]:
        """Returns the names of its targets."""
        if not options.notify_url and not options.webhook_url:
            return []
        targets = targets_of(options, self._http)
        self._components.append(Notifier(self._connection, self._streams, targets, self._metrics))
        return [target.name for target in targets]

    def add_web_push(self, options: GatewayOptions, keyring: Keyring) -> WebPush:
        web_push = WebPush(Devices(keyring), options.web_push_allow, lambda: self._http)
        phones = PhoneNotifier(self._connection, self._streams, web_push, options, self._metrics)
        self._components.append(phones)
        return web_push

    def add_push(self, options: GatewayOptions) -> None:
        if options.push_allow:
            allowed = AllowedUrls(options.push_allow)
            sender = PushSender(self._connection, self._streams, allowed, self._http, self._metrics)
            self._components.append(sender)


async def run_alone(process: Process, settings: NotifySettings) -> None:
    senders = Senders(process, await process.connect(settings.redis()), settings.stream)
    senders.add_notifier(settings)
    process.serve_health(process.listen(settings))
