"""Stop, for Claude Code: no tool runs until a person's next message.

Nothing outside can interrupt its turn, so the hooks refuse each call. A file marks the process as
halted, which lets a hook refuse by itself if the connector does not answer.
"""

from interrupt_bridge.agents.claude_code import session_files
from interrupt_bridge.agents.claude_code.away import Away
from interrupt_bridge.agents.claude_code.hook import END_TURN, HALTED, REFUSE_CALL, STOPPED
from interrupt_bridge.agents.claude_code.hook_socket import Hook
from interrupt_bridge.agents.kit.json_fields import text

ASK_TO_END = f"{STOPPED} Call no more tools. End your turn now, and wait for the next message."
MOST_REQUESTS = 2
"""How often the model is asked to end its turn, before the turn is ended for it."""


class Halt:
    def __init__(self, away: Away, pid: int | None) -> None:
        self._away = away
        self._mark = away.folder / f"{HALTED}{pid or ''}"
        self._requests = 0

    def __bool__(self) -> bool:
        return self._mark.exists()

    def begin(self) -> None:
        self._mark.touch()
        self._requests = 0

    def lift(self) -> None:
        self._mark.unlink(missing_ok=True)

    def refuse(self, hook: Hook) -> None:
        """Give the hook the decision that stops its step."""
        # No `Stop` hook follows a turn that a hook has ended, so nothing could wait for a reply.
        asks = self._away.takes_replies and self._requests < MOST_REQUESTS
        ending = {} if asks and not text(hook.event, "agent_id") else END_TURN
        match hook.event["hook_event_name"]:
            case "PreToolUse":
                hook.decide(REFUSE_CALL | ending)
            case "PermissionRequest":
                hook.decide_event({"decision": {"behavior": "deny", "message": STOPPED}})
            case "Elicitation":
                hook.decide_event({"action": "cancel"})
            case "PostToolBatch" if ending:
                hook.decide(ending)
            case "PostToolBatch":
                self._requests += 1
                hook.decide_event({"additionalContext": ASK_TO_END}, systemMessage=STOPPED)


def forget_ended_processes(away: Away) -> None:
    for mark in away.folder.glob(f"{HALTED}*"):
        if not session_files.is_alive(session_files.process_id(mark.name.removeprefix(HALTED))):
            mark.unlink(missing_ok=True)
