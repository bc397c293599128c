"""What systemd and launchd are given, and how the log is kept."""

import json
import logging
import os
import plistlib
import subprocess
import sys

import pytest

from interrupt_bridge.autostart import managers, running
from interrupt_bridge.local import state_files
from interrupt_bridge.serve.logs import JsonFormatter


@pytest.mark.live
@pytest.mark.linux
def test_systemd_reads_the_unit_and_its_odd_paths_as_meant(tmp_path):
    (folder := tmp_path / "José 100% $home").mkdir()
    (program := folder / "python").symlink_to(sys.executable)
    unit = tmp_path / "interrupt-bridge.service"
    unit.write_bytes(managers.Systemd().definition([str(program), 'a"b\\c%h'], tmp_path))
    # It only parses, and reaches no manager.
    env = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR"), str(tmp_path)) | {"PATH": os.defpath}
    verify = ["systemd-analyze", "--user", "verify", unit]
    done = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr
    shown = subprocess.run(verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True)
    assert rb'"a\"b\\c%h"' in shown.stdout


def test_launchd_starts_it_at_login_and_after_a_crash(tmp_path):
    agent = plistlib.loads(managers.Launchd().definition(["/a <&> b", "run"], tmp_path / "log"))
    assert managers.Launchd().file.name == f"{agent['Label']}.plist"
    assert agent["ProgramArguments"] == ["/a <&> b", "run"]
    assert agent["RunAtLoad"] is agent["KeepAlive"] is True


def test_a_long_log_is_set_aside_and_stays_private(tmp_path):
    with state_files.opened(tmp_path, "service.log") as log:
        log.write("x" * running.MAX_LOG_BYTES)
        running.rotate(log)
        os.write(log.descriptor, b"y")
        running.rotate(log)
        os.write(log.descriptor, b"new")
    assert log.path.read_text() == "new"
    older = (tmp_path / "service.log.1").stat()
    assert (older.st_size, older.st_mode & 0o777) == (running.MAX_LOG_BYTES + 1, 0o600)


@pytest.mark.parametrize(
    "message",
    [
        "Task exception was never retrieved\nfuture: <Task exception=KeyError('rm -rf')>",
        "Exception in callback heard('rm -rf')",
    ],
)
def test_asyncios_reports_quote_no_value(message):
    record = logging.makeLogRecord({"name": "asyncio", "msg": message})
    logged = json.loads(JsonFormatter().format(record))["message"]
    assert logged.startswith(message[:20])
    assert "rm -rf" not in logged
