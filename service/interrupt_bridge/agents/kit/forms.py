"""MCP's and ACP's `elicitation/create`: a form of choices and text, as questions."""

from dataclasses import dataclass
from typing import Any

from interrupt_bridge.agents.kit.held import EXPIRED, Decision
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.offer import Offer, Unfit, check_size, distinct
from interrupt_bridge.events.builders import Permission, Questions
from interrupt_contracts.events import Option, Question

DECLINED: Json = {"action": "decline"}
NO_ANSWER = "No answer"
OTHER = "None of the above"
"""Codex's choice for an answer that is in the note."""
NOTES = ("_custom", "_note")
"""Claude and Codex give each choice a text field with such a name, for a person's own words."""
LIMITS = ("minLength", "maxLength", "pattern", "format", "minItems", "maxItems")


@dataclass(frozen=True)
class _Field:
    key: str
    question: Question
    values: dict[str, Any]
    """By label. None leaves the field out."""
    note: str | None

    def content(self, labels: list[str]) -> Json:
        chosen = [value for label in labels if (value := self.values.get(label)) is not None]
        words = ", ".join(label for label in labels if label not in self.values)
        content: Json = {self.note or self.key: words} if words else {}
        if words and self.note and not chosen and OTHER in self.values:
            chosen = [self.values[OTHER]]
        if chosen or (self.question.multiple and not labels):
            content[self.key] = chosen if self.question.multiple else chosen[0]
        return content

    def labels(self, content: Json) -> list[str]:
        entered = content.get(self.key)
        entered = [
            *(entered if isinstance(entered, list) else [entered]),
            content.get(self.note or ""),
        ]
        return [
            next((label for label, value in self.values.items() if value == each), str(each))
            for each in entered
            if each is not None
        ]


class FormOffer(Offer):
    def __init__(self, params: Json, mcp_server: str | None = None) -> None:
        schema, message = member(params, "requestedSchema"), text(params, "message")
        if params.get("mode", "form") != "form" or not schema:
            raise Unfit("it is not a form")
        fields, required = member(schema, "properties"), schema.get("required")
        required = required if isinstance(required, list) else []
        check_size(max(len(fields), len(required)), 0)
        check_size(0, sum(_count_of_choices(member(fields, key)) for key in fields))
        if any(_is_secret(member(fields, key)) for key in fields):
            raise Unfit("it asks for a secret")
        notes = {
            key: key + ending
            for key in fields
            for ending in NOTES
            if _choices(member(fields, key))
            and member(fields, key + ending).get("type") == "string"
            and not _choices(member(fields, key + ending))
            and key + ending not in required
        }
        keys = [key for key in fields if key not in notes.values()]
        alone = message if len(keys) == 1 else ""
        self._fields = [
            _field(k, member(fields, k), notes.get(k), k in required, alone) for k in keys
        ]
        questions = [each.question for each in self._fields]
        server = {} if mcp_server is None else {"mcp_server": mcp_server}
        if not questions:
            # A form with nothing to fill in is a permission, which free text must not grant.
            about = member(params, "_meta") | server or None
            self.ask = Permission(
                "confirm", patterns=[message], input=about, replies=["once", "reject"]
            )
        elif message and message != questions[0].question:
            self.ask = Questions(questions, {"message": message} | server)
        else:
            self.ask = Questions(questions, server or None)

    def result(self, decision: Decision) -> Json:
        if not decision.approved:
            return DECLINED
        content: Json = {}
        for each, labels in zip(self._fields, decision.answers or [], strict=False):
            content |= each.content(labels)
        return {"action": "accept", "content": content}

    def decision(self, result: Json, ours: Decision | None = None) -> Decision:
        if result.get("action") != "accept":
            return Decision("reject") if result.get("action") == "decline" else EXPIRED
        content = member(result, "content")
        answers = [each.labels(content) for each in self._fields]
        return Decision(answers=answers) if answers else Decision("once")


def _field(key: str, schema: Json, note: str | None, required: bool, message: str) -> _Field:
    choices, kind = _choices(schema), schema.get("type")
    if not choices and kind != "string":
        raise Unfit("it has a field that is neither a choice nor text")
    custom = not choices or note is not None
    if not required and not note:
        choices.append((NO_ANSWER, "", None))
    labels = distinct(label for label, _, _ in choices)
    # Agents differ on which of these holds the question.
    texts = [each for each in (text(schema, "title"), text(schema, "description")) if each]
    question = next((each for each in (*texts, message) if "?" in each), texts[0] if texts else key)
    limits = [f"{name} {schema[name]}" for name in LIMITS if schema.get(name) is not None]
    asked = Question(
        question=question,
        header="; ".join([*(each for each in texts if each != question), *limits]),
        options=[
            Option(label=name, description=c[1]) for name, c in zip(labels, choices, strict=True)
        ],
        multiple=kind == "array",
        custom=None if custom else False,
    )
    return _Field(key, asked, {name: c[2] for name, c in zip(labels, choices, strict=True)}, note)


def _count_of_choices(schema: Json) -> int:
    holders = schema, member(schema, "items")
    lists = (holder.get(name) for holder in holders for name in ("enum", "oneOf", "anyOf"))
    return sum(len(each) for each in lists if isinstance(each, list))


def _choices(schema: Json) -> list[tuple[str, str, Any]]:
    """Each one's label, description and value."""
    if schema.get("type") == "boolean":
        return [("Yes", "", True), ("No", "", False)]
    holder = member(schema, "items") if schema.get("type") == "array" else schema
    if isinstance(values := holder.get("enum"), list):
        return [(str(value), "", value) for value in values]
    return [
        (text(each, "title") or str(each["const"]), text(each, "description"), each["const"])
        for each in objects(holder, "oneOf") or objects(holder, "anyOf")
        if "const" in each
    ]


def _is_secret(schema: Json) -> bool:
    marked = member(schema, "_meta", "codex").get("isSecret") or schema.get("writeOnly")
    return bool(marked) or schema.get("format") == "password"
