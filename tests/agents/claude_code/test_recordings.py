"""Recordings of Claude Code, played through the real hooks, connector and worker.

Where a recorded hook printed a decision, a person gives that answer in the bridge.
"""

import asyncio
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from interrupt_bridge.errors import AnswerError
from tests.agents.claude_code.hooks import Hooks, end, printed
from tests.support.promise import check_promise
from tests.support.rig import brief
from tests.support.waiting import until

FOLDER = Path(__file__).with_name("recordings")
WAITING = ("PermissionRequest", "Elicitation")
# How each prompt and task ends, and what each answer from the bridge is told.
EXPECTED = {
    "agent-killed": (["runtime_lost", "failed"], []),
    "agent-sighup": (["canceled", "canceled"], []),
    "always-rule": (["always", "completed"], ["taken"]),
    "default-timeout": (["canceled"], []),
    "elicitation-hook": (["once", "replied", "completed"], ["taken", "taken"]),
    "hook-allows": (["once", "completed"], ["taken"]),
    "hook-denies-with-message": (["reject", "completed"], ["taken"]),
    "late-always": (["reject", "completed", "canceled", "canceled"], ["AlreadyAnswered"]),
    "late-deny": (["replied", "completed"], ["AlreadyAnswered"]),
    "model-error": (["failed"], []),
    "parallel-reads": (["once", "reject", "completed"], ["taken", "taken"]),
    "plan-approved": (["once", "completed"], ["taken"]),
    "plan-denied": (["reject", "completed"], ["taken"]),
    "plugin-foreground-subagent": (["once", "completed"], ["taken"]),
    "question-hook-answers": (["replied", "completed"], ["taken"]),
    "question-hook-denies": (["rejected", "completed"], ["taken"]),
    "question-terminal-answers": (["replied", "completed"], []),
    "status-file": (["once", "completed"], []),
    "subagent-hook-allows": (["once", "completed"], ["taken"]),
    "subagent-stopped": (["canceled", "completed"], []),
    "terminal-allows": (["once", "completed"], []),
    "terminal-allows-command-fails": (["once", "completed"], []),
    "terminal-esc": (["canceled", "canceled"], []),
    "terminal-no": (["canceled", "canceled"], []),
    "terminal-no-with-message": (["reject", "completed"], ["AlreadyAnswered"]),
    "two-subagents-timeout": (["canceled", "canceled", "completed"], []),
}


class Replay:
    def __init__(self, hooks, name, people):
        self.hooks, self.name, self.people = hooks, name, people
        self.agent = subprocess.Popen(["sleep", "600"])
        self.waiting, self.answers = {}, []

    def run(self):
        for line in (FOLDER / f"{self.name}.jsonl").read_text().splitlines():
            self.step(json.loads(line))
        until(lambda: len(self.endings()) >= len(EXPECTED[self.name][0]))
        return self.endings(), [answer.result() for answer in self.answers]

    def step(self, step):
        call = step.get("call")
        if event := step.get("hook_in"):
            self.run_hook(call, event | {"session_id": self.name})
        elif output := step.get("hook_out"):
            self.answer(call, output["hookSpecificOutput"])
        elif "hook_signal" in step or "hook_connection" in step:
            self.lose_hook(call)
        elif step.get("note") == "SIGKILL to the agent":
            self.agent.kill()
        elif step.get("key") in ("Enter", "Escape"):
            self.status("busy")

    def run_hook(self, call, event):
        kind, shown = event["hook_event_name"], len(self.asked())
        if kind == "PermissionRequest" and "agent_id" not in event:
            self.status("waiting")
        elif not self.waiting:
            self.status("busy")
        if hook := self.hooks.start(event, CLAUDE_PID=str(self.agent.pid)):
            if kind in WAITING:
                self.waiting[call] = hook, until(lambda: self.asked()[shown:])[0]
            else:
                assert printed(hook) is None
        if kind == "Stop" and not event.get("background_tasks"):
            self.status("idle")

    def answer(self, call, recorded):
        hook, request = self.waiting.pop(call)
        said = recorded.get("decision", recorded)
        given = said.get("content") or said.get("updatedInput", {}).get("answers")
        if given:
            answer = {"answers": [[words] for words in given.values()]}
        elif said["behavior"] == "deny":
            answer = {"reply": "reject", "message": said["message"]}
        else:
            answer = {"reply": "always" if "updatedPermissions" in said else "once"}
        wait(self.answers)  # As a person would, which also fixes the order of the endings.
        self.answers.append(self.people.submit(asyncio.run, self.give(request, answer)))
        late = self.name.startswith(("late", "terminal"))
        assert printed(hook) == (None if late else {"hookSpecificOutput": recorded})

    async def give(self, request, answer):
        async with self.hooks.rig.client() as bridge:
            try:
                await bridge.answer(request, **answer, timeout=30)
            except AnswerError as error:
                return type(error).__name__
        return "taken"

    def lose_hook(self, call):
        hook, request = self.waiting.pop(call)
        end(hook)
        if self.name.startswith(("terminal", "late")):
            self.status("idle")
        elif self.name != "agent-sighup":
            until(lambda: any(f"resolved {request}" in line for line in self.briefs()))

    def status(self, word):
        self.hooks.set_status(self.agent.pid, word, time.time())

    def briefs(self):
        updates = self.hooks.rig.statuses()
        return [brief(each) for each in updates if each["statusUpdate"]["contextId"] == self.name]

    def asked(self):
        return [line.split()[-1] for line in self.briefs() if " asked " in line]

    def endings(self):
        lines = (line for line in self.briefs() if line not in ("working", "input-required"))
        return [line.split()[-1] for line in lines if " asked " not in line]

    def close(self):
        for hook, _ in self.waiting.values():
            end(hook)
        with self.agent:
            self.agent.kill()


@pytest.mark.usefixtures("waits_for_resolution")
def test_each_recording_ends_as_it_did_in_the_terminal(rig, tmp_path):
    assert {path.stem for path in FOLDER.iterdir()} == set(EXPECTED)
    rig.env["BRIDGE_TEST_DETAIL_SECONDS"] = 3
    rig.worker()
    (hooks := Hooks(rig, tmp_path)).connector("--hidden-wait", "1m")

    def play(name):
        replay = Replay(hooks, name, people)
        try:
            return replay.run()
        finally:
            replay.close()

    with ThreadPoolExecutor(3) as agents, ThreadPoolExecutor(6) as people:
        assert dict(zip(EXPECTED, agents.map(play, EXPECTED), strict=True)) == EXPECTED
    check_promise(rig.log())
    assert rig.dead() == []
