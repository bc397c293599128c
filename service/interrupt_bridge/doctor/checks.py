"""Which checks there are. An agent's follow from its row in `agents.kinds`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import suppress
from shlex import quote

from interrupt_bridge.agents.kinds import KINDS, Kind
from interrupt_bridge.client import runtimes
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.doctor import http_checks, server, streams
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.findings import Finding
from interrupt_bridge.local import agent_shells, up_address
from interrupt_bridge.notify import checks as notifications
from interrupt_bridge.serve import connectors
from interrupt_bridge.serve.connectors import AgentSpec
from interrupt_bridge.settings import flag
from interrupt_bridge.settings.services import DoctorSettings, UpSettings
from interrupt_contracts import api

SECONDS = 60
"""For each check. An agent that `npx` fetches first can take most of this."""
URLS = "Check each --notify-url and --webhook-url."


async def everything(settings: DoctorSettings, send_test: bool) -> AsyncIterator[Finding]:
    """A check that fails stops no other, except those that need Redis."""
    named = connectors.wanted_by(settings)
    if settings.server:
        findings, listed = await server.check(settings, [each.name for each in named])
    else:
        findings, listed = await _of_redis(settings)
    for finding in findings:
        yield finding
    if send_test and not (settings.notify_url or settings.webhook_url):
        remedy = "Give the --notify-url or --webhook-url that the notifier has."
        yield Finding("notifications", False, "there is no target to send a test to", remedy)
    failures = []
    for task in list(map(asyncio.ensure_future, _local(settings, named, listed, send_test))):
        for finding in await task:
            failures += [] if finding.ok else [finding.text]
            yield finding
    for runtime in listed:
        for finding in _of_runtime(runtime):
            # A connector of this machine reports what the checks above have just found.
            if not (streams.is_local(runtime) and any(text in finding.text for text in failures)):
                yield finding
    if not settings.server and findings[-1].check != "Redis":
        for each in named:
            if not each.kind.takes and not any(e.connected for e in _here(each.kind, listed)):
                remedy = f"Start `up {flag(each.kind.setting)}`, or `{each.kind.name}`."
                yield Finding(
                    "runtime", False, f"no connector serves {each.kind.name} here", remedy
                )


def _local(
    settings: DoctorSettings, named: list[AgentSpec], listed: list[api.Runtime], send_test: bool
) -> Iterator[Awaitable[list[Finding]]]:
    """The checks that need neither Redis nor a server."""
    up = {} if settings.redis_url or settings.server else up_address.notes(settings.state_dir)
    if "ready_url" in up:
        yield http_checks.readiness_of_up(up["ready_url"])
    if url := settings.public_url or up.get("public_url"):
        yield http_checks.public_url(url)
    of_targets = notifications.send_tests if send_test else notifications.check_targets
    yield _limited("notifications", of_targets(settings), URLS)
    in_use = [
        AgentSpec(kind, kind.name, []) for kind in KINDS if _is_in_use(kind, settings, listed)
    ]
    agent_shells.mark_children(settings.state_dir)
    for each in (*in_use, *named):  # Last, since an agent can be slow to start.
        if hasattr(launch := each.kind.launch, "check_program"):
            yield _limited(each.kind.name, launch.check_program(), "Try the agent by itself.")
        yield _of_agent(each, settings)


async def at_start(settings: UpSettings, scope: Scope, agents: list[AgentSpec]) -> list[Finding]:
    """What is wrong, by the checks that are quick and start no agent."""
    checks = [_of_agent(each, settings) for each in agents if each.kind.takes != "COMMAND"]
    checks.append(_limited("stream", streams.unread_elsewhere(scope, only_alike=True)))
    checks.append(_limited("notifications", notifications.check_targets(settings), URLS))
    return [each for some in await asyncio.gather(*checks) for each in some if each.remedy]


async def _of_redis(settings: DoctorSettings) -> tuple[list[Finding], list[api.Runtime]]:
    findings: list[Finding] = []
    try:
        async with Client(settings.redis(), streams=settings.stream) as client:
            async for finding in _in_redis(client.scope):
                findings.append(finding)
            return findings, [each.to_api() for each in await runtimes.listed(client.scope)]
    except BridgeError as error:
        remedy = "Start `up` or your Redis, and give this the same --state-dir or --redis-url."
        return [*findings, Finding("Redis", False, str(error).removeprefix("Redis "), remedy)], []


async def _in_redis(scope: Scope) -> AsyncIterator[Finding]:
    store = next(iter(scope))
    connection = store.connection
    yield Finding("Redis", True, f"it answers at {connection.address}")
    with suppress(RedisUnavailable):  # An ACL may forbid INFO.
        for risk, remedy in await connection.risks(store.stream):
            yield Finding("Redis", True, risk, f"In Redis, {remedy}.")
    for name, check in (
        ("worker", streams.workers),
        ("stream", streams.unread_elsewhere),
        ("policy", streams.policy),
        ("dead letters", streams.dead_letters),
        ("notifications", lambda _: notifications.recorded_failures(connection, [*scope.stores])),
    ):
        for finding in await _limited(name, check(scope)):
            yield finding


def _of_runtime(runtime: api.Runtime) -> list[Finding]:
    name = runtime.name
    if runtime.warning:
        remedy = f"Start its connector. If it will not come back: `dismiss {quote(name)}`."
        return [Finding("runtime", False, runtime.warning, remedy)]
    if not runtime.connected:
        return [Finding("runtime", True, f"{name!r} is {runtime.state}")]
    remedy = "Mend that where the agent runs. `doctor` with that agent's flag says more there."
    failures = [Finding("runtime", False, f"{name!r} {text}", remedy) for text in runtime.problems]
    modes = "".join(f", {option}={value}" for option, value in runtime.options.items())
    return failures or [Finding("runtime", True, f"{name!r} is connected{modes}")]


def _is_in_use(kind: Kind, settings: DoctorSettings, listed: list[api.Runtime]) -> bool:
    """Whether this machine has an agent in terminals that no flag has named."""
    if kind.takes or getattr(settings, kind.setting):
        return False
    own = kind.launch.Options.model_fields.keys() - DoctorSettings.model_fields.keys()
    return (
        bool(own & settings.model_fields_set)
        or bool(_here(kind, listed))
        or (hasattr(kind.launch, "in_use") and kind.launch.in_use(settings))
    )


def _here(kind: Kind, listed: list[api.Runtime]) -> list[api.Runtime]:
    return [each for each in listed if each.provider == kind.name and streams.is_local(each)]


async def _of_agent(agent: AgentSpec, settings: DoctorSettings | UpSettings) -> list[Finding]:
    async def check() -> list[Finding]:
        agent.check_runnable()
        launch = agent.kind.launch
        return await launch.check(settings, agent.words) if hasattr(launch, "check") else []

    remedy = f"Install the agent, correct {flag(agent.kind.setting)}, or try the agent by itself."
    return await _limited(agent.kind.name, check(), remedy)


async def _limited(
    name: str,
    check: Awaitable[list[Finding]],
    remedy: str = "Check Redis, and the rights of its user.",
) -> list[Finding]:
    try:
        return await asyncio.wait_for(check, SECONDS)
    except TimeoutError:
        return [Finding(name, False, f"the check got no answer in {SECONDS} s", remedy)]
    except BridgeError as error:
        return [Finding(name, False, str(error), remedy)]
    except Exception as error:  # A check must not stop `up`. The message may hold a secret.
        return [Finding(name, False, f"the check broke off: {type(error).__name__}", remedy)]
