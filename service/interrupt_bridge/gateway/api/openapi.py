"""The OpenAPI document of the table's routes. `make schemas` writes it."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from interrupt_bridge.gateway.api import lines
from interrupt_bridge.gateway.api.table import ENDPOINTS, Endpoint
from interrupt_bridge.gateway.error_table import ERRORS
from interrupt_contracts import api

Json = dict[str, Any]

SCHEMAS = "#/components/schemas/"
NEEDS = {"nothing": "It needs no token.", "token": "Any valid token will do."}
LINES = (
    "JSON Lines. Each line is an item; the last is `End`, or `Error` if the list failed. An empty"
    " line only keeps the connection alive."
)


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def document(version: str) -> Json:
    types: dict[Any, Any] = {"error": api.Error}
    for each in ENDPOINTS:
        is_lines = each.media_type == lines.MEDIA_TYPE
        types[each, "reply"] = each.reply | api.End | api.Error if is_lines else each.reply
        if each.verb == "POST":
            types[each, "request"] = each.request
    by_key, shared = TypeAdapter.json_schemas(
        [(key, "validation", TypeAdapter(kind)) for key, kind in types.items()],
        ref_template=SCHEMAS + "{model}",
        schema_generator=_Generator,
    )
    schemas = {key: schema for (key, _), schema in by_key.items()}
    paths: Json = {}
    for each in ENDPOINTS:
        paths.setdefault(each.path, {})[each.verb.lower()] = _operation(each, schemas)
    kinds = sorted([*ERRORS, "WrongCode", "WrongToken"])
    error = {
        "description": f"`error` is one of {', '.join(kinds)}.",
        "content": {"application/json": {"schema": schemas["error"]}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "interrupt-bridge", "version": version},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": error},
            "schemas": shared["$defs"],
        },
    }


def _operation(endpoint: Endpoint, schemas: dict[Any, Json]) -> Json:
    is_lines, need = endpoint.media_type == lines.MEDIA_TYPE, endpoint.need
    reply = schemas[endpoint, "reply"]
    # OpenAPI 3.1 cannot describe a line. 3.2 calls this `itemSchema`.
    content = {"x-itemSchema": reply} if is_lines else {"schema": reply}
    error = {"$ref": "#/components/responses/Error"}
    operation: Json = {
        "operationId": f"{endpoint.verb.lower()}-{endpoint.name}",
        "summary": endpoint.summary,
        "description": NEEDS.get(need, f"It needs a token that can {need}."),
        "responses": {
            "200": {
                "description": LINES if is_lines else "Success.",
                "content": {endpoint.media_type: content},
            },
            "4XX": error,
            "503": error,
        },
    }
    if need == "nothing":
        operation["security"] = []
    if parameters := _parameters(endpoint):
        operation["parameters"] = parameters
    if endpoint.verb == "POST":
        body = {"application/json": {"schema": schemas[endpoint, "request"]}}
        operation["requestBody"] = {"required": True, "content": body}
    return operation


def _parameters(endpoint: Endpoint) -> list[Json]:
    model, parameters = endpoint.request.model_json_schema(schema_generator=_Generator), []
    for name, field in model["properties"].items():
        in_path = f"{{{name}}}" in endpoint.name
        if in_path or endpoint.verb != "POST":
            parameter = {
                "name": name,
                "in": "path" if in_path else "query",
                "required": name in model.get("required", ()),
                # A query has no null: the parameter is left out.
                "schema": field.get("anyOf", [field])[0],
            }
            parameters.append(parameter | {k: field[k] for k in field.keys() & {"description"}})
    return parameters
