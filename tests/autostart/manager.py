"""manager.py FOLDER PROGRAM ARGUMENT...: stands in for systemctl, loginctl and launchctl.

It runs the command that the unit or the property list names, with a bare environment as they do,
and again when that ends. FOLDER has its state. A file `refuse-VERB` there fails that verb.
"""

import fcntl
import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

FOLDER, PROGRAM = Path(sys.argv[1]), sys.argv[2]
WORDS = [word for word in sys.argv[3:] if not word.startswith("--")]
ENABLED, LINGER, PID, UNLOADING = (FOLDER / n for n in ("enabled", "linger", "pid", "unloading"))


def command_in(file):
    if file.suffix == ".plist":
        return plistlib.loads(file.read_bytes())["ProgramArguments"]
    line = re.search(r"^ExecStart=(.*)", file.read_text(), re.MULTILINE)[1]
    words = shlex.split(line.replace("%%", "%"))
    return [words[0], *(word.replace("$$", "$") for word in words[1:])]


def start(file):
    if not PID.exists():
        with (FOLDER / "journal").open("a") as journal:
            supervisor = subprocess.Popen(
                [sys.executable, __file__, FOLDER, "supervise", file],
                env={name: os.environ[name] for name in ("HOME", "PATH")},
                cwd="/",
                stdout=journal,
                stderr=journal,
                start_new_session=True,
            )
        PID.write_text(str(supervisor.pid))


def supervise(file):
    lock = (FOLDER / "lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while True:
        with subprocess.Popen(command_in(file), env=os.environ | {"PATH": "/nowhere"}) as service:
            try:
                service.wait()
            finally:
                service.terminate()
        time.sleep(0.2)


def stop():
    if not PID.exists():
        sys.exit(3)
    os.kill(int(PID.read_text()), signal.SIGTERM)
    PID.unlink()


def main():
    with (FOLDER / "calls").open("a") as calls:
        print(PROGRAM, *WORDS[:1], file=calls)
    if (FOLDER / f"refuse-{WORDS[0]}").exists():
        sys.exit("Access denied")
    match PROGRAM, *WORDS:
        case "systemctl", "show" | "daemon-reload" | "reset-failed", *_:
            assert "--user" in sys.argv
        case "systemctl", "enable", file:
            ENABLED.write_text(file)
        case "systemctl", "disable", "interrupt-bridge.service":
            ENABLED.unlink()
        case "systemctl", "start", "interrupt-bridge.service":
            start(ENABLED.read_text())
        case "systemctl", "stop", "interrupt-bridge.service":
            stop()
            fcntl.flock((FOLDER / "lock").open("w"), fcntl.LOCK_EX)
        case "loginctl", "show-user", _:
            print("yes" if LINGER.exists() else "no")
        case "loginctl", "enable-linger", _:
            LINGER.touch()
        case "loginctl", "disable-linger", _:
            LINGER.unlink()
        case "launchctl", "print", domain:
            assert domain == f"gui/{os.getuid()}"
        case "launchctl", "bootout", _:  # It returns at once, and the label stays taken a while.
            stop()
            UNLOADING.touch()
        case "launchctl", "bootstrap", _, file:
            if UNLOADING.exists() or PID.exists():
                UNLOADING.unlink(missing_ok=True)
                sys.exit(5)
            start(file)
        case _:
            sys.exit(f"unknown: {sys.argv[2:]}")


supervise(Path(sys.argv[3])) if PROGRAM == "supervise" else main()
