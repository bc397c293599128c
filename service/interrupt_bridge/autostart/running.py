"""The process that the service manager starts. It prints neither the token nor the updates."""

import asyncio
import logging
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import uvloop

from interrupt_bridge.autostart import files, variables
from interrupt_bridge.autostart.files import Config, Record, Status
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.local import state_files
from interrupt_bridge.local.state_files import StateFile
from interrupt_bridge.serve import connect, logs, up
from interrupt_bridge.serve.process import Process, serve
from interrupt_bridge.settings.services import ConnectSettings, UpSettings

log = logging.getLogger(__name__)

RETRY_SECONDS = 20
"""After an error that a quick restart would only repeat, such as a revoked token."""
MAX_LOG_BYTES = 2 * 1024 * 1024
LOG_CHECK_SECONDS = 60


def run(config: Config) -> None:
    record = config.installed()
    folder = Path(record.state_dir)
    with (
        state_files.opened(folder, files.LOG_FILE) as log_file,
        state_files.opened(folder, files.STATUS_FILE) as status_file,
    ):
        status_file.lock(wait=True)
        report = partial(_report, status_file)
        report(state="starting")
        for descriptor in (1, 2):
            os.dup2(log_file.descriptor, descriptor)
        rotate(log_file)
        try:
            uvloop.run(_serve(config, record, log_file, report))
        except BridgeError as error:
            with logs.written("error"):
                log.error("the service cannot run", extra={"cause": str(error)})
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            report(state="failed", error=str(error)[:1000])
            time.sleep(RETRY_SECONDS)
            sys.exit(1)
        except Exception:  # Python's own report has the message, which could quote a prompt.
            with logs.written("error"):
                log.exception("the service has crashed")
            sys.exit(1)


def rotate(log_file: StateFile) -> None:
    """By a copy, since launchd and our own descriptors hold the file open."""
    if log_file.size() > MAX_LOG_BYTES:
        with suppress(OSError):
            shutil.copy(log_file.path, log_file.path.with_name(files.OLDER_LOG_FILE))
        log_file.write("")


def _report(file: StateFile, **fields: object) -> None:
    status = msgspec.convert(fields | {"pid": os.getpid()}, Status)
    file.write(msgspec.json.encode(status).decode())


async def _serve(
    config: Config, record: Record, log_file: StateFile, report: Callable[..., None]
) -> None:
    saved = config.variables()
    try:
        config.env_file.chmod(0o600)  # An editor may have saved it as a new file.
        os.chdir(record.directory)
    except OSError as error:
        raise SettingError(
            f"{error.filename}: {error.strerror}. Install the service again"
        ) from None
    environment = variables.environment(saved)
    os.environ.clear()
    os.environ.update(environment)

    async def role(process: Process, settings: UpSettings | ConnectSettings) -> None:
        places = {}
        if isinstance(settings, UpSettings):
            places = (await up.assemble(process, settings, with_demo=False, restored=False)).places
        else:
            await connect.run(process, settings)
        process.jobs.append(partial(_keep_short, log_file))
        report(
            state="running",
            inbox=places.get("Inbox", "").partition("#")[0] or None,
            ready_url=places.get("Health"),
            fingerprint=files.fingerprint(record, saved),
        )

    await serve(variables.settings_in(saved, record.command), role)


async def _keep_short(log_file: StateFile) -> None:
    while True:
        await asyncio.sleep(LOG_CHECK_SECONDS)
        rotate(log_file)
