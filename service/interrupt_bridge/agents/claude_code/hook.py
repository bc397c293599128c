"""hook.py FOLDER [wait|EVENT]: what Claude Code runs for each hook. It tells the connector.

It runs three times for every tool call, so it imports next to nothing. If anything is amiss it
prints nothing, and the terminal asks as usual. `hook_socket.py` describes what is sent. A copy of
this file is what runs, so it can import nothing from the package.
"""

import _socket
import posix  # What `os` wraps, without the milliseconds that importing it takes.
import sys
import time

SOCKET = "hooks.sock"
SEND_SECONDS = 0.25
BUFFER_BYTES = 200 * 1024
"""What a busy connector need not read at once. The default of macOS is 8 KiB."""
SILENCE_SECONDS = 2.0
"""A connector that has hung must not keep a dialog off the screen."""
RETURN_SECONDS = 10.0
"""The same, for a connector that has had the request, and may only be paused or restarting."""
RETRY_SECONDS = 0.25
APPEAR_SECONDS = 3.0
MAX_EVENT_BYTES = 4 * 1024 * 1024
"""Of a larger event, only an outline is sent. That keeps the work in this session's own process."""
MAX_OUTLINED_BYTES = 64 * 1024 * 1024
VARIABLES = ("CLAUDE_PID", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")
AWAY = "away"
HALTED = "halted-"
"""Files in the folder that make more hooks wait for a decision. `HALTED` gets a process id."""
WAITS, REPEATS = b'{"bridge_hook":"waits",', b'{"bridge_hook":"again",'
"""How such a hook begins its event. They are equally long."""
STOPPED = "The user stopped this turn, through interrupt-bridge."
END_TURN: dict[str, object] = {"continue": False, "stopReason": STOPPED}
REFUSE_CALL: dict[str, object] = {
    "hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": STOPPED,
    }
}


def main(folder: str, role: str = "") -> None:
    event = sys.stdin.buffer.read(MAX_OUTLINED_BYTES)
    while sys.stdin.buffer.read(MAX_EVENT_BYTES):
        event = b""  # The connector counts it as lost.
    if posix.environ.get(b"CLAUDE_CODE_SESSION_ATTENDED") == b"0":
        return  # Under `-p` there is no dialog, and waiting would stall a script.
    values = [posix.environ.get(name.encode(), b"") for name in VARIABLES]
    halt = f"{folder}/{HALTED}{values[0].decode(errors='replace')}"
    is_halted = role not in ("", "wait") and posix.access(halt, posix.F_OK)
    is_away = role in ("Stop", "PostToolBatch") and posix.access(f"{folder}/{AWAY}", posix.F_OK)
    if is_halted or is_away:
        cap = posix.environ.get(b"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", b"")
        event = b'%s"bridge_cap":"%s",%s' % (WAITS, cap if cap.isdigit() else b"", event[1:])
    if len(event) > MAX_EVENT_BYTES:
        event = _outline(event)
    message = b"\0".join([b"%d" % len(event), *values, event])
    if role == "wait":
        _wait(folder, message, _Dialog(event, *values))
    elif not (is_halted or is_away):
        _send(folder, message, SEND_SECONDS)
    elif not _wait(folder, message, None) and is_halted:
        _keep_halt(role, event, halt)


def is_own_message(prompt: str) -> bool:
    """Claude Code begins a turn with such a message itself, as when a subagent ends."""
    import re

    return bool(re.match(r"<[a-z]+-(notification|message|reminder)[ >]", prompt))


def _keep_halt(event_name: str, event: bytes, mark: str) -> None:
    """A Stop holds without the connector too, until a person's next message."""
    import json

    if event_name == "PreToolUse":
        sys.stdout.write(json.dumps(REFUSE_CALL | END_TURN))
    elif event_name == "UserPromptSubmit" and not is_own_message(str(_parse(event).get("prompt"))):
        posix.unlink(mark)


