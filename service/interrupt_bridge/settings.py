"""Settings. Each field is both a flag (`--redis-url`) and a variable (`BRIDGE_REDIS_URL`)."""

import os
import posixpath
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from interrupt_bridge.durations import parse_duration
from interrupt_bridge.errors import SettingError
from interrupt_bridge.local_redis import running_url
from interrupt_bridge.store.keys import prefix
from interrupt_contracts.events import RUNTIME_NAME

DEFAULT_REDIS_URL = "redis://localhost:6379"
DAY = 86400
HTTP_PORT = "The port of /healthz, /readyz and /metrics."
OPENCODE_URL = "Where `opencode serve` listens. Its password comes from OPENCODE_SERVER_PASSWORD."
LOG_LEVEL = "The least severe log lines to write."

Seconds = Annotated[float, BeforeValidator(parse_duration)]
Port = Annotated[int, Field(ge=0, le=65535)]
LogLevel = Literal["debug", "info", "warning", "error"]
Names = Annotated[list[str], NoDecode]


def _state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "interrupt-bridge"


def _zero_or_duration(given: str | float) -> float:
    return (
        0
        if re.fullmatch(r"off|never|0+(\.0*)?\s*[a-z]*", str(given).strip().lower())
        else parse_duration(given)
    )


def split_commas(value: object) -> object:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def split_lines(value: object) -> object:
    """For URLs and commands, which may hold commas."""
    lines = value.splitlines() if isinstance(value, str) else value
    return (
        [line.strip() for line in lines if line.strip()]
        if isinstance(lines, list | tuple)
        else lines
    )


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BRIDGE_", env_ignore_empty=True)


class StateSettings(Settings):
    state_dir: Path = Field(
        default_factory=_state_home,
        description="Where `up` keeps its private Redis, and Claude Code's hooks find their"
        " connector. Default: ~/.local/state/interrupt-bridge.",
    )


class RedisSettings(StateSettings):
    redis_url: SecretStr | None = Field(
        None,
        description="redis://, rediss:// or redis+sentinel://host:port,host:port/master. A Cluster"
        f" is detected. Default: the private Redis of a running `up`, else {DEFAULT_REDIS_URL}.",
    )
    stream: Names = Field(["runtime-events"], min_length=1, description="A stream of events.")

    _split = field_validator("stream", mode="before")(split_commas)

    @field_validator("stream")
    @classmethod
    def _usable(cls, names: list[str]) -> list[str]:
        if len({prefix(name) for name in names}) < len(set(names)):
            raise ValueError("two of these streams would share their keys")
        return list(dict.fromkeys(names))

    def only_stream(self, user: str) -> str:
        if len(self.stream) > 1:
            raise SettingError(f"{user} writes to one stream: give a single --stream")
        return self.stream[0]

    def redis(self) -> str:
        if self.redis_url:
            return self.redis_url.get_secret_value()
        return running_url(self.state_dir) or DEFAULT_REDIS_URL


class ServiceSettings(RedisSettings):
    http_host: str = Field("127.0.0.1", description="Where to serve HTTP.")
    http_port: Port = Field(8080, description=HTTP_PORT)
    log_level: LogLevel = Field("info", description=LOG_LEVEL)


class WorkerSettings(ServiceSettings):
    channel: str = Field(
        "a2a-status-updates", min_length=1, description="Where status updates are published."
    )
    a2a_version: Literal["1.0", "0.3"] = Field(
        "1.0", description="The shape of updates on the channel. The log always holds 1.0."
    )
    interrupt_ttl: Seconds = Field(DAY, description="How long a prompt may wait.")
    on_deadline: Literal["stop", "continue"] = Field(
        "stop",
        description="A prompt that nobody answers is rejected. `continue` adds a message that tells"
        " the agent to carry on without it.",
    )
    dedup_window: Seconds = Field(
        DAY, description="How long closed requests, ended tasks and event ids are remembered."
    )
    log_retention: Seconds = Field(DAY, description="How long updates stay in the log.")
    input_retention: Seconds = Field(
        3600, description="How long events that every group has read stay in the stream."
    )
    dead_retention: Seconds = Field(7 * DAY, description="How long dead letters are kept.")
    history_retention: Seconds = Field(30 * DAY, description="How long the history is kept.")
    history_bytes: ByteSize = Field(
        ByteSize(256 * 1024 * 1024),
        gt=0,
        description="The most memory that a stream's history may take, such as 500MB or 1GiB.",
    )


class OpenCodeOptions(ServiceSettings):
    runtime: str = Field("default", pattern=RUNTIME_NAME, description="This runtime's name.")
    heartbeat_timeout: Seconds = Field(
        30, description="Reconnect if OpenCode is silent for this long. It beats every 10 s."
    )
    subagent_policy: bool = Field(
        True,
        description="Hide task and skill from subagents, in the sessions that the bridge opens.",
    )
    subagent_hide: Annotated[list[Annotated[str, Field(pattern=r"^[\w.-]+$")]], NoDecode] = Field(
        [], description="Another tool to hide from subagents."
    )

    _split_tools = field_validator("subagent_hide", mode="before")(split_commas)


class OpenCodeSettings(OpenCodeOptions):
    url: str = Field(description=OPENCODE_URL)
    http_port: Port = Field(8081, description=HTTP_PORT)


