"""A reference model of the lifecycle rules: plain objects in memory, and no clock.

It imports nothing from the code under test, so that a run can be checked with
`normalize(log) == expected_updates(entries)`. It knows no retention and no deadline, and
`task.ended` can name a task only by its producer's id.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tests.support.promise import Update, check_promise, normal_form, normalize

__all__ = ["check_promise", "expected_updates", "normalize"]

RESOLUTIONS = {
    "permission.replied": ("permission", "replied"),
    "question.replied": ("question", "replied"),
    "question.rejected": ("question", "rejected"),
    "request.expired": (None, "expired"),
}
SESSION_EVENTS = {
    *("permission.asked", "question.asked", "task.started", "task.ended"),
    *(f"session.{name}" for name in ("created", "updated", "deleted", "status", "idle", "error")),
}


def expected_updates(entries: Iterable[Mapping[Any, Any]]) -> list[Update]:
    """The status updates that clean stream entries give, in the form of `normalize`."""
    model = Model()
    for entry in entries:
        model.apply({_text(name): _text(value) for name, value in entry.items()})
    return normal_form(model.updates)


class DeadLetter(Exception):
    pass


@dataclass(eq=False)
class Session:
    runtime: str
    id: str
    context: str | None = None
    parent: Session | None = None
    descendants: list[Session] = field(default_factory=list)
    task: Task | None = None
    busy: bool = False
    idle: bool = False
    stopped: bool = False

    def lineage(self) -> list[Session]:
        return [self, *(self.parent.lineage() if self.parent else [])]

    def tree(self) -> list[Session]:
        return [*self.descendants, self]

    def tasks(self) -> list[Task]:
        """Open tasks. A subagent has one only if it began it before its parent was known."""
        return [member.task for member in self.tree() if member.task]


@dataclass(eq=False)
class Task:
    id: object
    root: Session
    context: str
    opened_with: str | None
    pending: list[Prompt] = field(default_factory=list)
    sequence: int = 0
    saw_busy: bool = False
    ignores_idle: bool = False
    error: str | None = None
    just_resolved: bool = False
    retried: set[str] = field(default_factory=set)
    unanswered: int = 0
    steps: list[Update] = field(default_factory=list)


@dataclass(eq=False)
class Prompt:
    id: str
    type: str
    session: Session
    task: Task


class Model:
    def __init__(self) -> None:
        self.updates: list[Update] = []
        self.sessions: dict[tuple[str, str], Session] = {}
        self.prompts: dict[tuple[str, str], Prompt] = {}
        self.early: dict[tuple[str, str], tuple[str | None, str | None, Update]] = {}
        self.applied: set[tuple[str, str]] = set()
        self.task_ids: set[object] = set()
        self.steps: set[tuple[str, str]] = set()

    def apply(self, entry: dict[str, str]) -> None:
        event, runtime = json.loads(entry["event"]), entry.get("runtime", "default")
        if (runtime, event.get("id")) in self.applied:
            return
        kind, properties = event["type"].replace(".v2.", "."), event.get("properties", {})
        try:
            if kind in RESOLUTIONS:
                session = self.resolution(runtime, kind, properties)
            elif kind == "message.part.updated":
                session = None
                self.part(self.session(runtime, properties["sessionID"]), properties["part"])
            else:
                session = self.session_event(runtime, kind, properties, entry)
        except DeadLetter:
            return
        if "id" in event:
            self.applied.add((runtime, event["id"]))
        for task in session.lineage()[-1].tasks() if session else []:
            self.settle(task)

    def session(self, runtime: str, name: str) -> Session:
        if (runtime, name) not in self.sessions:
            self.sessions[runtime, name] = Session(runtime, name)
        return self.sessions[runtime, name]

    def part(self, session: Session, part: Update) -> None:
        task, key = session.task or session.lineage()[-1].task, (session.runtime, part["id"])
        if task and part["type"] == "step-finish" and key not in self.steps:
            self.steps.add(key)
            task.steps.append(part)

    def resolution(self, runtime: str, kind: str, properties: Update) -> Session | None:
        (wanted_type, resolution), key = RESOLUTIONS[kind], (runtime, properties["requestID"])
        outcome = {"resolution": resolution} | {k: properties.get(k) for k in ("reply", "reason")}
        prompt, session_id = self.prompts.get(key), properties.get("sessionID")
        if prompt is None:
            self.early.setdefault(key, (wanted_type, session_id, outcome))
            return None
        if prompt not in prompt.task.pending:
            return None
        if wanted_type not in (None, prompt.type) or session_id not in (None, prompt.session.id):
            raise DeadLetter
        self.resolve(prompt, outcome)
        return prompt.session

    def session_event(
        self, runtime: str, kind: str, properties: Update, entry: dict[str, str]
    ) -> Session | None:
        if kind not in SESSION_EVENTS:
            return None
        info = properties.get("info", {})
        name = properties.get("sessionID") or info.get("id")
        if not (name := name or entry.get("context_id") or entry.get("task_id")):
            return None
        session, task_id = self.session(runtime, name), entry.get("task_id")
        if kind == "session.status":
            kind = "session." + properties["status"]["type"]
        if kind == "session.error" and properties["error"]["name"] == "MessageAbortedError":
            kind = "session.aborted"

        if kind in ("permission.asked", "question.asked"):
            if known := self.prompts.get((runtime, properties["id"])):
                if known.session is not session or not kind.startswith(known.type):
                    raise DeadLetter
                return None
        elif kind in ("session.created", "session.updated") and info.get("parentID"):
            self.link(session, self.session(runtime, info["parentID"]))
        root = session.lineage()[-1]
        if kind != "task.ended" and (session is root or not root.context):
            root.context = entry.get("context_id", root.context)

        match kind:
            case "permission.asked" | "question.asked":
                self.ask(session, properties["id"], kind.partition(".")[0], task_id)
            case "session.busy" | "session.retry":
                self.busy(session, task_id, properties["status"].get("message"))
            case "task.started" if not session.parent:
                session.stopped, before = False, session.task
                if (task := self.task_for(session, task_id, announce=True)) is not before:
                    task.ignores_idle, session.idle, session.busy = True, False, False
            case "session.error" if session.task:
                session.task.error = properties["error"]["data"]["message"]
                session.task.ignores_idle = False
            case "session.idle":
                self.idle(session)
            case "session.aborted" | "session.deleted":
                self.cancel(session, deleted=kind == "session.deleted")
            case "task.ended":
                self.ended(root, properties)
        return session

    def ended(self, root: Session, properties: Update) -> None:
        for task in [t for t in root.tasks() if t.opened_with == properties["taskID"]][:1]:
            state, reason = properties["state"], properties.get("reason", "turn_ended")
            message = properties.get("message") or task.error or reason
            self.end(task, state, reason, message if state == "failed" else None)
            for member in root.tree() if task.root is root else []:
                member.busy = False

    def link(self, child: Session, parent: Session) -> None:
        if child.parent:
            return
        if child in parent.lineage():
            raise DeadLetter
        child.parent = parent
        for ancestor in parent.lineage():
            ancestor.descendants += child.tree()

    def ask(self, session: Session, request: str, kind: str, task_id: str | None) -> None:
        root, key = session.lineage()[-1], (session.runtime, request)
        task = self.task_for(root, task_id, announce=False)
        task.ignores_idle = session.idle = False
        if session.task:
            session.task.ignores_idle = False
        prompt = self.prompts[key] = Prompt(request, kind, session, task)
        task.pending.append(prompt)
        self.publish(task, "input-required", prompt, phase="asked")
        if root.stopped:
            self.end(task, "canceled", "canceled")
        elif early := self.early.pop(key, None):
            wanted_type, session_id, outcome = early
            if wanted_type in (None, kind) and session_id in (None, session.id):
                self.resolve(prompt, outcome)

    def busy(self, session: Session, task_id: str | None, error: str | None) -> None:
        session.busy, session.idle = True, False
        if not session.parent:
            session.stopped = False
            self.task_for(session, task_id, announce=True)
        if task := session.task:
            task.saw_busy, task.ignores_idle, task.error = True, False, error
        if (
            error
            and (task := session.task or session.lineage()[-1].task)
            and error not in task.retried
        ):
            task.retried.add(error)
            state = "input-required" if task.pending else "working"
            self.publish(task, state, message=f"Retrying: {error}")

    def idle(self, session: Session) -> None:
        if session.task and session.task.ignores_idle:
            return
        session.busy, session.idle = False, True
        for task in session.lineage()[-1].tasks():
            self.expire(task, [session], "turn_ended")

    def cancel(self, session: Session, deleted: bool) -> None:
        tree = session.tree()
        for member in tree:
            member.busy = False
        if not session.parent and (deleted or (session.task and session.task.saw_busy)):
            session.stopped = True
        for task in session.lineage()[-1].tasks():
            self.expire(task, tree, "canceled")
            if task.root in tree:
                self.end(task, "canceled", "canceled")

    def task_for(self, root: Session, task_id: str | None, announce: bool) -> Task:
        if root.task and task_id in (None, root.task.opened_with, root.task.id):
            return root.task
        if root.task:
            self.end(root.task, "completed", "turn_ended")
        own_id = task_id if task_id and task_id not in self.task_ids else object()
        self.task_ids.add(own_id)
        root.task = Task(own_id, root, root.context or root.id, task_id)
        if announce:
            self.publish(root.task, "working")
        return root.task

    def expire(self, task: Task, askers: list[Session], reason: str) -> None:
        for prompt in [prompt for prompt in task.pending if prompt.session in askers]:
            self.resolve(prompt, {"resolution": "expired", "reason": reason})

    def resolve(self, prompt: Prompt, outcome: Update) -> None:
        prompt.task.pending.remove(prompt)
        prompt.task.just_resolved = True
        prompt.task.unanswered += outcome.get("reason") == "deadline"
        self.publish(prompt.task, "working", prompt, phase="resolved", **outcome)

    def settle(self, task: Task) -> None:
        root = task.root
        waits = any(other.pending for other in root.tasks()) or any(s.busy for s in root.tree())
        if root.idle and not waits:
            self.end(task, "completed" if task.error is None else "failed", message=task.error)
        elif task.just_resolved and task.pending:
            self.publish(task, "input-required")
        task.just_resolved = False

    def end(
        self, task: Task, state: str, reason: str | None = None, message: str | None = None
    ) -> None:
        for prompt in list(task.pending):
            self.resolve(prompt, {"resolution": "expired", "reason": reason})
        if task.unanswered:
            many = f"{task.unanswered} prompts went unanswered until their deadlines."
            note = many if task.unanswered > 1 else "A prompt went unanswered until its deadline."
            message = "\n".join(filter(None, [message, note]))
        self.publish(task, state, message=message, usage=_usage(task.steps))
        task.root.task = None

    def publish(self, task: Task, state: str, prompt: Prompt | None = None, **more: Any) -> None:
        task.sequence += 1
        if prompt:
            subagent = None if prompt.session is task.root else prompt.session.id
            more |= {"request_id": prompt.id, "type": prompt.type, "subagent": subagent}
        self.updates.append(
            {
                "task": task.id,
                "context": task.context,
                "runtime": task.root.runtime,
                "session": task.root.id,
                "sequence": task.sequence,
                "state": state,
                "producer_task_id": None if task.id == task.opened_with else task.opened_with,
                **more,
            }
        )


def _usage(steps: list[Update]) -> Update | None:
    usage: Update = {}
    for step in steps:
        tokens = dict(step["tokens"])
        cache = tokens.pop("cache", {})
        tokens.setdefault("total", sum([*tokens.values(), *cache.values()]))
        for name, count in (tokens | cache).items():
            sums = usage.setdefault("cache_tokens", {}) if name in cache else usage
            sums[f"{name}_tokens"] = sums.get(f"{name}_tokens", 0) + count
    if costs := [step["cost"] for step in steps if step.get("cost") is not None]:
        usage["cost"] = round(sum(costs), 10)
    return usage or None


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
