"""Qwen Code's questions. They come as a permission, and the answers go beside its outcome."""

from interrupt_bridge.agents.acp.permissions import CANCELLED
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.kit.held import EXPIRED, UNKNOWN, Decision
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.offer import Offer, Unfit, questions_in


def is_question(call: ToolCall) -> bool:
    """An answer approves the call, so another tool with the same argument must not pass for it."""
    arguments = member(call.known, "rawInput")
    fits = "questions" in arguments and arguments.keys() <= {"questions", "metadata"}
    return fits and text(call.known, "kind") == "think"


class QwenQuestions(Offer):
    def __init__(self, params: Json, call: ToolCall) -> None:
        self.ask = questions = questions_in(member(call.known, "rawInput"))
        self._count = len(questions.questions)
        self._ids = {text(o, "kind"): text(o, "optionId") for o in objects(params, "options")}
        if "allow_once" not in self._ids:
            raise Unfit("none of its options takes an answer")

    def result(self, decision: Decision) -> Json:
        if not decision.answers:
            return self._outcome("reject_once") if "reject_once" in self._ids else CANCELLED
        answers = {str(n): ", ".join(labels) for n, labels in enumerate(decision.answers)}
        return self._outcome("allow_once") | {"answers": answers}

    def decision(self, record: Json, ours: Decision | None = None) -> Decision:
        if member(record, "outcome").get("outcome") != "selected":
            return EXPIRED
        if member(record, "outcome").get("optionId") != self._ids["allow_once"]:
            return Decision("reject")
        answers = [text(member(record, "answers"), str(n)) for n in range(self._count)]
        return Decision(answers=[[each] for each in answers]) if all(answers) else UNKNOWN

    def _outcome(self, kind: str) -> Json:
        return {"outcome": {"outcome": "selected", "optionId": self._ids[kind]}}
