"""A question that Codex asks without stopping. It is a message, and so is its answer."""

import json
import re
from contextlib import suppress

from interrupt_bridge.agents.codex.conversations import ANSWER_TAG as TAG
from interrupt_bridge.agents.codex.dialogs import Place, TurnDialog
from interrupt_bridge.agents.kit.held import Decision, HeldPrompts
from interrupt_bridge.agents.kit.json_fields import Json, objects, text
from interrupt_bridge.agents.kit.offer import Offer, TerminalOffer, Unfit, check_size
from interrupt_bridge.agents.runtime import NotSent, Rejected, RuntimeFailure
from interrupt_bridge.events.builders import Questions
from interrupt_contracts.events import Option, Question

TOOL = "request_user_input_async"
DECLINED = "The user declined to answer."
_REPLY = re.compile(rf"\s*<{TAG}>(.*)</{TAG}>\s*", re.DOTALL)


class QuestionOffer(Offer):
    def __init__(self, name: str, question: Json) -> None:
        options = [Option(label=str(label)) for label in _labels(question)]
        self.ask = Questions([Question(question=text(question, "title"), options=options)])
        self._about = {"question": text(question, "title"), "questionItemId": name}

    def result(self, decision: Decision) -> Json:
        return {"answer": _words(decision)} | self._about


def asked_in(item: Json, held: HeldPrompts) -> dict[str, Offer]:
    """By id. Each is a prompt of its own, since the terminal answers them one by one."""
    if (item.get("type"), item.get("delivery")) != ("agentMessage", "async"):
        return {}
    questions = objects(item, "questions")
    try:
        check_size(len(questions), sum(len(_labels(each)) for each in questions))
    except Unfit as error:
        return {text(item, "id"): TerminalOffer(held.not_shown(str(error)))}
    names = [_compact([TOOL, text(item, "id"), number]) for number in range(len(questions))]
    return {name: QuestionOffer(name, each) for name, each in zip(names, questions, strict=True)}


def answered_in(item: Json) -> dict[str, str]:
    """The answers in a person's message, by their question's id."""
    answers: dict[str, str] = {}
    for part in objects(item, "content") if item.get("type") == "userMessage" else []:
        if reply := _REPLY.fullmatch(text(part, "text")):
            with suppress(ValueError, RecursionError):
                for each in objects({"all": json.loads(reply[1])}, "all"):
                    answers.setdefault(text(each, "questionItemId"), text(each, "answer"))
    return answers


class AsyncQuestion(TurnDialog):
    may_be_refused = True

    def __init__(self, place: Place, offer: Offer) -> None:
        super().__init__(place, {})
        self.offer = offer

    async def read(self) -> Offer:
        return self.offer

    def answered(self, words: str) -> None:
        if (ours := self.ours) is not None and words == _words(ours):
            self.settle(ours)
        self.settle(Decision(answers=[[words]]))

    async def waits(self, answer: Decision) -> bool:
        return not self.aborting

    async def send(self, answer: Decision) -> bool:
        try:
            await self.place.steer(f"<{TAG}>\n{_compact([self.offer.result(answer)])}\n</{TAG}>")
        except (NotSent, Rejected):
            raise
        except RuntimeFailure:
            return False  # The call has left, and got no reply.
        return True


def _labels(question: Json) -> list[object]:
    return labels if isinstance(labels := question.get("options"), list) else []


def _words(answer: Decision) -> str:
    if answer.answers is None:
        return f"{DECLINED} {answer.message or ''}".strip()
    return ", ".join(label for labels in answer.answers for label in labels)


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
