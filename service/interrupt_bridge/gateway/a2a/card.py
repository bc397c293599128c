"""The Agent Card. It says what the runtimes that are connected now can do."""

from importlib.metadata import version
from typing import Any

from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict

from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.gateway.a2a import session_query
from interrupt_bridge.gateway.a2a.content import MODEL, SESSION
from interrupt_bridge.gateway.a2a.extensions import LIST_METHOD, LISTS_BY_TYPE, REPLY_METHODS
from interrupt_bridge.gateway.error_table import ERRORS

FOLLOW = {
    "id": "follow",
    "name": "Follow tasks",
    "description": "List and follow a coding agent's tasks, and see the prompts that wait.",
    "tags": ["interrupts"],
}
CODE = {
    "id": "code",
    "name": "Coding agent",
    "description": "Prompt a coding agent. It stops to ask for permissions and answers.",
    "tags": ["coding"],
}


def _opencode_a2a_uri(name: str) -> str:
    """The URI that opencode-a2a has for an extension."""
    return f"urn:opencode-a2a:extension:{name}:v1"


OPENCODE_A2A_HINTS = _opencode_a2a_uri("stream-hints")


def extensions(connected: list[RuntimeInfo], recipient: RuntimeInfo | None) -> list[dict[str, Any]]:
    """`recipient` is the runtime that gets this gateway's messages, if there is one."""
    provider = {"provider": (recipient or connected[0]).declared.provider} if connected else {}
    offered: list[dict[str, Any]] = []

    def offer(description: str, *uris: str, **params: object) -> None:
        about = {"description": description} | ({"params": params} if params else {})
        offered.extend({"uri": uri} | about for uri in uris)

    offer("Ids and order in `shared.stream`.", "urn:a2a:stream-hints/v1")
    offer(
        "The same in each artifact's metadata, and `shared.usage` if the agent reports it.",
        OPENCODE_A2A_HINTS,
        artifact_metadata_field="metadata.shared.stream",
        usage_metadata_field="metadata.shared.usage",
        block_types=["text", "reasoning", "tool_call"],
    )
    lists = {f"list_{kind}s": method for kind, method in LISTS_BY_TYPE.items()}
    for uri, methods in (
        ("private:interrupt-recovery", {"list": LIST_METHOD}),
        ("interrupt-recovery", lists),
    ):
        offer("Lists the prompts that wait.", _opencode_a2a_uri(uri), methods=methods, **provider)
    if any("answer" in each.declared.commands for each in connected):
        uris = "urn:a2a:interactive-interrupt/v1", _opencode_a2a_uri("interactive-interrupt")
        errors = {"business_codes": dict(row.code for row in ERRORS.values() if row.code)}
        offer("Answers a prompt.", *uris, methods=REPLY_METHODS, errors=errors, **provider)
    offer(
        "Lists sessions and their messages.",
        session_query.URI,
        methods=session_query.METHODS,
        pagination=session_query.PAGINATION,
        **provider,
    )
    # A message that names a session goes to that session's runtime, and not to the recipient.
    if any(
        each.takes("prompt") and "same_session" in each.declared.prompt_fields for each in connected
    ):
        offer(
            "Continues the session that a message names.",
            *("urn:a2a:session-binding/v1", _opencode_a2a_uri("session-binding")),
            metadata_field=SESSION,
            behavior="prefer_metadata_binding_else_create_session",
            supported_metadata=["shared.session.id", "opencode.directory"],
            **provider,
        )
    if recipient is None:
        return offered
    if "model" in recipient.declared.prompt_fields:
        offer(
            "Runs the turn on the model that a message names.",
            _opencode_a2a_uri("model-selection"),
            metadata_field=MODEL,
            behavior="prefer_metadata_model_else_upstream_default",
            supported_metadata=["shared.model.providerID", "shared.model.modelID"],
        )
    offer(
        "Whether subagents are offered only the tools that they can use.",
        "urn:a2a-interrupt-bridge:subagent-policy:v1",
        **recipient.declared.subagent_policy.model_dump(),
    )
    return offered


def build(
    interfaces: dict[str, str],
    connected: list[RuntimeInfo],
    recipient: RuntimeInfo | None,
    name: str | None,
    *,
    push: bool,
) -> AgentCard:
    """`interfaces` has the URL of each binding. `name` is for the card of one runtime alone."""
    files = recipient.declared.media_types if recipient else []
    card = {
        "name": name or "interrupt-bridge",
        "description": "Coding agents whose prompts are shown once and resolved once.",
        "version": version("a2a-interrupt-bridge"),
        "supportedInterfaces": [
            {"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}
            for binding, url in interfaces.items()
        ],
        "capabilities": {
            "streaming": True,
            "pushNotifications": push,
            "extensions": extensions(connected, recipient),
        },
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {}}}],
        "defaultInputModes": list(dict.fromkeys(["text/plain", "application/json", *files])),
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [CODE, FOLLOW] if recipient else [FOLLOW],
    }
    return ParseDict(card, AgentCard())
