"""What a waiting hook asks of a person, and what it prints for each decision."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from interrupt_bridge.event_builders import Ask, Permission, Questions
from interrupt_bridge.runtimes import diffs
from interrupt_bridge.runtimes.forms import FormOffer
from interrupt_bridge.runtimes.held import UNKNOWN, Decision
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.offer import Unfit
from interrupt_contracts.events import FileChange, Option, Question

REJECTED = "The user rejected this, through interrupt-bridge."
RULES_FILE = ".claude/settings.local.json"
MAX_OLD_BYTES = 4 * 1024 * 1024
# Whatever else a rule's text holds could be read as a wildcard, and so allow more than is shown.
_LITERAL_COMMAND = re.compile(r"[^*\\()\x00-\x1f]{1,1000}")
_LITERAL_PATH = re.compile(r"(/[\w.@+,= -]*[\w@+,=-])+")
_PATH_RULES = {"Read": "Read", "Edit": "Edit", "Write": "Edit"}


class HookAsk(ABC):
    ask: Ask

    @abstractmethod
    def output(self, decision: Decision) -> Json:
        """The hook's `hookSpecificOutput`, less the event's name."""

    def ran(self, event: Json, ours: Decision | None) -> Decision:
        """What the decision was, given the event that says that the tool has run."""
        return Decision("once")


def of(event: Json) -> HookAsk:
    """Raises `Unfit` for what only the terminal can ask."""
    if event["hook_event_name"] == "Elicitation":
        return _Form(event)
    tool, arguments = text(event, "tool_name"), member(event, "tool_input")
    return _Questions(arguments) if tool == "AskUserQuestion" else _Tool(tool, arguments)


def denial_text(decision: Decision) -> str:
    return (decision.message or "").strip() or REJECTED


def _denial(decision: Decision) -> Json:
    # Never with `interrupt`: if the terminal had approved first, that would abort the command.
    return {"decision": {"behavior": "deny", "message": denial_text(decision)}}


class _Tool(HookAsk):
    def __init__(self, tool: str, arguments: Json) -> None:
        self._tool, self._arguments, self._rule = tool, arguments, _narrow_rule(tool, arguments)
        subject = next(filter(None, (text(arguments, k) for k in ("file_path", "url"))), None)
        ask = Permission(tool, patterns=[subject] if subject else [], input=arguments)
        if tool == "Bash" and (command := text(arguments, "command")):
            ask = replace(ask, command=command, input=_without(arguments, "command"))
        elif tool in ("Edit", "Write") and subject:
            ask = _with_diff(ask, subject, arguments)
        elif tool == "ExitPlanMode":
            ask = replace(ask, patterns=["leave plan mode"], input_unknown=not arguments)
        if rule := self._rule:
            shown = rule["toolName"] + (f"({rule['ruleContent']})" if len(rule) > 1 else "")
            scope = "" if len(rule) > 1 else ", for any arguments"
            means = f"add this rule to the project's {RULES_FILE}{scope}"
            self.ask = replace(ask, always=[shown], always_means=means)
        else:
            self.ask = replace(ask, replies=["once", "reject"])

    def output(self, decision: Decision) -> Json:
        if not decision.approved:
            return _denial(decision)
        allow: Json = {"behavior": "allow"}
        if self._tool == "ExitPlanMode":
            allow["updatedInput"] = self._arguments  # A plan's approval is ignored without it.
        if decision.reply == "always" and self._rule:
            # Not Claude Code's own suggestions: those can change the session's mode.
            change = {"type": "addRules", "behavior": "allow", "destination": "localSettings"}
            allow["updatedPermissions"] = [change | {"rules": [self._rule]}]
        return {"decision": allow}


class _Questions(HookAsk):
    def __init__(self, arguments: Json) -> None:
        self._arguments = arguments
        self._questions = list(map(_question, objects(arguments, "questions")))
        if not self._questions:
            raise Unfit("it has no question")
        self.ask = Questions(self._questions)

    def output(self, decision: Decision) -> Json:
        if decision.answers is None:
            return _denial(decision)
        answered = self._arguments | {"answers": self._joined(decision.answers)}
        return {"decision": {"behavior": "allow", "updatedInput": answered}}

    def ran(self, event: Json, ours: Decision | None) -> Decision:
        got = member(event, "tool_input", "answers")
        if ours and ours.answers is not None and got == self._joined(ours.answers):
            return ours
        answers = [_labels(each, text(got, each.question)) for each in self._questions]
        return Decision(answers=answers) if got else UNKNOWN

    def _joined(self, answers: list[list[str]]) -> dict[str, str]:
        pairs = zip(self._questions, answers, strict=False)
        return {question.question: ", ".join(labels) for question, labels in pairs}


class _Form(HookAsk):
    def __init__(self, event: Json) -> None:
        params = event | {"requestedSchema": event.get("requested_schema")}
        params["mode"] = event.get("mode") or "form"
        self._offer = FormOffer(params, text(event, "mcp_server_name"))
        self.ask = self._offer.ask

    def output(self, decision: Decision) -> Json:
        return self._offer.result(decision)

    def ran(self, event: Json, ours: Decision | None) -> Decision:
        # No dialog is shown while the hook waits, so the tool can only have gone on with ours.
        return UNKNOWN if ours is None else ours


def _narrow_rule(tool: str, arguments: Json) -> dict[str, str] | None:
    """A rule for this command, file, host or MCP tool alone, if there is one."""
    command, path = text(arguments, "command"), text(arguments, "file_path")
    if tool == "Bash" and _LITERAL_COMMAND.fullmatch(command):
        return {"toolName": tool, "ruleContent": command}
    if tool in _PATH_RULES and _LITERAL_PATH.fullmatch(path):
        return {"toolName": _PATH_RULES[tool], "ruleContent": f"/{path}"}
    if tool == "WebFetch" and re.match(
        r"https?://[\w.-]+([:/?#]|$)", url := text(arguments, "url")
    ):
        return {"toolName": tool, "ruleContent": f"domain:{urlsplit(url).hostname}"}
    return {"toolName": tool} if re.fullmatch(r"mcp__[\w-]+__[\w-]+", tool) else None


def _with_diff(ask: Permission, path: str, arguments: Json) -> Permission:
    if ask.name == "Edit":
        shown = "old_string", "new_string"
        old: str | None = text(arguments, "old_string")
    else:
        shown, file = ("content", "content"), Path(path)
        try:
            if file.exists() and not (file.is_file() and file.stat().st_size <= MAX_OLD_BYTES):
                raise OSError
            old = file.read_bytes().decode(errors="replace") if file.exists() else None
        except (OSError, ValueError):
            return replace(ask, files=[FileChange(path=path, change="edit")])
    diff = diffs.unified(path, old, text(arguments, shown[1]))
    rest = _without(arguments, *shown) if diffs.is_shown_whole(diff) else arguments
    change = FileChange(path=path, change="add" if old is None else "edit")
    return replace(ask, diff=diff, files=[change], input=rest)


def _without(arguments: Json, *names: str) -> Json:
    return {name: value for name, value in arguments.items() if name not in names}


def _question(given: Json) -> Question:
    options = [
        Option(
            label=text(option, "label"),
            description="\n".join(
                filter(None, (text(option, k) for k in ("description", "preview")))
            ),
        )
        for option in objects(given, "options")
    ]
    words = {"question": text(given, "question"), "header": text(given, "header")}
    return Question(**words, options=options, multiple=given.get("multiSelect") is True)


def _labels(question: Question, joined: str) -> list[str]:
    offered, parts = {option.label for option in question.options}, joined.split(", ")
    return parts if question.multiple and offered.issuperset(parts) else [joined]
