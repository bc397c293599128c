"""The Agent Card. It says what the runtimes that are connected now can do."""

from importlib.metadata import version
from typing import Any

from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict

from interrupt_bridge.client.tasks import Connected
from interrupt_bridge.gateway.a2a.extensions import CODES, LIST_METHOD, REPLY_METHODS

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


def build(
    url: str, connected: list[Connected], recipient: Connected | None, name: str | None
) -> AgentCard:
    """`recipient` is the runtime that gets this gateway's messages, if there is one.

    `name` is given for the card of one runtime alone.
    """
    provider = {"provider": (recipient or connected[0]).declared.provider} if connected else {}
    extensions: list[dict[str, Any]] = [
        {"uri": "urn:a2a:stream-hints/v1", "description": "Ids and order in `shared.stream`."},
        {
            "uri": "urn:opencode-a2a:extension:private:interrupt-recovery:v1",
            "description": "Lists the prompts that wait.",
            "params": {"methods": {"list": LIST_METHOD}, **provider},
        },
    ]
    if any("answer" in each.declared.commands for each in connected):
        params = {"methods": REPLY_METHODS, "errors": {"business_codes": CODES}, **provider}
        uri = "urn:a2a:interactive-interrupt/v1"
        extensions.append({"uri": uri, "description": "Answers a prompt.", "params": params})
    if recipient:
        extensions.append(
            {
                "uri": "urn:a2a-interrupt-bridge:subagent-policy:v1",
                "description": "Whether subagents are offered only the tools that they can use.",
                "params": recipient.declared.subagent_policy.model_dump(),
            }
        )
    card = {
        "name": name or "interrupt-bridge",
        "description": "Coding agents whose prompts are shown once and resolved once.",
        "version": version("a2a-interrupt-bridge"),
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        ],
        "capabilities": {"streaming": True, "pushNotifications": False, "extensions": extensions},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {}}}],
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [CODE, FOLLOW] if recipient else [FOLLOW],
    }
    return ParseDict(card, AgentCard())
