"""Settings. Each field is both a flag (`--redis-url`) and a variable (`BRIDGE_REDIS_URL`).

Every command loads this module, and each model here slows its start. The rest are in services.py.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import agent_shells, up_address
from interrupt_bridge.settings import values as setting_values
from interrupt_bridge.settings.durations import parse_duration
from interrupt_bridge.settings.values import split_commas, split_lines
from interrupt_contracts.events import MAX_ID_LENGTH, RUNTIME_NAME

DEFAULT_REDIS_URL = "redis://localhost:6379"

Seconds = Annotated[float, BeforeValidator(parse_duration)]
Delay = Annotated[float, BeforeValidator(setting_values.delay)]
Directory = Annotated[Path, BeforeValidator(setting_values.directory)]
Names = Annotated[list[str], BeforeValidator(split_commas)]
Lines = Annotated[list[str], BeforeValidator(split_lines)]


def _state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "interrupt-bridge"


class Settings(BaseModel):
    # A command builds only the model that it uses.
    model_config = ConfigDict(defer_build=True, validate_default=True, extra="forbid")

    _limited = field_validator("*", mode="before")(setting_values.within_limits)
    _limited_once_split = field_validator("*", mode="after")(setting_values.within_limits)

    @field_validator("*", mode="before")
    @classmethod
    def _text(cls, value: object, info: ValidationInfo) -> object:
        is_path = cls.model_fields[info.field_name or ""].annotation is Path
        if not is_path and setting_values.is_garbled(value):
            raise ValueError(setting_values.NOT_UTF8)
        return value


class StateSettings(Settings):
    state_dir: Directory = Field(
        default_factory=_state_home,
        description="Where `up` keeps its private Redis, and Claude Code's hooks find their"
        " connector. Default: ~/.local/state/interrupt-bridge.",
    )


class RedisSettings(StateSettings):
    only_asks: ClassVar[bool] = False
    """True for what cannot answer a prompt, and so finds its Redis from an agent's shell too."""

    redis_url: SecretStr | None = Field(
        None,
        description="redis://, rediss:// or redis+sentinel://host:port,host:port/master. A Cluster"
        f" is detected. Default: the private Redis of `up`, if that has ever run in --state-dir,"
        f" else {DEFAULT_REDIS_URL}.",
    )
    stream: Names = Field(["runtime-events"], min_length=1, description="A stream of events.")

    @field_validator("stream")
    @classmethod
    def _usable(cls, names: list[str]) -> list[str]:
        if max(map(len, names)) > MAX_ID_LENGTH:
            raise ValueError(f"a stream's name has at most {MAX_ID_LENGTH} characters")
        if len({setting_values.key_prefix(name) for name in names}) < len(set(names)):
            raise ValueError("two of these streams would share their keys")
        return list(dict.fromkeys(names))

    def only_stream(self, user: str) -> str:
        if len(self.stream) > 1:
            raise SettingError(f"{user} writes to one stream: give a single --stream")
        return self.stream[0]

    def redis(self) -> str:
        if self.redis_url:
            return self.redis_url.get_secret_value()
        if not self.only_asks:
            agent_shells.refuse_if_served(self.state_dir)
        if up_address.has_run(self.state_dir):
            return up_address.reference(self.state_dir)
        return DEFAULT_REDIS_URL


class AskerSettings(RedisSettings):
    only_asks = True


class ServerSettings(Settings):
    server: Annotated[str, AfterValidator(setting_values.server_url)] | None = Field(
        None, description="A gateway's URL, in place of --redis-url. It needs BRIDGE_TOKEN."
    )
    token: SecretStr | None = Field(None, description="For --server. Prefer the variable.")

    def gateway(self) -> tuple[str, str] | None:
        """Its URL and the token, if a gateway is to be used."""
        if self.server is None:
            return None
        token = self.token.get_secret_value() if self.token else ""
        if not re.fullmatch(r"[!-~]+", token):
            raise SettingError("--server needs BRIDGE_TOKEN, as `tokens add` printed it")
        return self.server, token


class JoiningSettings(ServerSettings, AskerSettings):
    """For an agent that joins either by Redis or by a gateway."""


class PersonSettings(ServerSettings, RedisSettings):
    """For a person's command, which works either by Redis or by a gateway."""

    def stream_at_gateway(self) -> str | None:
        """None for every stream of the token."""
        if "stream" not in self.model_fields_set:
            return None
        if len(self.stream) > 1:
            raise SettingError("with --server, give one --stream, or none for all of the token's")
        return self.stream[0]


class AskSettings(PersonSettings):
    only_asks = True

    runtime: str | None = Field(
        None,
        pattern=RUNTIME_NAME,
        description="Who asks. Default: the token's name, or without one USER-HOST-ask (or -mcp).",
    )


class McpSettings(AskSettings):
    call_wait: Seconds = Field(
        50, description="How long one call waits. Keep it below the client's time limit."
    )


AnySettings = TypeVar("AnySettings", bound=Settings)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(setting: str) -> str:
    return f"BRIDGE_{setting.upper()}"


def load(model: type[AnySettings], **flags: Any) -> AnySettings:
    """Build settings from the values given, then the environment, then the defaults."""
    return load_from(os.environ, model, **flags)


def load_from(
    environment: Mapping[str, str], model: type[AnySettings], /, **flags: Any
) -> AnySettings:
    variables = {name.upper(): value for name, value in environment.items()}
    values = {n: v for n in model.model_fields if (v := variables.get(variable(n)))}
    if flags.get("redis_url") and not flags.get("server"):
        values.pop("server", None)  # What is given outranks a variable.
    values |= {name: value for name, value in flags.items() if value not in (None, ())}
    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        name, problem = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise SettingError(f"{flag(name)} ({variable(name)}): {problem}") from None
