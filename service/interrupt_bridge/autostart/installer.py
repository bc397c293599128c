"""Installs, restarts and removes the service. A plan can say what it would change."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from interrupt_bridge.agents.claude_code import hook_socket
from interrupt_bridge.agents.claude_code import install as hooks
from interrupt_bridge.agents.opencode import policy as opencode
from interrupt_bridge.autostart import env_file, files, preflight
from interrupt_bridge.autostart.files import Config, Record, Status
from interrupt_bridge.autostart.managers import STOP_SECONDS, Manager
from interrupt_bridge.autostart.variables import Variables
from interrupt_bridge.errors import BridgeError, SettingError

START_SECONDS = 60
NO_LINGER = (
    "The service runs only while you are logged in. To change that, run"
    " `sudo loginctl enable-linger $USER`."
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    manager: Manager
    config: Config
    record: Record
    variables: Variables
    hooks_file: Path | None = None
    """Claude Code's settings, if they are to have the hooks."""
    plugin_file: Path | None = None

    def changes(self) -> Iterator[str]:
        """It reads every file that `apply` would change, and so raises if one is unusable."""
        if self.hooks_file and self._lacks_hooks(self.hooks_file):
            yield f"Add the bridge's hooks to {self.hooks_file}"
        if self.plugin_file and _differs(self.plugin_file, opencode.plugin_source().encode()):
            yield f"Write OpenCode's plugin to {self.plugin_file}"
        saved = self.config.variables()
        if changed := [name for name, value in self.variables.items() if saved.get(name) != value]:
            yield f"Save in {self.config.env_file}, which only you can read: {', '.join(changed)}"
        if dropped := [name for name in saved if name not in self.variables]:
            yield f"Drop from {self.config.env_file}: {', '.join(dropped)}"
        if _differs(self.manager.file, self._definition()):
            yield f"Write {self.manager.file}, so that {self.manager.name} keeps it running"
        if self.manager.needs_linger():
            yield "Turn on lingering (`loginctl enable-linger`), so that it runs from boot"
        earlier = self.config.record()
        if not earlier or files.status_of(earlier).state == "stopped":
            yield f"Start `{self.record.command}` in {self.record.directory}"
        elif not self._runs_already():
            yield f"Restart the service, as `{self.record.command}` in {self.record.directory}"

    def apply(self, tell: Callable[[str], None]) -> Status:
        earlier, restart = self.config.record(), not self._runs_already()
        with _explained():
            record = self._with_what_to_undo(earlier)
            if restart:
                _stop(self.manager, earlier)
                _clear(earlier, keep_log=bool(earlier and earlier.log == record.log))
            # The record goes first, so that `remove` can undo a run that breaks off.
            self.config.save_record(record)
            env_file.write(self.config.env_file, self.variables)
            self._equip_agents()
            if self.manager.needs_linger():
                if self.manager.set_linger(True):
                    self.config.save_record(replace(record, linger=True))
                else:
                    tell(NO_LINGER)
            if restart:
                self.manager.file.parent.mkdir(parents=True, exist_ok=True)
                self.manager.file.write_bytes(self._definition())
                self.manager.file.chmod(0o644)  # launchd refuses one that a group can write.
                _start(self.manager, record)
        return _wait_until_running(record)

    def _definition(self) -> bytes:
        # -P keeps the files in the service's directory from being imported.
        program = [sys.executable, "-P", "-m", "interrupt_bridge"]
        command = [*program, "service", "run", str(self.config.folder)]
        return self.manager.definition(command, self.record.log)

    def _runs_already(self) -> bool:
        current = files.fingerprint(self.record, self.variables)
        is_same = files.status_of(self.record).fingerprint == current
        return is_same and not _differs(self.manager.file, self._definition())

    def _lacks_hooks(self, file: Path) -> bool:
        with _explained():
            return hooks.take_ours(hooks.read(file)) != hooks.hooks_for(_hook_folder(self.record))

    def _with_what_to_undo(self, earlier: Record | None) -> Record:
        """Hooks and a plugin that the person had installed before are theirs, and stay."""
        record = self.record
        if earlier:
            record = replace(
                record, linger=earlier.linger, hooks=earlier.hooks, plugins=earlier.plugins
            )
        if self.hooks_file and not hooks.has_ours(self.hooks_file):
            record = replace(record, hooks=record.hooks | {str(self.hooks_file)})
        if self.plugin_file and not self.plugin_file.exists():
            record = replace(record, plugins=record.plugins | {str(self.plugin_file)})
        return record

    def _equip_agents(self) -> None:
        if self.hooks_file:
            hooks.install(self.hooks_file, _hook_folder(self.record))
        if self.plugin_file:
            opencode.write_plugin(self.plugin_file)


