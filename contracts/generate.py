"""Write the JSON Schemas and the AsyncAPI and OpenAPI documents from the models: `make schemas`.

To publish another model, add it to `schemas()`, and its channel to `asyncapi()`.
"""

import inspect
import json
import tomllib
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from interrupt_bridge.gateway.api import openapi
from interrupt_bridge.link import wire
from interrupt_contracts import commands, events, link, updates
from interrupt_contracts.history import HistoryRecord

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
# The draft that AsyncAPI's own schema format extends.
DIALECT = "http://json-schema.org/draft-07/schema#"
DEFINITION = "#/definitions/{model}"


class Generator(GenerateJsonSchema):
    """Lists every spelling of a field, where pydantic lists only the first."""

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> JsonSchemaValue:
        result = super().model_fields_schema(schema)
        required = result.pop("required", [])
        for field in schema["fields"].values():
            alias = field.get("validation_alias")
            if not isinstance(alias, list):
                continue
            first, *others = (path[0] for path in cast(list[list[str]], alias))
            for other in others:
                note = {"description": f"Another spelling of `{first}`."}
                result["properties"][other] = result["properties"][first] | note
            if first in required:
                required.remove(first)
                choices = [{"required": [name]} for name in (first, *others)]
                result.setdefault("allOf", []).append({"anyOf": choices})
        return result | ({"required": required} if required else {})

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        # OpenAPI's `discriminator` means something else to AsyncAPI.
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        result = super().default_schema(schema)
        if result.get("default") is None:
            result.pop("default", None)
        return result

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def model_schema(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema(ref_template=DEFINITION, schema_generator=Generator)
    if "$defs" in schema:
        schema["definitions"] = schema.pop("$defs")
    return {"$schema": DIALECT, **schema}


def event_schema() -> Json:
    types: dict[type[BaseModel], list[str]] = {}
    for name, properties in events.PROPERTIES.items():
        types.setdefault(properties, []).append(name)
    references, shared = models_json_schema(
        [(model, "validation") for model in types],
        ref_template=DEFINITION,
        schema_generator=Generator,
    )

    rules = []
    for model, names in types.items():
        body = references[model, "validation"]
        otherwise: Json = {"properties": {"data": body}}
        if any(field.is_required() for field in model.model_fields.values()):
            otherwise["required"] = ["data"]
        rules.append(
            {
                "if": {"properties": {"type": {"enum": names}}, "required": ["type"]},
                "then": {
                    "if": {"required": ["properties"]},
                    "then": {"properties": {"properties": body}},
                    "else": otherwise,
                },
            }
        )

    interrupts = [
        name for name in events.PROPERTIES if name.startswith(("permission.", "question."))
    ]
    event = {
        "type": "object",
        "required": ["type"],
        "properties": {
            "id": {
                "description": "An event whose id was already applied changes nothing.",
                "type": ["string", "number", "null"],
                "maxLength": events.MAX_ID_LENGTH,
            },
            "type": {
                "description": "Unknown types are skipped, except that an unknown `permission.*` "
                "or `question.*` type is a dead letter.",
                "type": "string",
                "minLength": 1,
                "if": {"pattern": r"^(permission|question)\."},
                "then": {"enum": interrupts},
            },
            "properties": {"description": "Depends on `type`. Unknown members are ignored."},
            "data": {"description": "Read in place of `properties` if that is absent."},
            "location": {"description": "Its `directory` is stored with the session."},
        },
        "allOf": rules,
    }
    wrapped = {
        "description": "An event as OpenCode's `/global/event` sends it.",
        "type": "object",
        "required": ["payload"],
        "properties": {
            "payload": {"$ref": "#/definitions/Event"},
            "directory": {"description": "Stored with the session."},
        },
    }
    return {
        "$schema": DIALECT,
        "title": "RuntimeEvent",
        "description": "The `event` field of a stream entry. Beyond this schema, the worker takes "
        "a number for a string, null for an absent member, and a bare label for an option.",
        "type": "object",
        "if": {"required": ["type"]},
        "then": {"$ref": "#/definitions/Event"},
        "else": {"$ref": "#/definitions/WrappedEvent"},
        "definitions": {"Event": event, "WrappedEvent": wrapped, **shared["$defs"]},
    }


def schemas() -> dict[str, Json]:
    """Each is written to `schemas/<name>.json`."""
    return {
        "event": event_schema(),
        "entry-fields": model_schema(events.EntryFields),
        "history-record": model_schema(HistoryRecord),
        "log-entry": model_schema(updates.LogEntry),
        "status-update-0.3": model_schema(updates.StatusUpdateV03),
        "command": model_schema(commands.Command),
        "connector": model_schema(commands.Connector),
        "link-from-machine": model_schema(link.FromMachine),
        "link-from-gateway": model_schema(link.FromGateway),
        "link-methods": link_methods(),
    }


def link_methods() -> Json:
    """Each method's `params` and `result`. A change here needs a new `link.PROTOCOL`."""
    methods = sorted(wire.methods_with(list(wire.ABILITIES)).items())
    parts: list[tuple[Any, Any, TypeAdapter[Any]]] = [
        ((name, part), "validation", adapter)
        for name, method in methods
        for part, adapter in (("params", TypeAdapter(method.params)), ("result", method.result))
    ]
    by_key, shared = TypeAdapter.json_schemas(
        parts, ref_template=DEFINITION, schema_generator=Generator
    )
    properties = {
        name: {
            "description": inspect.cleandoc(method.about),
            "properties": {
                part: by_key[(name, part), "validation"] for part in ("params", "result")
            },
        }
        for name, method in methods
    }
    about = {"$schema": DIALECT, "title": link.PROTOCOL}
    return about | {"properties": properties, "definitions": shared["$defs"]}


def _schema(name: str) -> Json:
    return {"$ref": f"./schemas/{name}.json"}


def _channel(address: str, description: str, **messages: Json) -> Json:
    parameters = {
        "stream": {"description": "The worker's `--stream`.", "default": "runtime-events"},
        "channel": {"description": "The worker's `--channel`.", "default": "a2a-status-updates"},
        "runtime": {"description": "The connector's `--runtime`.", "default": "default"},
        "prefix": {
            "description": "The stream's name in braces; the name alone if it has a hash tag.",
            "default": "{runtime-events}",
        },
    }
    return {
        "address": address,
        "description": description,
        "parameters": {name: p for name, p in parameters.items() if f"{{{name}}}" in address},
        "messages": messages,
    }


def _operation(action: str, channel: str, summary: str) -> Json:
    return {"action": action, "channel": {"$ref": f"#/channels/{channel}"}, "summary": summary}


def asyncapi() -> Json:
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    channels = {
        "events": _channel(
            "{stream}",
            "A Redis stream: `XADD <stream> * event <json>`, always with `*`. A runtime writes to "
            "one stream only.",
            event={
                "summary": "The payload is the entry's `event` field; the headers are its others.",
                "headers": _schema("entry-fields"),
                "payload": _schema("event"),
            },
        ),
        "statusUpdates": _channel(
            "{channel}",
            "A Redis pub/sub channel of plain JSON. Delivery is best effort; the log is exact.",
            statusUpdate={
                "summary": "A2A 1.0, the default.",
                "payload": {"allOf": [_schema("log-entry"), {"required": ["statusUpdate"]}]},
            },
            statusUpdateV03={
                "summary": "A2A 0.3, under `--a2a-version 0.3`.",
                "payload": _schema("status-update-0.3"),
            },
        ),
        "log": _channel(
            "{prefix}:updates",
            "A Redis stream that holds each update exactly once, always as A2A 1.0. An entry's id "
            "is its `metadata.bridge.offset`.",
            logEntry={
                "summary": "The payload is the entry's `update` field.",
                "payload": _schema("log-entry"),
            },
        ),
        "commands": _channel(
            "{prefix}:commands:{runtime}",
            "A Redis stream for one runtime's connector, which deletes what it has carried out.",
            command={
                "summary": "The payload is the entry's `command` field.",
                "payload": _schema("command"),
            },
        ),
        "connectors": _channel(
            "{prefix}:connectors",
            "A Redis hash in which each connector declares itself, under its runtime's name.",
            connector={
                "summary": "The payload is a field's value.",
                "payload": _schema("connector"),
            },
        ),
        "deadLetters": _channel(
            "{prefix}:dead",
            "A Redis stream of the entries that could not be used.",
            deadLetter={
                "summary": "The payload is the entry's fields: `reason` beside the original bytes.",
                "contentType": "application/octet-stream",
                "payload": {
                    "type": "object",
                    "required": ["reason", "entry"],
                    "properties": {
                        "reason": {"type": "string", "description": "Names the field at fault."},
                        "entry": {"type": "string", "description": "Its id in the input stream."},
                        "truncated": {"type": "string", "description": "Set if bytes were cut."},
                    },
                },
            },
        ),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": project["name"],
            "version": project["version"],
            "description": project["description"],
        },
        "defaultContentType": "application/json",
        "servers": {"redis": {"host": "localhost:6379", "protocol": "redis"}},
        "channels": channels,
        "operations": {
            "consumeEvents": _operation("receive", "events", "Apply a runtime's events in order."),
            "publishUpdates": _operation("send", "statusUpdates", "Publish live status updates."),
            "logUpdates": _operation("send", "log", "Keep updates for replay."),
            "sendCommands": _operation("send", "commands", "Answer, prompt or cancel."),
            "readConnectors": _operation("receive", "connectors", "Learn which runtimes are up."),
            "keepDeadLetters": _operation("send", "deadLetters", "Set unusable entries aside."),
        },
    }


def render() -> dict[Path, str]:
    """Every generated file, with its text."""
    documents = {HERE / "schemas" / f"{name}.json": schema for name, schema in schemas().items()}
    documents[HERE / "asyncapi.json"] = asyncapi()
    documents[HERE / "openapi.json"] = openapi.document(version="1")
    return {path: json.dumps(document, indent=2) + "\n" for path, document in documents.items()}


def main() -> None:
    for path, text in render().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
        print(f"wrote {path.relative_to(HERE.parent)}")


if __name__ == "__main__":
    main()
