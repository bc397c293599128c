"""The agents of a process: their settings and names, and a connector for each."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from interrupt_bridge import machine
from interrupt_bridge.agents.kinds import KINDS, Kind
from interrupt_bridge.agents.kit import children
from interrupt_bridge.connector.metrics import ConnectorMetrics
from interrupt_bridge.connector.presence import WhenTaken
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import agent_shells, up_address
from interrupt_bridge.serve.process import Process
from interrupt_bridge.settings import AnySettings, Lines, flag
from interrupt_bridge.settings.services import (
    HTTP_PORT,
    AgentOptions,
    ConnectorSettings,
    Port,
    ServiceSettings,
)
from interrupt_bridge.store.stream import Store
from interrupt_contracts.events import RUNTIME_NAME

_NAMED = re.compile(r"([^\s=/:]+)\s*=\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class AgentSpec:
    """An agent that the settings name, and the runtime name that it gets."""

    kind: Kind
    name: str
    words: list[str]
    """Its URL or command, if it takes one."""

    @property
    def when_taken(self) -> WhenTaken:
        """Only a server can have a second connector, which then stands by."""
        return WhenTaken.STAND_BY if self.kind.takes == "URL" else WhenTaken.EXIT

    def check_runnable(self, path: str | None = None) -> None:
        if self.kind.takes == "COMMAND":
            children.check_runnable(self.words, path)


def settings_of(kind: Kind) -> type[ConnectorSettings]:
    """For an agent's own command."""
    about = f"This runtime's name. Default: {kind.runtime_name or 'USER-HOST-AGENT'}."
    fields: dict[str, Any] = {
        "runtime": (str | None, Field(None, pattern=RUNTIME_NAME, description=about)),
        "http_port": (Port, Field(kind.http_port, description=HTTP_PORT)),
    }
    if kind.takes == "URL":
        fields["url"] = str, Field(description="Where the agent's server listens.")
    return create_model(kind.name, __base__=(kind.launch.Options, ConnectorSettings), **fields)


def with_every_agent(model: type[AnySettings]) -> type[AnySettings]:
    """The model, with each agent's flag and options."""
    fields: dict[str, Any] = {
        kind.setting: (Lines, Field([], description=f"[NAME=]{kind.takes}. {kind.summary}"))
        if kind.takes
        else (bool, Field(False, description=kind.summary))
        for kind in KINDS
    }
    # The agents' options come first among the bases, and would hide the model's own default.
    fields["take_messages"] = bool, model.model_fields["take_messages"]
    bases = (*(kind.launch.Options for kind in reversed(KINDS)), model)  # The help has the reverse.
    return create_model(model.__name__, __base__=bases, **fields)


def wanted_by(settings: AgentOptions, *, by_machine: bool = False) -> list[AgentSpec]:
    """With `by_machine`, every default name is USER-HOST-AGENT, since machines share a stream."""
    wanted: list[AgentSpec] = []
    for kind in KINDS:
        if by_machine and kind.runtime_name:
            kind = replace(kind, runtime_name=machine.default_name(kind.name))
        setting = getattr(settings, kind.setting)
        for value in setting if kind.takes else [""] * setting:
            named = _NAMED.fullmatch(value)
            words = _words(kind, named[2] if named else value)
            name = named[1] if named else _default_name(kind, words, settings.runtime, wanted)
            if not re.fullmatch(RUNTIME_NAME, name) or any(name == each.name for each in wanted):
                raise SettingError(
                    f"give each runtime a name of its own, as NAME=…: {name!r} will not do"
                )
            wanted.append(AgentSpec(kind, name, words))
    return wanted


async def run_alone(
    process: Process, settings: ConnectorSettings, kind: Kind, words: list[str]
) -> None:
    wanted = AgentSpec(kind, _default_name(kind, words, settings.runtime, []), words)
    wanted.check_runnable()
    store = Store(await process.connect(settings.redis()), settings.only_stream("a connector"))
    add(process, settings, store, [wanted])
    # Many of these run at a time, so a default port that is taken need not stop one.
    process.serve_health(process.listen(settings, or_any=kind.takes == "COMMAND"))


def add(process: Process, settings: ServiceSettings, store: Store, wanted: list[AgentSpec]) -> None:
    metrics = ConnectorMetrics(process.registry, several=len(wanted) > 1)
    for each in wanted:
        runtime = each.kind.launch.start(settings, each.words, process)
        # A Redis that was given is found only by a shell that has its URL.
        needed = up_address.has_run(settings.state_dir) or not settings.redis_url
        guard_shells(process, settings.state_dir, each.kind, needed=needed)
        connector = RuntimeConnector(runtime, each.name, store, metrics, each.when_taken)
        process.components.append(connector)


def guard_shells(process: Process, state_dir: Path, kind: Kind, *, needed: bool) -> None:
    if kind.takes == "COMMAND":
        agent_shells.mark_children(state_dir)
    elif needed:
        try:
            process.stack.enter_context(agent_shells.serving(state_dir, kind.shell_marks))
        except SettingError:
            if up_address.has_run(state_dir):  # Otherwise a service may just have no home.
                raise


def _words(kind: Kind, value: str) -> list[str]:
    if kind.takes != "COMMAND":
        return [value] if kind.takes else []
    try:
        return shlex.split(value)
    except ValueError as error:
        raise SettingError(f"{flag(kind.setting)}: {error}") from None


def _default_name(
    kind: Kind, words: list[str], runtime: str | None, earlier: list[AgentSpec]
) -> str:
    """`runtime` is the setting, which names the first."""
    if kind.runtime_name:
        name = runtime or kind.runtime_name
        return f"{name}-{len(earlier) + 1}" if any(name == e.name for e in earlier) else name
    if runtime and not earlier:
        return runtime
    agent = children.program_name(words) if kind.takes == "COMMAND" else kind.name
    return machine.default_name(agent)
