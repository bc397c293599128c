"""The `details` of an asked update: what a person needs in order to decide."""

from typing import Any

import msgspec

from interrupt_bridge.lifecycle.properties import PermissionAsked, QuestionAsked

MAX_DIFF_BYTES = 64 * 1024
MAX_SUMMARY = 200


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def of_permission(asked: PermissionAsked) -> dict[str, Any]:
    permission, patterns = asked.permission or "unknown", asked.patterns or []
    details: dict[str, Any] = {
        "permission": permission,
        "patterns": patterns,
        "always": asked.always or [],
    }
    subject = ", ".join(patterns)
    if metadata := asked.metadata:
        # A command is never cut, since a person must see all of what they approve.
        if isinstance(command := metadata.get("command"), str):
            subject = details["command"] = command
        if isinstance(diff := metadata.get("diff"), str):
            encoded = diff.encode()
            details["diff"] = encoded[:MAX_DIFF_BYTES].decode(errors="ignore")
            if len(encoded) > MAX_DIFF_BYTES:
                details["diff_truncated"] = True
    summary = f"Allow {permission}: {subject}" if subject else f"Allow {permission}"
    details["display_message"] = shorten(summary, MAX_SUMMARY)
    return details


def of_question(asked: QuestionAsked) -> dict[str, Any]:
    questions = asked.questions or []
    summary = " ".join(question.question for question in questions) or "The agent has a question"
    listed = msgspec.to_builtins(questions)
    for question in listed:
        if not isinstance(question["custom"], bool):
            del question["custom"]
    return {
        "questions": listed,
        "display_message": shorten(summary, MAX_SUMMARY),
    }