def hides_dialog(event: dict[str, object], foreground_only: str) -> bool:
    """Whether the terminal shows nothing of this request for as long as its hook waits."""
    in_background = foreground_only.lower() not in ("1", "true", "yes", "on")
    is_form = event.get("hook_event_name") == "Elicitation"
    return is_form or (bool(event.get("agent_id")) and in_background)


class _Dialog:
    """Claude Code does not tell a hook that the person has said yes, but its status file does."""

    def __init__(self, event: bytes, pid: bytes, config: bytes, foreground_only: bytes) -> None:
        config = config or posix.environ.get(b"HOME", b"") + b"/.claude"
        self._file = b"%s/sessions/%s.json" % (config, pid)
        self._hidden = hides_dialog(_parse(event), foreground_only.decode(errors="replace"))
        self._appears_by = time.monotonic() + APPEAR_SECONDS
        self._since: object = None

    def is_on_screen(self) -> bool | None:
        """None if that cannot be told. Another dialog has another time in the status."""
        try:
            with open(self._file, "rb") as file:  # noqa: PTH123, since pathlib is slow to import
                status = _parse(file.read(MAX_EVENT_BYTES))
        except OSError:
            return None
        if self._hidden or "status" not in status:
            return None
        since = status.get("statusUpdatedAt") if status["status"] == "waiting" else None
        if time.monotonic() < self._appears_by:
            self._since = since
            return True
        return since is not None and since == self._since


def _wait(folder: str, message: bytes, dialog: _Dialog | None) -> bool:
    """Print the decision, or return False. A dialog on screen outlasts any outage of the bridge."""
    import select

    # Standard output closes when Claude Code is killed, and nothing else ends this process.
    output = select.poll()
    output.register(1, select.POLLHUP)  # macOS reports it only if asked.
    connector, reply, give_up_at = None, b"", 0.0
    while not output.poll(0):
        on_screen = dialog.is_on_screen() if dialog else None
        if connector is None and on_screen is False:
            return False
        try:
            connector = connector or _send(folder, message, SILENCE_SECONDS)
            if not (more := connector.recv(65536)):
                raise ConnectionError
            reply, give_up_at = (reply + more).lstrip(b"\n"), time.monotonic() + RETURN_SECONDS
            message = message.replace(b"\0" + WAITS, b"\0" + REPEATS)
        except OSError as error:
            if not on_screen and time.monotonic() > give_up_at:
                return False
            if not isinstance(error, TimeoutError):
                connector, reply = None, b""
                time.sleep(RETRY_SECONDS)
        if connector and reply.endswith(b"\0"):
            sys.stdout.buffer.write(reply[:-1])
            sys.stdout.buffer.flush()
            try:  # noqa: SIM105
                connector.send(b"!")
            except OSError:
                pass  # A connector that only lets the hook go has hung up.
            return True
    return False


def _send(folder: str, message: bytes, seconds: float) -> _socket.socket:
    posix.chdir(folder)  # A socket's path may only be about 100 bytes long.
    connector = _socket.socket(_socket.AF_UNIX)
    connector.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, BUFFER_BYTES)
    connector.settimeout(seconds)
    connector.connect(SOCKET)
    connector.sendall(message)
    return connector


def _parse(content: bytes) -> dict[str, object]:
    import json

    try:
        return dict(json.loads(content))
    except (ValueError, RecursionError, TypeError):
        return {}


def _outline(event: bytes) -> bytes:
    """Its ids and names, which still tell that a dialog is open or that a call has ended."""
    import json

    def short(fields: dict[str, object]) -> dict[str, object]:
        return {name: v for name, v in fields.items() if isinstance(v, str) and len(v) <= 4096}

    try:
        whole = json.loads(event)
        calls = list(map(short, whole.get("tool_calls", [])))
        return json.dumps(short(whole) | {"tool_calls": calls, "too_large": True}).encode()
    except (ValueError, RecursionError, AttributeError, TypeError):
        return b""


if __name__ == "__main__":
    try:  # noqa: SIM105, since contextlib takes milliseconds to import
        main(*sys.argv[1:])
    except OSError:
        pass