def restart(manager: Manager, config: Config) -> Status:
    """A mistake in the settings leaves the running service alone."""
    record, variables = config.installed(), config.variables()
    preflight.check(record.command, variables, record)
    preflight.check_directories(record, variables)
    with _explained():
        _stop(manager, record)
        _clear(record, keep_log=True)
        _start(manager, record)
    return _wait_until_running(record)


def remove(manager: Manager, config: Config) -> Iterator[str]:
    """It says what it has done. The record goes last, so that it can be run again."""
    record = config.record()
    preflight.refuse_agents_shell(record)
    with _explained():
        if record or manager.file.exists():
            _stop(manager, record)
            manager.remove()
            _clear(record, keep_log=False)
            yield f"Stopped the service, and removed {manager.file}."
        if config.env_file.exists():
            config.env_file.unlink()
            yield f"Removed {config.env_file}."
        if record:
            yield from _undo(manager, record)
        config.record_file.unlink(missing_ok=True)
    with suppress(OSError):
        config.folder.rmdir()


def _undo(manager: Manager, record: Record) -> Iterator[str]:
    if record.linger and manager.set_linger(False):
        yield "Turned lingering off again."
    for file in sorted(record.plugins):
        Path(file).unlink(missing_ok=True)
        yield f"Removed {file}."
    for file in sorted(record.hooks):
        if hooks.remove(Path(file), _hook_folder(record)):
            yield f"Removed the hooks from {file}."


def _hook_folder(record: Record) -> Path:
    return hook_socket.folder_in(Path(record.state_dir))


def _start(manager: Manager, record: Record) -> None:
    # launchd would make the log readable by all.
    record.log.parent.mkdir(0o700, parents=True, exist_ok=True)
    record.log.touch(0o600)
    manager.start()


def _stop(manager: Manager, record: Record | None) -> None:
    manager.stop()
    if record and _wait(record, ("stopped",), STOP_SECONDS + 5).state != "stopped":
        raise BridgeError(f"the service does not stop: end process {files.status_of(record).pid}")


def _clear(record: Record | None, *, keep_log: bool) -> None:
    if record:
        logs = () if keep_log else (files.LOG_FILE, files.OLDER_LOG_FILE)
        for name in (files.STATUS_FILE, *logs):
            Path(record.state_dir, name).unlink(missing_ok=True)


def _wait_until_running(record: Record) -> Status:
    status = _wait(record, ("running", "failed"), START_SECONDS)
    if status.state != "running":
        cause = status.error or f"see {record.log}"
        raise BridgeError(f"the service is installed, and will keep trying to start: {cause}")
    return status


def _wait(record: Record, states: tuple[str, ...], seconds: float) -> Status:
    deadline = time.monotonic() + seconds
    while (status := files.status_of(record)).state not in states and time.monotonic() < deadline:
        time.sleep(0.05)
    return status


def _differs(file: Path, content: bytes) -> bool:
    with _explained():
        return not file.exists() or file.read_bytes() != content


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingError(f"cannot use {error.filename}: {error.strerror}") from None
