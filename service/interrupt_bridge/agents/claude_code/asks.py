"""What a waiting hook asks of a person, and its `hookSpecificOutput` for each decision."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from interrupt_bridge.agents.claude_code import contents, rules
from interrupt_bridge.agents.kit.forms import FormOffer
from interrupt_bridge.agents.kit.held import UNKNOWN, Decision
from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.kit.offer import Offer, Unfit, questions_in
from interrupt_bridge.events.builders import Permission
from interrupt_contracts.events import Question

REJECTED = "The user rejected this, through interrupt-bridge."
PREPARE_SECONDS = 10.0


async def of(event: Json) -> Offer:
    """Raises `Unfit` for what only the terminal can ask."""
    if event.get("too_large"):
        raise Unfit("it is larger than 4 MiB")
    if event["hook_event_name"] == "Elicitation":
        form = {
            "requestedSchema": event.get("requested_schema"),
            "mode": event.get("mode") or "form",
        }
        return FormOffer(event | form, text(event, "mcp_server_name"))
    if text(event, "tool_name") == "AskUserQuestion":
        return _Questions(member(event, "tool_input"))
    with suppress(TimeoutError):
        async with asyncio.timeout(PREPARE_SECONDS):
            ask = await contents.permission(event)
            return _Tool(event, ask, await asyncio.to_thread(rules.for_call, event))
    raise Unfit("the disk does not answer")


def denial_text(decision: Decision) -> str:
    return (decision.message or "").strip() or REJECTED


def _denial(decision: Decision) -> Json:
    # Never with `interrupt`: if the terminal had approved first, that would abort the command.
    return {"decision": {"behavior": "deny", "message": denial_text(decision)}}


class _Tool(Offer):
    def __init__(self, event: Json, ask: Permission, rule: rules.Rule | None) -> None:
        self._rule, self._request = rule, event
        # A plan's approval is ignored without its input. Claude Code goes on with the text in it.
        self._plan = dict(ask.input or {}) if ask.name == "ExitPlanMode" else None
        if rule:
            self.ask = replace(ask, always=[str(rule)], always_means=rule.means)
        else:
            self.ask = replace(ask, replies=["once", "reject"])

    def result(self, decision: Decision) -> Json:
        if not decision.approved:
            return _denial(decision)
        allow: Json = {"behavior": "allow"}
        if self._plan is not None:
            allow["updatedInput"] = self._plan
        if decision.reply == "always" and self._rule:
            allow["updatedPermissions"] = [self._rule.update()]
        return {"decision": allow}

    def decision(self, event: Json, ours: Decision | None = None) -> Decision:
        if ours is None:
            return Decision("always" if rules.terminal_chose_more(self._request, event) else "once")
        rule = self._rule if ours.reply == "always" else None
        saved = rule and rules.is_saved(rule, text(self._request, "cwd"))
        return ours if saved else Decision("once")


class _Questions(Offer):
    def __init__(self, arguments: Json) -> None:
        self._arguments = arguments
        self.ask = ask = questions_in(arguments)
        self._questions = ask.questions

    def result(self, decision: Decision) -> Json:
        if decision.answers is None:
            return _denial(decision)
        answered = self._arguments | {"answers": self._joined(decision.answers)}
        return {"decision": {"behavior": "allow", "updatedInput": answered}}

    def decision(self, event: Json, ours: Decision | None = None) -> Decision:
        answered = member(event, "tool_input", "answers")
        if ours and ours.answers is not None and answered == self._joined(ours.answers):
            return ours
        answers = [_labels(each, text(answered, each.question)) for each in self._questions]
        return Decision(answers=answers) if answered else UNKNOWN

    def _joined(self, answers: list[list[str]]) -> dict[str, str]:
        pairs = zip(self._questions, answers, strict=False)
        return {question.question: ", ".join(labels) for question, labels in pairs}


def _labels(question: Question, joined: str) -> list[str]:
    offered, parts = {option.label for option in question.options}, joined.split(", ")
    return parts if question.multiple and offered.issuperset(parts) else [joined]
