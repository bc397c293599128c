"""`notify`: a follower for each target and stream."""

import asyncio
from contextlib import suppress
from importlib.util import find_spec

import httpx

from interrupt_bridge.errors import RedisUnavailable, SettingError
from interrupt_bridge.jobs import run_together
from interrupt_bridge.notify.follower import Follower
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.notify.people import Person
from interrupt_bridge.notify.runtime_filter import RuntimeFilter
from interrupt_bridge.notify.webhooks import Webhook
from interrupt_bridge.settings.services import NotifyOptions
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.cursors import Cursors


def targets_of(options: NotifyOptions, http: httpx.AsyncClient) -> list[Person | Webhook]:
    """Raises `SettingError` for one that cannot be used."""
    runtimes, secret = RuntimeFilter(options.notify_runtime), options.webhook_secret
    targets: list[Person | Webhook] = [
        Webhook(url, secret.get_secret_value() if secret else "", runtimes, http)
        for url in options.webhook_url
    ]
    if options.notify_url:
        if not find_spec("apprise"):
            raise SettingError("--notify-url needs Apprise: install this package's extra `notify`")
        from interrupt_bridge.notify.apprise_service import AppriseService

        kinds = sorted(set(options.notify_on))
        for number, url in enumerate(options.notify_url, 1):
            service = AppriseService(url, number)
            name = runtimes.name_for(service.scheme, " ".join([url, *kinds]))
            targets.append(Person(name, service, options))
    return list({target.name: target for target in targets}.values())


class Notifier:
    def __init__(
        self,
        connection: Connection,
        streams: list[str],
        targets: list[Person | Webhook],
        metrics: NotifyMetrics,
    ) -> None:
        self._metrics = metrics
        self._stores = [Cursors(connection, stream) for stream in streams]
        self._followers = {
            (store.stream, target.name): Follower(store, target, metrics)
            for store in self._stores
            for target in targets
        }

    async def run(self) -> None:
        for store in self._stores:
            await store.check_format()
            await store.remove_retired()
        await run_together(*(follower.run() for follower in self._followers.values()))

    def problems(self) -> list[str]:
        return sorted({f"notifier: {f.problem}" for f in self._followers.values() if f.problem})

    async def observe(self) -> None:
        with suppress(RedisUnavailable):
            lags = await asyncio.gather(*(each.lag() for each in self._followers.values()))
            for labels, lag in zip(self._followers, lags, strict=True):
                self._metrics.lag.labels(*labels).set(lag)
