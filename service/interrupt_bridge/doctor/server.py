"""With --server: whether the gateway answers, and what the token may do there."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from interrupt_bridge.client.grants import Token
from interrupt_bridge.client.operations.over_http import OverHttp
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.findings import Finding
from interrupt_bridge.link.machine import Link
from interrupt_bridge.local import agent_shells
from interrupt_bridge.settings.services import DoctorSettings
from interrupt_contracts import api

EXPIRY_NOTICE = timedelta(days=7)


async def check(
    settings: DoctorSettings, names: Sequence[str]
) -> tuple[list[Finding], list[api.Runtime]]:
    """Also the runtimes that the token sees. `names` are those that this machine's would have."""
    findings: list[Finding] = []
    try:
        gateway = settings.gateway()
        assert gateway is not None
        async with OverHttp(*gateway, settings.stream_at_gateway()) as bridge:
            me = await bridge.me()
            findings += Finding("server", True, f"it answers at {settings.server}"), _of_token(me)
            if "connect" in me.can.values():
                return [*findings, *_of_names(me, names), await _of_link(*gateway)], []
            if "ask" in me.can.values():
                return findings, []
            if refusal := _in_agents_shell(settings):
                return [*findings, refusal], []
            doubts = (await bridge.doubts(api.Where())).streams
    except BridgeError as error:
        remedy = "Check --server and BRIDGE_TOKEN. On the server, `tokens list` shows the tokens."
        return [*findings, Finding("server", False, str(error), remedy)], []
    remedy = "Run `doctor` on the server, which says more."
    failures = [Finding("worker", False, doubt, remedy) for doubt in doubts]
    well = Finding("worker", True, "a worker reads each of the token's streams")
    return findings + (failures or [well]), me.runtimes


def _of_token(me: api.Me) -> Finding:
    rights = "; ".join(
        f"{right} on stream {stream!r}, for runtimes {', '.join(me.covers[stream])}"
        for stream, right in me.can.items()
    )
    text, remedy = f"{repr(me.name) if me.name else 'BRIDGE_GATEWAY_TOKEN'} can {rights}", ""
    if set(me.can.values()) == {"read"}:
        remedy = "It cannot answer. That takes a token from `tokens add NAME --can answer`."
    if me.expires_at:
        text += f", until {me.expires_at.astimezone():%Y-%m-%d %H:%M %Z}"
        if me.expires_at < datetime.now(UTC) + EXPIRY_NOTICE:
            remedy = f"It expires within a week: ask for a new one. {remedy}".strip()
    return Finding("token", True, text, remedy)


def _of_names(me: api.Me, names: Sequence[str]) -> list[Finding]:
    globs = next(iter(me.covers.values()))  # A link joins the token's first stream.
    token = Token(name=me.name, can="connect", runtimes=tuple(globs))
    remedy = f"With --runtime, choose a name that matches {', '.join(globs)}."
    return [
        Finding("token", False, f"it may not be the runtime {name!r}", remedy)
        for name in names
        if not token.covers(name)
    ]


async def _of_link(server: str, token: str) -> Finding:
    try:
        await Link(server, token).probe()
    except BridgeError as error:
        return Finding("link", False, str(error), "Have each proxy on the way pass WebSockets on.")
    return Finding("link", True, "the gateway takes this machine's WebSocket")


def _in_agents_shell(settings: DoctorSettings) -> Finding | None:
    try:
        agent_shells.refuse_if_served(settings.state_dir)
    except SettingError as error:
        return Finding("token", False, str(error), "Keep a person's token out of agents' shells.")
    return None
