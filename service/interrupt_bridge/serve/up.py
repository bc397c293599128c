"""`up`: every role in one process."""

from dataclasses import dataclass
from functools import partial

from interrupt_bridge.agents import demo
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.connector.metrics import ConnectorMetrics
from interrupt_bridge.connector.presence import WhenTaken
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.local import state_files, up_address
from interrupt_bridge.serve import connectors, earlier_demos, gateway, http_server
from interrupt_bridge.serve.notifier import Senders
from interrupt_bridge.serve.private_redis import PrivateRedis
from interrupt_bridge.serve.process import Process
from interrupt_bridge.settings.services import UpSettings
from interrupt_bridge.store.stream import Store
from interrupt_bridge.worker.app import Worker


@dataclass(frozen=True)
class Started:
    client: Client
    redis_address: str
    agents: list[connectors.AgentSpec]
    with_demo: bool
    places: dict[str, str]
    """What a person needs to reach it, by label."""


async def assemble(
    process: Process, settings: UpSettings, with_demo: bool, restored: bool
) -> Started:
    wanted = connectors.wanted_by(settings)
    for each in wanted:
        each.check_runnable()
    url = (
        settings.redis()
        if settings.redis_url
        else await _private_redis(process, settings, restored)
    )
    connection = await process.connect(url)
    client = await process.stack.enter_async_context(Client(url, streams=settings.stream))
    if restored:
        await client.scope.keyring().reset()
    process.components.append(Worker(connection, settings, process.registry))
    store = Store(connection, settings.stream[0])
    with_demo = with_demo and not wanted
    if with_demo:
        _add_demo(process, store)
    elif wanted:
        connectors.add(process, settings, store, wanted)
    earlier = await earlier_demos.earlier_runs(store, all_gone=not settings.redis_url)
    process.jobs.append(partial(earlier_demos.end_tasks_of, store, earlier))
    listener = process.listen(settings, or_any=True)
    process.serve_health(listener)
    places = {"Health": f"{http_server.url_of(listener)}/readyz"}
    notes = {"ready_url": places["Health"], "public_url": settings.public_url or ""}
    senders, address = Senders(process, connection, settings.stream), settings.public_url
    if gateway.is_installed():
        # A proxy leads the public address to one port, and the link below holds the token.
        listener = process.listen(settings, "gateway_port", or_any=not settings.public_url)
        address = (address or http_server.url_of(listener)).rstrip("/")
        places["A2A"] = f"{http_server.url_of(listener)}/.well-known/agent-card.json"
        if settings.gateway_token:  # It is not ours to print.
            token, places["Inbox"] = settings.gateway_token.get_secret_value(), f"{address}/inbox"
        else:
            token = state_files.kept_token(settings.state_dir, new=restored)
            places |= {"Token": token, "Inbox": f"{address}/inbox#token={token}"}
        notes["gateway_url"] = address
        able = [each for each in wanted if each.kind.begins_sessions] or wanted
        runtime = able[0].name if able else None
        gateway.add(process, client, senders, settings, runtime, token, listener)
    if not settings.redis_url:
        process.stack.enter_context(up_address.noting(settings.state_dir, notes))
    if targets := senders.add_notifier(settings):
        places["Notify"] = ", ".join(targets)
    return Started(client, connection.address, wanted, with_demo, places)


async def _private_redis(process: Process, settings: UpSettings, restored: bool) -> str:
    starting = PrivateRedis.running(settings.state_dir, new_password=restored)
    private = await process.stack.enter_async_context(starting)
    process.jobs.append(private.keep_running)
    return up_address.reference(settings.state_dir)


def _add_demo(process: Process, store: Store) -> None:
    agent, metrics = demo.DemoAgent(), ConnectorMetrics(process.registry)
    process.jobs.append(agent.run)
    connector = RuntimeConnector(agent, demo.NAME, store, metrics, WhenTaken.NEXT_NAME)
    process.components.append(connector)
