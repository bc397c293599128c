"""What `setup` asks: each setting that no flag, variable or earlier run has decided."""

import os
import sys
from dataclasses import dataclass
from typing import Any

import click

from interrupt_bridge import settings
from interrupt_bridge.agents.kinds import KINDS, Kind
from interrupt_bridge.autostart import discovery
from interrupt_bridge.autostart.variables import Command, Variables
from interrupt_bridge.cli.output import say
from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings import ServerSettings, Settings, variable
from interrupt_bridge.settings.services import PublicAddress

OPENCODE_PASSWORD = "OPENCODE_SERVER_PASSWORD"


@dataclass
class Questions:
    flags: dict[str, Any]
    """The flags of `setup`. Each answer is added as if it had been a flag."""
    saved: Variables
    """The variables of an earlier run. An answer that has no flag is added here."""
    asks: bool
    """If false, nothing is asked and each question takes its default."""

    def where(self, *, is_first_run: bool) -> Command:
        if is_first_run and not self.value("server") and not self.value("redis_url"):
            question = "Your team's server, or Enter to run everything on this machine"
            self.flags["server"] = self._address(question, ServerSettings, "server")
        if self.flags["redis_url"] or not self.value("server"):
            return "up"
        if self.asks and not self.value("token"):
            self.flags["token"] = _secret("This machine's token, from `tokens add --can connect`")
        return "connect"

    def agents(self) -> None:
        for kind in KINDS:
            programs, chosen = discovery.installed(kind), self.value(kind.setting)
            if chosen is None:
                self._choose(kind, programs)
            elif kind.takes == "COMMAND":
                for command in programs:
                    if command.split()[0] not in str(chosen):
                        say(f"Found `{command}`, which --acp does not list.")
        has_password = self.saved.get(OPENCODE_PASSWORD) or os.environ.get(OPENCODE_PASSWORD)
        if self.asks and any(self.flags["opencode"]) and not has_password:
            self.saved[OPENCODE_PASSWORD] = _secret(f"OpenCode's {OPENCODE_PASSWORD}")

    def phone(self) -> None:
        """The gateway gets a fixed port, since the proxy in front of it names one."""
        if self.value("gateway_port") is None:
            self.flags["gateway_port"] = discovery.free_port()
        if self.value("http_port") is None:
            self.flags["http_port"] = 0
        port = str(self.value("gateway_port")).strip()
        if self.value("public_url") or not port.isdecimal():
            return
        if not (address := discovery.tailscale_address(int(port))):
            _explain_address(port)
            question = "That address, or Enter to go on"
            typed = self._address(question, PublicAddress, "public_url")
            address = typed or discovery.tailscale_address(int(port))
        self.flags["public_url"] = address

    def value(self, setting: str) -> Any:
        """None if nothing has decided it."""
        if self.flags.get(setting) not in (None, ()):
            return self.flags[setting]
        shell = {name.upper(): value for name, value in os.environ.items() if value}
        return (self.saved | shell).get(variable(setting))

    def _choose(self, kind: Kind, programs: list[str]) -> None:
        if not programs:
            return
        if kind.takes == "URL":
            say(
                f"Found `{programs[0]}`. The bridge follows its server, given as --{kind.name} URL."
            )
            if self.asks:
                self.flags[kind.setting] = (_optional("That URL, or Enter to leave it out"),)
        elif kind.takes == "COMMAND":
            question = "Found `{}`. Run it in the background, for work that you send it?"
            chosen = [each for each in programs if self._agrees(question.format(each))]
            self.flags[kind.setting] = tuple(chosen) or ("",)
        else:
            question = f"Found `{programs[0]}`. Show the prompts of its terminals?"
            self.flags[kind.setting] = self._agrees(question)

    def _agrees(self, question: str) -> bool:
        return not self.asks or click.confirm(question, default=True)

    def _address(self, question: str, model: type[Settings], setting: str) -> str | None:
        while self.asks and (typed := _optional(question)):
            address = typed if "://" in typed else f"https://{typed}"
            try:
                settings.load_from({}, model, **{setting: address})
            except SettingError as error:
                say(str(error))
            else:
                return address
        return None


def _explain_address(port: str) -> None:
    say(f"A phone needs an HTTPS address that leads to port {port} of this machine.")
    if discovery.has_tailscale():
        say(f"  In another terminal, run `tailscale serve --bg {port}`. Setup finds that address.")
    else:
        say(f"  With Tailscale on both, run `tailscale serve --bg {port}`.")
    say(f"  With a domain, run `caddy reverse-proxy --from DOMAIN --to 127.0.0.1:{port}`.")


def _optional(question: str) -> str:
    return str(click.prompt(question, default="", show_default=False)).strip()


def _secret(question: str) -> str:
    hidden = sys.stdin.isatty()
    return str(click.prompt(question, default="", show_default=False, hide_input=hidden)).strip()
