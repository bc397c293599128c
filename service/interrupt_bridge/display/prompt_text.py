"""A prompt as plain text. Every screen without a layout of its own shows this.

The first line is a summary, and the rest is whole. Each line says what it is, so two prompts whose
`details` differ never give the same text: tests/display/test_prompt_text.py holds that.
"""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from interrupt_bridge.display.visible_text import (
    block,
    digest,
    field,
    first_bytes,
    is_plain,
    shorten,
    spelled,
)
from interrupt_contracts.events import ASK_PERMISSION

MAX_SUMMARY = 200
MAX_MESSAGE_BYTES = 16 * 1024
NOTE_BYTES = 320
REASON_GIVEN = "The agent wrote before asking (not part of the request)"
IN_TERMINAL = "Answer this in the agent's terminal. It cannot be answered here."

Details = Mapping[str, Any]
"""As published, or from `Details.to_wire()`."""

_is_word = re.compile(r"[A-Za-z0-9_.$-]{1,80}").fullmatch


def render(details: Details) -> str:
    lines = _questions(details) if "questions" in details else _permission(details)
    if "answer_in" in details:
        lines.insert(1, IN_TERMINAL)
    if "always_means" in details:
        lines.append(field("Always means", details["always_means"]))
    if "reject_means" in details:
        lines.append(field("Reject means", details["reject_means"]))
    if "directory" in details:
        lines.append(field("Directory", details["directory"]))
    if "session_title" in details:
        lines.append(field("Session", details["session_title"], exact=False))
    if "files" in details:
        for file in details["files"]:
            lines.append(field(f"File to {file['change']}", file["path"]))
            lines += [field("New path", file["to"], "  ")] if "to" in file else []
            lines += [field("Note", file["note"], "  ")] if "note" in file else []
    if "input_unknown" in details:
        lines.append("Warning: the arguments of this call are unknown.")
    if "diff" in details:
        if details.get("diff_truncated"):
            lines.append(_cut("diff", details.get("diff_bytes"), details.get("diff_sha256")))
        lines.append(block("Diff", details["diff"], exact=False))
    if "input" in details:
        if details.get("input_truncated"):
            lines.append(_cut("arguments", details["input_bytes"], details["input_sha256"]))
        lines += _arguments(details["input"], details.get("command"))
    if "reason_given" in details:
        lines.append(block(REASON_GIVEN, details["reason_given"], exact=False))
    return "\n".join(lines)


def display_message(details: Details) -> str:
    """`render`, cut to 16 KiB. Then its second and its last line say so."""
    text = render(details)
    if len(text) <= MAX_MESSAGE_BYTES // 4 or len(whole := text.encode()) <= MAX_MESSAGE_BYTES:
        return text
    kept = first_bytes(whole, MAX_MESSAGE_BYTES - NOTE_BYTES)
    summary, _, rest = kept.partition("\n")
    return (
        f"{summary}\nWarning: this text is cut. Read all of it with `interrupt-bridge pending`"
        f" before you answer.\n{rest}\n… {len(whole) - len(kept.encode()):,} more bytes are not"
        f" shown. The whole has {len(whole):,} bytes and SHA-256 {digest(whole)}."
    )


def _permission(details: Details) -> list[str]:
    name, patterns, command = details["permission"], details["patterns"], details.get("command")
    if command is not None:
        subject = command
    elif "input" in details and patterns in ([], ["*"]):
        subject = msgspec.json.encode(details["input"])[: 4 * MAX_SUMMARY].decode(errors="ignore")
    else:
        subject = ", ".join(patterns)
    summary = f"Allow {name}: {subject}" if subject else f"Allow {name}"
    lines = [_summary(summary)]
    if not _is_word(name):
        lines.append(field("Permission", name))
    if command is not None:
        same = patterns == [command]
        lines.append(field("Command and pattern" if same else "Command", command))
    else:
        # A summary of the arguments could otherwise pass for a pattern.
        alone = patterns == [subject] and "input" not in details
        same = alone and lines == [summary] and is_plain(subject)
    if not same:
        label = "Request" if name == ASK_PERMISSION else "Pattern"
        lines += [field(label, pattern) for pattern in patterns]
    for pattern in details["always"]:
        lines.append(field("Always allows", pattern))
    if details.get("replies"):
        lines.append(f"Replies: {', '.join(details['replies'])}")
    return lines


def _questions(details: Details) -> list[str]:
    questions = details["questions"]
    summary = " ".join(each["question"] for each in questions) or "The agent has a question"
    lines = [_summary(summary, exact=False)]
    for number, question in enumerate(questions, 1):
        if len(questions) > 1:
            lines.append(field(f"Question {number}", question["question"], exact=False))
        elif lines[0] != question["question"] or not is_plain(lines[0]):
            lines.append(field("Question", question["question"], exact=False))
        if question["header"]:
            lines.append(field("Topic", question["header"], "  "))
        for place, option in enumerate(question["options"], 1):
            lines += _option(place, option["label"], option["description"])
        lines.append(f"  {_how_to_choose(question)}")
    return lines


def _option(number: int, label: str, description: str) -> list[str]:
    if is_plain(label) and "—" not in label and (not description or is_plain(description)):
        return [f"  {number}. {label} — {description}" if description else f"  {number}. {label}"]
    about = [field("About", description, "    ", exact=False)] if description else []
    return [field(f"Option {number}", label, "  ", exact=False), *about]


def _how_to_choose(question: Details) -> str:
    count = "one or more" if question["multiple"] else "one"
    if question.get("custom") is False:
        return f"Choose {count} of the options."
    if question["options"]:
        return f"Choose {count}, or answer in your own words."
    return f"Give {count} answer{'s' * question['multiple']} in your own words."


def _arguments(arguments: Any, command: str | None) -> list[str]:
    if not isinstance(arguments, dict) or not arguments:
        return [_value("Arguments", arguments, "")]
    lines = ["Arguments:"]
    for name, value in arguments.items():
        label = name if _is_word(name) else _json(name)
        repeated = command is not None and value == command
        lines.append(f"  {label} is the command above" if repeated else _value(label, value, "  "))
    return lines


def _value(label: str, value: Any, indent: str) -> str:
    """Text follows a colon, and any other JSON an equals sign."""
    if isinstance(value, str):
        return field(label, value, indent, exact=label != "plan")
    if len(text := _json(value)) > 80:
        laid_out = msgspec.json.format(msgspec.json.encode(value), indent=1).decode()
        text = f"\n{indent}  ".join(spelled(line, exact=True) for line in laid_out.split("\n"))
    return f"{indent}{label} = {text}"


def _json(value: Any) -> str:
    return spelled(msgspec.json.encode(value).decode(), exact=True)


def _summary(text: str, *, exact: bool = True) -> str:
    if len(text) <= MAX_SUMMARY and text.isascii() and text.isprintable():
        return text
    return shorten(spelled(text[: MAX_SUMMARY + 1], exact=exact), MAX_SUMMARY)


def _cut(what: str, size: int | None, sha256: str | None) -> str:
    # An earlier release kept neither figure.
    whole = f" The whole has {size:,} bytes and SHA-256 {sha256}." if size else ""
    return f"Warning: only part of the {what} is shown here.{whole}"
