"""Turns a settings model into a command's flags, so that each setting is described once."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Literal, get_args, get_origin

import click
import uvloop
from pydantic import ByteSize
from pydantic.fields import FieldInfo

from interrupt_bridge import settings
from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings import Seconds, Settings
from interrupt_bridge.settings.durations import format_duration
from interrupt_bridge.settings.values import NOT_UTF8, is_garbled

Command = Callable[..., Coroutine[Any, Any, None]]

AGENT_COMMAND = {"allow_interspersed_args": False}
"""The agent's own flags are not ours, even without a `--`."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def with_settings(model: type[Settings]) -> Callable[[Command], Callable[..., None]]:
    """Make an async function a command's body. It gets the settings as its first argument."""

    def decorate(body: Command) -> Callable[..., None]:
        @wraps(body)
        def command(**arguments: Any) -> None:
            if arguments.get("server") and arguments.get("redis_url"):
                raise SettingError("give --server or --redis-url, not both")
            loaded = settings.load(
                model, **{name: arguments.pop(name) for name in model.model_fields}
            )
            _check_text(arguments)
            uvloop.run(body(loaded, **arguments))

        return add_flags(model)(command)

    return decorate


def _check_text(arguments: dict[str, Any]) -> None:
    """Only what goes to the operating system may be any bytes."""
    for param in click.get_current_context().command.params:
        if param.name not in ("file", "command") and is_garbled(arguments.get(param.name or "")):
            name = param.opts[0] if isinstance(param, click.Option) else param.opts[0].upper()
            raise SettingError(f"{name}: {NOT_UTF8}")


def add_flags(model: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name, field in reversed(model.model_fields.items()):
            _option(name, field)(command)
        return command

    return decorate


def _option(name: str, field: FieldInfo) -> Callable[[Any], Any]:
    flag, kind, default = settings.flag(name), field.annotation, field.default
    repeatable = get_origin(kind) is list
    notes = [settings.variable(name)]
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
    elif repeatable and get_origin(get_args(kind)[0]) is Literal:
        placeholder = "KIND"
    else:
        placeholder = "DURATION" if timed else name.rpartition("_")[2].upper()
    return click.option(flag, name, metavar=placeholder, multiple=repeatable, help=text)