class AcpOptions(Settings):
    option: Names = Field(
        [],
        description="ID=VALUE, set on each session of an ACP agent; `mode` too. Agents that are"
        " known to act unasked get their asking option by default.",
    )

    _split_options = field_validator("option", mode="before")(split_lines)

    @field_validator("option")
    @classmethod
    def _pairs(cls, given: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[^=]+=.+", each) for each in given):
            raise ValueError("give ID=VALUE, such as mode=default")
        return given

    def options(self) -> dict[str, str]:
        pairs = (each.partition("=") for each in self.option)
        return {name.strip(): value.strip() for name, _, value in pairs}


class NamedRuntimeSettings(RedisSettings):
    runtime: str | None = Field(
        None, pattern=RUNTIME_NAME, description="This runtime's name. Default: USER-HOST-AGENT."
    )


class AcpSettings(AcpOptions, NamedRuntimeSettings, ServiceSettings):
    http_port: Port = Field(8082, description=HTTP_PORT)


class ClaudeCodeOptions(Settings):
    hidden_wait: Annotated[float, BeforeValidator(_zero_or_duration)] = Field(
        10,
        description="Claude Code shows no dialog while the bridge has a background subagent's"
        " prompt or an MCP form. After this long, the terminal gets it instead.",
    )


class ClaudeCodeSettings(ClaudeCodeOptions, NamedRuntimeSettings, ServiceSettings):
    http_port: Port = Field(8084, description=HTTP_PORT)


class CodexOptions(Settings):
    codex_home: Path = Field(
        default_factory=lambda: Path(os.environ.get("CODEX_HOME") or "~/.codex"),
        description="Codex's own directory. Default: $CODEX_HOME, else ~/.codex.",
    )


class CodexSettings(CodexOptions, NamedRuntimeSettings, ServiceSettings):
    http_port: Port = Field(8085, description=HTTP_PORT)


class PublicAddress(Settings):
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^/@\s]+(/\S*)?$",
        description="Where people reach the gateway. It goes into cards and notifications' links.",
    )


class NotifyOptions(PublicAddress):
    notify_url: Names = Field([], description="An Apprise URL, such as ntfys://ntfy.sh/TOPIC.")
    notify_after: Annotated[float, BeforeValidator(_zero_or_duration)] = Field(
        10, description="Announce only a prompt that has waited this long."
    )
    remind_every: Annotated[float, BeforeValidator(_zero_or_duration)] = Field(
        0, description="Remind of what still waits this often."
    )
    notify_private: bool = Field(False, description="Say that an agent waits, and not for what.")
    webhook_url: Names = Field([], description="Gets every status update, signed.")
    webhook_secret: SecretStr | None = Field(
        None, description="whsec_ and base64. Prefer the variable."
    )
    notify_runtime: Names = Field(
        [], description="Notify only of runtimes that match, as in 'ada-*'."
    )

    _split_urls = field_validator("notify_url", "webhook_url", mode="before")(split_lines)
    _split_globs = field_validator("notify_runtime", mode="before")(split_commas)


class NotifySettings(NotifyOptions, ServiceSettings):
    http_port: Port = Field(8083, description=HTTP_PORT)


class GatewayOptions(PublicAddress):
    gateway_token: SecretStr | None = Field(
        None, description="A bearer token that may do everything. Prefer the variable."
    )
    directory: Names = Field(
        [],
        description="A directory on the runtime's host in which clients may work. The first is"
        " the default. Without any, only the runtime's own is allowed.",
    )
    push_allow: Names = Field(
        [], description="Turns A2A push on, for URLs with this scheme, host, port and path prefix."
    )

    _split_prefixes = field_validator("push_allow", mode="before")(split_lines)
    _split_directories = field_validator("directory", mode="before")(split_commas)

    @field_validator("directory")
    @classmethod
    def _absolute(cls, paths: list[str]) -> list[str]:
        if not all(path.startswith("/") for path in paths):
            raise ValueError("give an absolute path")
        return list(map(posixpath.normpath, paths))

    @field_validator("gateway_token")
    @classmethod
    def _sendable(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]+", token.get_secret_value()):
            raise ValueError("use printable ASCII without spaces")
        return token


class GatewaySettings(GatewayOptions, ServiceSettings):
    http_port: Port = Field(8000, description="The port of A2A, /healthz, /readyz and /metrics.")
    runtime: str | None = Field(
        None, description="The runtime that gets prompts. Default: the only one, else `default`."
    )


class UpSettings(
    GatewayOptions,
    NotifyOptions,
    AcpOptions,
    ClaudeCodeOptions,
    CodexOptions,
    OpenCodeOptions,
    WorkerSettings,
):
    gateway_port: Port = Field(8000, description="The port of the A2A gateway, if installed.")
    opencode: Names = Field([], description=f"[NAME=]URL. {OPENCODE_URL}")
    acp: Names = Field([], description="[NAME=]COMMAND, in quotes. An ACP agent to run.")
    claude_code: bool = Field(False, description="Serve the hooks of Claude Code's terminals.")
    codex: bool = Field(False, description="Join the app server of Codex's terminals.")
    log_level: LogLevel = Field("warning", description=LOG_LEVEL)

    _split_runtimes = field_validator("opencode", "acp", mode="before")(split_lines)


AnySettings = TypeVar("AnySettings", bound=Settings)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def load(model: type[AnySettings], **given: Any) -> AnySettings:
    """Build settings from the values given, then the environment, then the defaults."""
    try:
        return model(**{name: value for name, value in given.items() if value not in (None, ())})
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        name, problem = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise SettingError(f"{flag(name)} (BRIDGE_{name.upper()}): {problem}") from None
