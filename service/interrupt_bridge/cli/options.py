"""Turns a settings model into a command's flags, so that each setting is described once."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any, Literal, get_args, get_origin

import click
import uvloop
from pydantic import ByteSize
from pydantic.fields import FieldInfo

from interrupt_bridge import settings
from interrupt_bridge.client.screens import ScreenClient
from interrupt_bridge.durations import format_duration
from interrupt_bridge.settings import RedisSettings, Seconds, Settings
from interrupt_bridge.store.connection import Connection

Command = Callable[..., Coroutine[Any, Any, None]]

AGENT_COMMAND = {"allow_interspersed_args": False}
"""The agent's own flags are not ours, even without a `--`."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def with_settings(model: type[Settings]) -> Callable[[Command], Callable[..., None]]:
    """Make an async function a command's body. It gets the settings as its first argument."""

    def decorate(body: Command) -> Callable[..., None]:
        @wraps(body)
        def command(**given: Any) -> None:
            loaded = settings.load(model, **{name: given.pop(name) for name in model.model_fields})
            uvloop.run(body(loaded, **given))

        return add_flags(model)(command)

    return decorate


def add_flags(model: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name, field in reversed(model.model_fields.items()):
            _option(name, field)(command)
        return command

    return decorate


def _option(name: str, field: FieldInfo) -> Callable[[Any], Any]:
    flag, kind, default = settings.flag(name), field.annotation, field.default
    repeatable = get_origin(kind) is list
    notes = [f"BRIDGE_{name.upper()}"]
    if repeatable:
        notes.append("repeatable")
        default = ",".join(default) or None
    timed = kind is float or Seconds in get_args(kind)
    if timed:
        notes.append("seconds, or as in 90s, 15m, 12h, 30d")
        default = format_duration(default) if default else "off"
    if isinstance(default, ByteSize):
        default = default.human_readable().replace(".0", "")
    if default is not None and not field.is_required() and not field.default_factory:
        notes.append(f"default: {str(default).lower() if kind is bool else default}")
    text = f"{field.description}  [{'; '.join(notes)}]"
    if kind is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=text)
    if get_origin(kind) is Literal:
        placeholder = "|".join(get_args(kind))
    else:
        placeholder = "DURATION" if timed else name.rpartition("_")[2].upper()
    return click.option(flag, name, metavar=placeholder, multiple=repeatable, help=text)


def client(given: RedisSettings) -> ScreenClient:
    return ScreenClient(given.redis(), streams=given.stream)


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    connection = Connection(url)
    await connection.open()
    try:
        yield connection
    finally:
        await connection.close()
