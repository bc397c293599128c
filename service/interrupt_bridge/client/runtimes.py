"""The runtimes that connectors have declared. Every screen lists them from here."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

from interrupt_bridge.client.scope import Scope
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.store.leases import OFFLINE_MS
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.stream import Store
from interrupt_contracts import api
from interrupt_contracts.commands import Connector, LeftOpen

INTERNAL = {"until", "identity", "confirms", "stopped", "refusal", "refusals"}


@dataclass(frozen=True)
class RuntimeInfo:
    stream: str
    name: str
    declared: Connector
    now: int
    """Redis's clock when it was listed."""
    away: bool = False

    @property
    def connected(self) -> bool:
        return self.declared.until > self.now

    @property
    def left_open(self) -> LeftOpen | None:
        """The work that it had open when it went offline, if any."""
        left = self.declared.left_open
        return left if left and left.tasks and not self.connected else None

    @property
    def state(self) -> Literal["connected", "stopped", "offline"]:
        if self.connected:
            return "connected"
        return "stopped" if self.declared.stopped and not self.left_open else "offline"

    @property
    def warning(self) -> str | None:
        """What a person should know of its absence."""
        if self.state != "offline" or self.declared.until < self.now - OFFLINE_MS:
            return None
        if not (left := self.left_open):
            return f"the connector of {self.name!r} is offline, so new prompts go unseen"
        if not left.first_prompts:
            return f"runtime {self.name!r} is offline, and was working on {left.tasks} task(s)"
        more = f" (and {left.prompts - 1} more)" * (left.prompts > 1)
        summary = left.first_prompts[0].summary
        return f"runtime {self.name!r} is offline, and was waiting{more}: {summary}"

    def takes(self, command: str) -> bool:
        return self.connected and command in self.declared.commands

    def to_json(self) -> dict[str, Any]:
        declared = self.declared.model_dump(exclude=INTERNAL)
        state: dict[str, Any] = {"connected": self.connected, "answers": self.takes("answer")}
        state |= {"state": self.state, "warning": self.warning, "away": self.away}
        state["begins_sessions"] = self.takes("prompt") and self.declared.begins_sessions
        return {"name": self.name, "stream": self.stream, **declared, **state}

    def to_api(self) -> api.Runtime:
        return api.Runtime.model_validate(self.to_json())


async def listed(scope: Scope, *, quietly: bool = True) -> list[RuntimeInfo]:
    """Unless `quietly`, each declaration that cannot be read is logged."""
    runtimes = chain.from_iterable(await scope.each(partial(of_stream, quietly=quietly)))
    return [each for each in runtimes if scope.sees(each.stream, each.name)]


async def of_stream(store: Store, *, quietly: bool = True) -> list[RuntimeInfo]:
    now, declarations = await store.now(), await store.leases.all(quietly=quietly)
    away = await store.away.since(list(declarations))
    return [
        RuntimeInfo(store.stream, name, declared, now, bool(away.get(name)))
        for name, declared in sorted(declarations.items())
    ]


async def named(store: Store, name: str) -> RuntimeInfo | None:
    """Unlike `listed`, this works for a subscriber's Redis user."""
    declared, now = await store.leases.of(name), await store.now_or_ours()
    return RuntimeInfo(store.stream, name, declared, now) if declared else None


async def all_named(store: Store, names: list[str]) -> dict[str, RuntimeInfo]:
    now, declarations = await store.now_or_ours(), await store.leases.of_each(names)
    return {name: RuntimeInfo(store.stream, name, each, now) for name, each in declarations.items()}


async def connected(scope: Scope) -> list[RuntimeInfo]:
    return [each for each in await listed(scope, quietly=False) if each.connected]


async def is_known(scope: Scope, runtime: str) -> bool:
    """Whether a runtime has a declaration, or has asked of late."""

    async def knows(store: Store) -> bool:
        return scope.sees(store.stream, runtime) and bool(
            await store.leases.of(runtime) or runtime in await store.members(store.keys.runtimes)
        )

    return any(await scope.each(knows))


async def dismiss(scope: Scope, name: str) -> None:
    """Forget a runtime that is not connected."""
    matches = [each for each in await listed(scope) if each.name == name]
    if not matches:
        raise SettingError(f"no runtime is called {name!r}: `status` lists them")
    gone = [each for each in matches if not each.connected]
    for each in gone:
        scope.check("answer", each.stream)
    done = [await scope.stores[each.stream].leases.dismiss(name, each.declared) for each in gone]
    if not any(done):
        raise BridgeError(f"runtime {name!r} is connected: stop its connector first")


async def set_away(scope: Scope, name: str | None, *, on: bool) -> list[str]:
    """For the runtime that is named, or for all that the scope sees, connected or not."""

    async def names_in(store: Store) -> list[str]:
        return sorted({*await store.away.runtimes(), *await store.leases.all(quietly=True)})

    chosen = [
        (store, runtime)
        for store, names in zip(scope, await scope.each(names_in), strict=True)
        for runtime in names
        if name in (None, runtime) and scope.sees(store.stream, runtime)
    ]
    if name and not chosen:
        raise SettingError(f"no runtime is called {name!r}: `status` lists them")
    for store, _ in chosen:
        scope.check("send", store.stream)
    await together(store.away.set(runtime, on=on) for store, runtime in chosen)
    return [runtime for _, runtime in chosen]


def for_messages(runtimes: list[RuntimeInfo], name: str | None) -> RuntimeInfo | None:
    """The runtime that is named, else the only one that takes messages, else `default`."""
    able = [each for each in runtimes if each.takes("prompt")]
    if not name:
        able = [each for each in able if each.declared.begins_sessions] or able
    if name or len(able) > 1:
        able = [each for each in able if each.name == (name or "default")]
    return able[0] if able else None
