"""The `details` of an asked update: what a person needs in order to decide.

Nothing that an ask says about its call is dropped. What no other field shows goes into `input`,
and so does a property that has the wrong shape.
"""

from typing import Any, get_args

import msgspec

from interrupt_bridge.display.prompt_text import display_message
from interrupt_bridge.display.visible_text import digest, ending, first_bytes
from interrupt_bridge.lifecycle.properties import Asked, FileChange, PermissionAsked, QuestionAsked
from interrupt_bridge.lifecycle.records import Session
from interrupt_contracts.events import Reply

MAX_DIFF_BYTES = 64 * 1024
MAX_INPUT_BYTES = 256 * 1024
MAX_WORDS = 2000
REPLIES = get_args(Reply)

Json = dict[str, Any]
_encode = msgspec.json.encode


def of_ask(asked: PermissionAsked | QuestionAsked, lineage: list[Session], words: str = "") -> Json:
    """`lineage` is the session that asks, and its parents. `words` is the text that preceded it."""
    rest: Json = {}
    if isinstance(asked, PermissionAsked):
        details = _of_permission(asked, rest)
    else:
        details = _of_question(asked, rest)
    if asked.files is not None:
        _add_files(asked, details, rest)
    if asked.answer_in == "terminal":
        details |= {"answer_in": "terminal", "replies": []}
    elif asked.answer_in is not None:
        rest["answerIn"] = asked.answer_in
    if asked.input_unknown:
        details["input_unknown"] = True
    if asked.directory and isinstance(asked.directory, str):
        details["directory"] = asked.directory
    else:
        if asked.directory:
            rest["directory"] = asked.directory
        for session in lineage:
            if session.directory:
                details["directory"] = session.directory
                break
    if title := lineage[-1].title:
        details["session_title"] = title
    if isinstance(asked.reason_given, str):
        words = asked.reason_given
    elif asked.reason_given is not None:
        rest["reasonGiven"] = asked.reason_given
    if words and (words := words.strip()):
        details["reason_given"] = ending(words, MAX_WORDS)
    if rest or asked.input is not None:
        _add_input(details, _merged(asked.input, rest))
    details["display_message"] = display_message(details)
    return details


def seconds_to_answer(asked: Asked) -> float | None:
    """Its `expiresIn`, if that is a length of time."""
    try:
        return max(msgspec.convert(asked.expires_in, float, strict=False), 0.0)
    except msgspec.ValidationError:
        return None


def _of_permission(asked: PermissionAsked, rest: Json) -> Json:
    details: Json = {
        "permission": asked.permission or "unknown",
        "patterns": asked.patterns or [],
        "always": asked.always or [],
    }
    for name, value in asked.metadata.items() if asked.metadata else ():
        if name == "command" and type(value) is str:
            # A command is never cut, since a person must see all of what they approve.
            details["command"] = value
        elif name == "diff" and type(value) is str:
            _add_diff(details, value.encode())
        else:
            rest[name] = value
    if isinstance(means := asked.always_means, str):
        details["always_means"] = means
    elif means is not None:
        rest["alwaysMeans"] = means
    if isinstance(asked.reject_means, str):
        details["reject_means"] = asked.reject_means
    elif asked.reject_means is not None:
        rest["rejectMeans"] = asked.reject_means
    if (replies := asked.replies) is not None and asked.answer_in != "terminal":
        if not (replies and isinstance(replies, list) and all(r in REPLIES for r in replies)):
            rest["replies"] = replies
        elif len(taken := [reply for reply in REPLIES if reply in replies]) < len(REPLIES):
            details["replies"] = taken
    return details


def _of_question(asked: QuestionAsked, rest: Json) -> Json:
    if isinstance(asked.metadata, dict):
        rest |= asked.metadata
    elif asked.metadata is not None:
        rest["metadata"] = asked.metadata
    questions = msgspec.to_builtins(asked.questions or [])
    for question in questions:
        if not isinstance(question["custom"], bool):
            del question["custom"]
    return {"questions": questions}


def _add_diff(details: Json, whole: bytes) -> None:
    details["diff"] = first_bytes(whole, MAX_DIFF_BYTES)
    if len(whole) > MAX_DIFF_BYTES:
        details |= {"diff_truncated": True, "diff_bytes": len(whole), "diff_sha256": digest(whole)}


def _add_files(asked: Asked, details: Json, rest: Json) -> None:
    try:
        files = msgspec.to_builtins(msgspec.convert(asked.files, list[FileChange]))
    except msgspec.ValidationError:
        rest["files"] = asked.files
    else:
        if files:
            details["files"] = [{k: v for k, v in f.items() if v is not None} for f in files]


def _merged(arguments: Any, rest: Json) -> Any:
    if not rest:
        return arguments
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"input": arguments}
    merged = dict(arguments)
    for name, value in rest.items():
        while name in merged and _encode(merged[name]) != _encode(value):
            name = f"metadata.{name}"
        merged[name] = value
    return merged


def _add_input(details: Json, arguments: Any) -> None:
    if len(whole := _encode(arguments)) > MAX_INPUT_BYTES:
        details |= {"input_truncated": True, "input_bytes": len(whole)}
        details["input_sha256"] = digest(whole)
        arguments = _share_room(arguments) if isinstance(arguments, dict) else arguments
        if len(_encode(arguments)) > MAX_INPUT_BYTES:
            arguments = _start_of(whole.decode(), MAX_INPUT_BYTES)
    if arguments != {}:
        details["input"] = arguments


def _share_room(arguments: Json) -> Json:
    """Cut the largest values, so that a path which comes after a file's content is still shown."""
    room = MAX_INPUT_BYTES - len(_encode(dict.fromkeys(arguments)))
    encoded = sorted(((_encode(v), name) for name, v in arguments.items()), key=lambda e: len(e[0]))
    kept = dict(arguments)
    for done, (value, name) in enumerate(encoded):
        share = room // (len(encoded) - done)
        if len(value) > share:
            kept[name] = _start_of(kept[name] if type(kept[name]) is str else value.decode(), share)
        room -= min(len(value), share)
    return kept


def _start_of(text: str, room: int) -> str:
    """As much of it as takes this many bytes in JSON."""
    text = text[: max(room, 0)]
    while text and (size := len(_encode(text + "…"))) > room:
        text = text[: len(text) * room // size]
    return text + "…"
