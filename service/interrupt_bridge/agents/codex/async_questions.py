"""A question that Codex asks without stopping. It is a message, and so is its answer."""

import json
import re
from contextlib import suppress

from interrupt_bridge.event_builders import Questions
from interrupt_bridge.runtimes.codex.dialogs import Dialog, Place
from interrupt_bridge.runtimes.held import Decision, HeldPrompt
from interrupt_bridge.runtimes.json_fields import Json, objects, text
from interrupt_contracts.events import Option, Question

TAG = "send_user_message_question_reply"
DECLINED = "The user declined to answer."
_REPLY = re.compile(rf"\s*<{TAG}>(.*)</{TAG}>\s*", re.DOTALL)


def asked_in(item: Json) -> dict[str, Questions]:
    """By id. Each is a prompt of its own, since the terminal answers them one by one."""
    if (item.get("type"), item.get("delivery")) != ("agentMessage", "async"):
        return {}
    found = {}
    for number, given in enumerate(objects(item, "questions")):
        labels = given["options"] if isinstance(given.get("options"), list) else []
        options = [Option(label=str(label)) for label in labels]
        name = _compact(["request_user_input_async", text(item, "id"), number])
        found[name] = Questions([Question(question=text(given, "title"), options=options)])
    return found


def answered_in(item: Json) -> dict[str, str]:
    """The answers in a person's message, by their question's id."""
    found: dict[str, str] = {}
    for part in objects(item, "content") if item.get("type") == "userMessage" else []:
        if reply := _REPLY.fullmatch(text(part, "text")):
            with suppress(ValueError, RecursionError):
                for each in objects({"all": json.loads(reply[1])}, "all"):
                    found.setdefault(text(each, "questionItemId"), text(each, "answer"))
    return found


class AsyncQuestion(Dialog):
    def __init__(self, place: Place, prompt: HeldPrompt, name: str, ask: Questions) -> None:
        super().__init__(place, prompt)
        self._about = {"question": ask.questions[0].question, "questionItemId": name}

    def answered(self, words: str) -> None:
        if (ours := self.ours) is not None and words == _words(ours):
            self.settle(ours)
        self.settle(Decision(answers=[[words]]))

    async def waits(self, answer: Decision) -> bool:
        return not self.evidence.done()

    async def send(self, answer: Decision) -> bool:
        reply = _compact([{"answer": _words(answer)} | self._about])
        await self.place.steer(f"<{TAG}>\n{reply}\n</{TAG}>")
        return True


def _words(answer: Decision) -> str:
    if answer.answers is None:
        return f"{DECLINED} {answer.message or ''}".strip()
    return ", ".join(label for labels in answer.answers for label in labels)


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
