"""A person's message as ACP's content blocks, as far as the agent's capabilities go."""

from base64 import b64decode
from urllib.parse import quote

from interrupt_bridge.agents.kit.json_fields import Json, member
from interrupt_contracts.commands import File, Prompt

MEDIA_TYPES = {
    # A resource may also be binary, but nothing says whether the agent would read it.
    "embeddedContext": ("text/*", "application/json"),
    "image": ("image/*",),
    "audio": ("audio/*",),
}


def media_types(capabilities: Json) -> list[str]:
    can = member(capabilities, "promptCapabilities")
    return [each for name, types in MEDIA_TYPES.items() if can.get(name) is True for each in types]


def blocks(message: Prompt) -> list[Json]:
    words = [{"type": "text", "text": message.text}] if message.text else []
    files = message.files or []
    # Gemini CLI drops the images and sounds of a message that has a resource.
    as_resources = all(file.is_text for file in files)
    return [*words, *(_block(file, as_resources) for file in files)]


def _block(file: File, as_resource: bool) -> Json:
    if not file.is_text:
        kind = file.media_type.partition("/")[0]
        return {"type": kind, "mimeType": file.media_type, "data": file.base64}
    text = b64decode(file.base64).decode(errors="replace")
    if not as_resource:
        return {"type": "text", "text": f"\nThe attached file {file.name}:\n{text}\n"}
    # Given a `file:` URI, the agent might read its own disk under a name that the caller chose.
    uri = f"attachment:{quote(file.name, safe='')}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": file.media_type, "text": text}}
