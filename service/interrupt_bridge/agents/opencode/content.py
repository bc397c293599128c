"""A person's message, as OpenCode's `prompt_async` takes it."""

from typing import Any

from interrupt_contracts.commands import File, Prompt

MEDIA_TYPES = (
    *("text/*", "application/json", "application/pdf"),
    *(f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp")),
)


def body_of(message: Prompt) -> dict[str, Any]:
    words = [{"type": "text", "text": message.text}] if message.text else []
    body: dict[str, Any] = {"parts": [*words, *map(_part, message.files or ())]}
    if message.model:
        body["model"] = {"providerID": message.model.provider, "modelID": message.model.name}
    return body


def _part(file: File) -> dict[str, str]:
    # OpenCode gives the model a file's text only under this type.
    mime = "text/plain" if file.is_text else file.media_type
    url = f"data:{mime};base64,{file.base64}"
    return {"type": "file", "mime": mime, "filename": file.name, "url": url}
