"""Whether an answer fits its prompt. Agents do not check: OpenCode takes a stray word for yes."""

from interrupt_bridge import errors
from interrupt_bridge.client.requests import StoredPrompt
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import Question


def check(prompt: StoredPrompt, answer: Answer) -> None:
    if prompt.details and prompt.details.answer_in:
        raise errors.AnswerNotOffered(f"{prompt.id!r} can be answered only in the agent's terminal")
    if answer.type != prompt.request.type:
        how = "answers, or reject" if answer.type == "permission" else "once, always or reject"
        raise errors.WrongAnswerType(f"{prompt.id!r} is a {prompt.request.type}: give {how}")
    if (details := prompt.details) is None:
        return
    if details.replies and answer.reply not in details.replies:
        offered = " or ".join(details.replies)
        raise errors.AnswerNotOffered(f"{prompt.id!r} takes {offered}, and not {answer.reply}")
    if answer.answers is not None and (questions := details.questions):
        if len(answer.answers) != len(questions):
            counts = f"{len(questions)} question(s), and got {len(answer.answers)} answer(s)"
            raise errors.WrongAnswerCount(f"{prompt.id!r} has {counts}")
        for number, (question, labels) in enumerate(zip(questions, answer.answers, strict=True), 1):
            _check_choice(question, labels, f"question {number} of {prompt.id!r}")
        # A coding agent's question may be skipped, but a program takes any answer for a go-ahead.
        if prompt.asked_by_program and not all(
            "".join(labels).strip() for labels in answer.answers
        ):
            raise errors.AnswerNotOffered(
                f"{prompt.id!r} takes no empty answer: give one, or reject"
            )


def _check_choice(question: Question, labels: list[str], name: str) -> None:
    if len(labels) > 1 and not question.multiple:
        raise errors.WrongAnswerCount(f"{name} takes one choice")
    options = [option.label for option in question.options]
    none_chosen = not labels and not question.multiple
    if question.custom is False and (none_chosen or not set(labels) <= set(options)):
        listed = ", ".join(map(repr, options))
        raise errors.AnswerNotOffered(f"{name} takes only its options: {listed}")
