"""What a service keeps of the command line and the shell that install it, all as variables."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal

from interrupt_bridge import settings
from interrupt_bridge.autostart.env_file import NAME
from interrupt_bridge.errors import SettingError
from interrupt_bridge.serve.connectors import with_every_agent
from interrupt_bridge.settings import flag, variable
from interrupt_bridge.settings.services import ConnectSettings, UpSettings
from interrupt_bridge.settings.values import NOT_UTF8, is_garbled, split_lines

Command = Literal["up", "connect"]
Variables = dict[str, str]

FROM_SHELL = re.compile(
    r"LOGNAME|USER|LANG|LC_ALL|LC_CTYPE|XDG_(CONFIG|DATA|STATE|CACHE)_HOME|CLAUDE_CONFIG_DIR"
    r"|CODEX_HOME|OPENCODE_SERVER_(USERNAME|PASSWORD)|OTEL_\w+|(?i:(https?|all|no)_proxy)"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
"""Besides PATH and the settings. Any other variable is kept only if it is named."""


@cache
def model_of(command: Command) -> type[UpSettings] | type[ConnectSettings]:
    return with_every_agent(UpSettings) if command == "up" else with_every_agent(ConnectSettings)


def is_setting(name: str) -> bool:
    return name.upper().startswith("BRIDGE_")


def settings_in(variables: Variables, command: Command) -> UpSettings | ConnectSettings:
    known = list(map(variable, model_of(command).model_fields))
    for name in filter(is_setting, variables):
        if name not in known:
            hint = "".join(f": is it {each}?" for each in get_close_matches(name, known, 1, 0.8))
            raise SettingError(f"{name} is no setting of `{command}`{hint}")
    return settings.load_from(variables, model_of(command))


def of_settings(command: Command, saved: Variables, flags: Mapping[str, Any]) -> Variables:
    """The flags outrank this shell's variables, and those the saved ones."""
    model = model_of(command)
    earlier = saved | {name.upper(): value for name, value in os.environ.items() if value}
    flags = {name: value for name, value in flags.items() if value not in (None, ())}
    if foreign := sorted(flags.keys() - model.model_fields.keys()):
        raise SettingError(f"{flag(foreign[0])} is no setting of `{command}`")
    wanted = settings.load_from(earlier, model, **flags)
    variables = {}
    for name, field in model.model_fields.items():
        value, key = getattr(wanted, name), variable(name)
        if isinstance(value, Path):
            # The service has another directory, and perhaps another default.
            if name in wanted.model_fields_set or name == "state_dir":
                variables[key] = str(value)
        elif name in flags:
            by_line = any(getattr(each, "func", None) is split_lines for each in field.metadata)
            variables[key] = _as_text(flags[name], "\n" if by_line else ",")
        elif key in earlier:
            variables[key] = earlier[key]
    kept = settings_in(variables, command)
    for name in flags:
        if getattr(kept, name) != getattr(wanted, name):
            raise SettingError(f"{flag(name)}: a service cannot keep a comma or a line break here")
    return variables


def of_shell(saved: Variables, named: Sequence[str]) -> Variables:
    """All that is no setting. What was saved stays, unless this shell has another value."""
    variables = {name: value for name, value in saved.items() if not is_setting(name)}
    variables |= {name: v for name, v in os.environ.items() if v and FROM_SHELL.fullmatch(name)}
    for name in named:
        if not NAME.fullmatch(name):  # It may be NAME=SECRET, so it is not repeated.
            raise SettingError("--env takes only the name of a variable that this shell exports")
        if name not in os.environ:
            raise SettingError(f"--env: this shell does not export {name}")
        variables[name] = os.environ[name]
    variables["PATH"] = _lasting_path(saved.get("PATH", ""))
    for name, value in variables.items():
        if is_garbled(value):
            raise SettingError(f"{name}: {NOT_UTF8}")
    return variables


def environment(variables: Variables) -> Variables:
    """This process's, with the service's variables, and with no setting from anywhere else."""
    return {name: value for name, value in os.environ.items() if not is_setting(name)} | variables


def _as_text(value: object, separator: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return separator.join(value) if isinstance(value, list | tuple) else str(value)


def _lasting_path(saved: str) -> str:
    """This shell's, then what an earlier one had, then our folder, where `make` puts Redis."""
    folders = [*os.get_exec_path(), *saved.split(":"), str(Path(sys.executable).parent)]
    # fnm gives each shell a link of its own to Node's folder.
    lasting = (os.path.realpath(f) if "fnm_multishells" in f else f for f in folders)
    return ":".join(dict.fromkeys(folder for folder in lasting if folder.startswith("/")))
