"""The settings of the long-running commands, and of those that set them up or check them."""

import posixpath
import re
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from interrupt_bridge.local.state_files import SHORTEST_TOKEN
from interrupt_bridge.machine import LOOPBACK_HOSTS
from interrupt_bridge.settings import (
    AskerSettings,
    Delay,
    JoiningSettings,
    Lines,
    Names,
    PersonSettings,
    RedisSettings,
    Seconds,
    ServerSettings,
    Settings,
    StateSettings,
)
from interrupt_bridge.settings import values as setting_values
from interrupt_bridge.settings.values import split_all_commas
from interrupt_contracts.events import MAX_ID_LENGTH, RUNTIME_NAME

DAY = 86400
SHORTEST_LOCAL_TOKEN = 10
HTTP_PORT = "The port of /healthz, /readyz and /metrics."
LOG_LEVEL = "The least severe log lines to write."

Port = Annotated[int, Field(ge=0, le=65535)]
LogLevel = Literal["debug", "info", "warning", "error"]
Globs = Annotated[list[str], BeforeValidator(split_all_commas)]
NoticeKinds = Annotated[
    list[Literal["asked", "finished", "failed", "offline"]],
    BeforeValidator(lambda names: [name.lower() for name in names]),
    BeforeValidator(split_all_commas),
]


class LogSettings(Settings):
    log_level: LogLevel = Field("info", description=LOG_LEVEL)


class ServiceSettings(LogSettings, RedisSettings):
    http_host: str = Field(
        "127.0.0.1", min_length=1, max_length=253, description="Where to serve HTTP."
    )
    http_port: Port = Field(8080, description=HTTP_PORT)


class WorkerSettings(ServiceSettings):
    channel: str = Field(
        "a2a-status-updates",
        min_length=1,
        max_length=MAX_ID_LENGTH,
        description="Where status updates are published.",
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
    history_bytes: Annotated[ByteSize, BeforeValidator(setting_values.size)] = Field(
        ByteSize(256 * 1024 * 1024),
        gt=0,
        description="The most memory that a stream's history may take, such as 500MB or 1GiB.",
    )


class NamedRuntimeSettings(AskerSettings):
    runtime: str | None = Field(
        None, pattern=RUNTIME_NAME, description="This runtime's name. Default: USER-HOST-AGENT."
    )


class ConnectorSettings(NamedRuntimeSettings, ServiceSettings):
    """An agent's command adds the `Options` of its folder."""


class ProxySettings(NamedRuntimeSettings, JoiningSettings):
    """For `acp-proxy`."""


class PublicAddress(Settings):
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^/@\s]+(/\S*)?$",
        description="Where people reach the gateway. It goes into cards and notifications' links.",
    )

    _has_a_host = field_validator("public_url")(setting_values.with_host)


class PairSettings(PublicAddress, RedisSettings):
    pass


class NoticeOptions(PublicAddress):
    """What people are told of: by the notifier, and by the gateway's Web Push."""

    notify_on: NoticeKinds = Field(
        [],
        description="asked, finished, failed or offline. Default: all four, with finished only for"
        " a task that was begun through the bridge.",
    )
    notify_after: Delay = Field(10, description="Announce only a prompt that has waited this long.")
    remind_every: Annotated[float, BeforeValidator(setting_values.period)] = Field(
        0, description="Remind of what still waits this often."
    )
    notify_private: bool = Field(
        False, description="Say that an agent waits, and not which, or for what."
    )
    notify_runtime: Globs = Field(
        [], description="Notify only of runtimes that match, as in 'ada-*'."
    )


class NotifyOptions(NoticeOptions):
    notify_url: Lines = Field([], description="An Apprise URL, such as ntfys://ntfy.sh/TOPIC.")
    notify_details: bool = Field(
        False, description="Also send a prompt's summary line, or the agent's last words."
    )
    webhook_url: Lines = Field([], description="Gets every status update, signed.")
    webhook_secret: SecretStr | None = Field(
        None, description="whsec_ and at least 24 bytes in base64. Prefer the variable."
    )


class NotifySettings(NotifyOptions, ServiceSettings):
    http_port: Port = Field(8083, description=HTTP_PORT)


class GatewayOptions(NoticeOptions):
    gateway_token: SecretStr | None = Field(
        None, description="A bearer token that may do everything. Prefer the variable."
    )
    directory: Names = Field(
        [],
        description="A directory on the runtime's host in which clients may work. The first is"
        " the default. Without any, only the runtime's own is allowed.",
    )
    push_allow: Lines = Field(
        [], description="Turns A2A push on, for URLs with this scheme, host, port and path prefix."
    )
    web_push_allow: Lines = Field(
        [], description="The start of the URLs of a Web Push service, besides the browsers' own."
    )

    @field_validator("directory")
    @classmethod
    def _absolute(cls, paths: list[str]) -> list[str]:
        if not all(path.startswith("/") for path in paths):
            raise ValueError("give an absolute path")
        return list(map(posixpath.normpath, paths))

    @field_validator("gateway_token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if token is None:
            return None
        if not re.fullmatch(r"[!-~]+", token.get_secret_value()):
            raise ValueError("use printable ASCII without spaces")
        on_loopback = info.data.get("http_host") in LOOPBACK_HOSTS
        local = on_loopback and not info.data.get("public_url")
        if len(token) < (shortest := SHORTEST_LOCAL_TOKEN if local else SHORTEST_TOKEN):
            raise ValueError(f"use {shortest} characters or more, as from `openssl rand -hex 24`")
        return token


class GatewaySettings(GatewayOptions, ServiceSettings):
    http_port: Port = Field(8000, description="The port of A2A, /healthz, /readyz and /metrics.")
    runtime: str | None = Field(
        None, description="The runtime that gets prompts. Default: the only one, else `default`."
    )


TAKE_MESSAGES = "Let those who can send give messages to Claude Code's and Codex's sessions."


class MessageOptions(Settings):
    take_messages: bool = Field(False, description=TAKE_MESSAGES)


class AgentOptions(MessageOptions):
    """`serve.connectors` adds each agent's flag and options."""

    runtime: str | None = Field(None, pattern=RUNTIME_NAME, description="The first agent's name.")


class ConnectSettings(AgentOptions, ServerSettings, StateSettings, LogSettings):
    pass


class DoctorSettings(AgentOptions, NotifyOptions, PersonSettings):
    pass


class UpSettings(AgentOptions, GatewayOptions, NotifyOptions, WorkerSettings):
    gateway_port: Port = Field(8000, description="The port of the A2A gateway, if installed.")
    take_messages: bool = Field(True, description=TAKE_MESSAGES)
    log_level: LogLevel = Field("warning", description=LOG_LEVEL)


class SetupSettings(AgentOptions, ServerSettings, PublicAddress, StateSettings):
    """The flags of `setup`. It also keeps any other BRIDGE_* variable of `up` or `connect`."""

    redis_url: SecretStr | None = Field(None, description="A Redis to use, and not a private one.")
    take_messages: bool = Field(
        default_factory=bool, description=f"{TAKE_MESSAGES} Default: on, unless with --server."
    )
    gateway_port: Port | None = Field(
        None, description="The inbox's port on loopback. Default: 8470, or the next free one."
    )
