"""Reads all that a client's message says. What the gateway cannot use is refused by name."""

import json
import mimetypes
import posixpath
import re
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any

from a2a import types
from a2a.utils import errors as a2a
from google.protobuf.json_format import MessageToDict

from interrupt_bridge.gateway.a2a.convert import Json
from interrupt_contracts.commands import File, ModelChoice
from interrupt_contracts.events import MAX_ID_LENGTH

MODEL, SESSION = "metadata.shared.model", "metadata.shared.session.id"
DIRECTORY, WORKSPACE = "metadata.opencode.directory", "metadata.opencode.workspace.id"
ANSWER_KEYS = {"request_id", "requestId", "reply", "answers"}
MAX_FILES = 32
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,126}/[a-z0-9][a-z0-9.+_-]{0,126}")
_NEVER_STARTED = re.compile(r"task_[0-9a-f]{32}")


@dataclass
class Content:
    text: str = ""
    answer: Json | None = None
    """The data part that is meant for a prompt."""
    files: dict[str, File] = field(default_factory=dict)
    """Files and other data parts, by their place in the message, such as `parts[1]`."""
    model: ModelChoice | None = None
    session_id: str | None = None
    directory: str | None = None

    @property
    def extras(self) -> list[object]:
        """For the message's digest. Empty for plain text, as in the digests that are stored."""
        files = [file.model_dump() for file in self.files.values()]
        extras = files, self.model and self.model.model_dump(), self.session_id
        return list(extras) if any(extras) else []


def read(request: types.SendMessageRequest) -> Content:
    message = request.message
    if max(map(len, (message.message_id, message.context_id))) > MAX_ID_LENGTH:
        raise a2a.InvalidParamsError(f"an id has at most {MAX_ID_LENGTH} characters")
    content = _of_metadata([MessageToDict(message.metadata), MessageToDict(request.metadata)])
    content.text = "\n\n".join(part.text for part in message.parts if part.HasField("text"))
    for number, part in enumerate(message.parts):
        place = f"parts[{number}]"
        if ANSWER_KEYS.intersection(part.data.struct_value.fields):
            if content.answer is not None:
                raise a2a.ContentTypeNotSupportedError(f"{place} is a second answer: send it alone")
            content.answer = MessageToDict(part.data.struct_value)
        elif not part.HasField("text"):
            if len(content.files) == MAX_FILES:
                raise a2a.InvalidParamsError(
                    f"a message has at most {MAX_FILES} files and data parts"
                )
            content.files[place] = _file(part, place)
    return content


def _file(part: types.Part, place: str) -> File:
    if part.HasField("url"):
        raise a2a.ContentTypeNotSupportedError(
            f"{place} is a URL, and this agent fetches none: send the bytes in `raw`"
        )
    if part.HasField("data"):
        raw = json.dumps(
            _with_integers(MessageToDict(part.data)), ensure_ascii=False, sort_keys=True
        ).encode()
        name, media_type = part.filename or "data.json", "application/json"
    elif part.HasField("raw"):
        raw, name = part.raw, part.filename or "file"
        declared = part.media_type or mimetypes.types_map.get(posixpath.splitext(name)[1].lower())
        media_type = (declared or "application/octet-stream").partition(";")[0].strip().lower()
    else:
        raise a2a.InvalidParamsError(f"{place} has no text, raw or data")
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise a2a.InvalidParamsError(f"{place}.mediaType is not a media type")
    if len(name) > MAX_ID_LENGTH or not name.isprintable():
        raise a2a.InvalidParamsError(
            f"{place}.filename must be printable, and of at most {MAX_ID_LENGTH} characters"
        )
    file = File(name=name, media_type=media_type, base64=b64encode(raw).decode())
    if file.is_text and raw.decode(errors="replace").encode() != raw:
        raise a2a.InvalidParamsError(f"{place} is text, so it must be UTF-8")
    return file


def _with_integers(value: object) -> object:
    """Protobuf has made a double of each number."""
    if isinstance(value, dict):
        return {name: _with_integers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    if isinstance(value, float) and abs(value) <= 2**53 and value.is_integer():
        return int(value)
    return value


def _of_metadata(sources: list[Json]) -> Content:
    if _value(sources, WORKSPACE):
        raise a2a.UnsupportedOperationError(f"{WORKSPACE} is not supported: name a directory")
    content = Content()
    if _value(sources, MODEL) is not None:
        provider, name = (_text(sources, f"{MODEL}.{key}") for key in ("providerID", "modelID"))
        if not (provider and name):
            raise a2a.InvalidParamsError(f"{MODEL} needs both providerID and modelID")
        content.model = ModelChoice(provider=provider, name=name)
    # A task that reached no runtime shows its own id as its session's, and the hub sends that back.
    if (session_id := _text(sources, SESSION)) and not _NEVER_STARTED.fullmatch(session_id):
        content.session_id = session_id
    if directory := _text(sources, DIRECTORY, 1024):
        content.directory = posixpath.normpath(directory)
    return content


def _text(sources: list[Json], path: str, longest: int = MAX_ID_LENGTH) -> str | None:
    value = _value(sources, path)
    if value is None or (isinstance(value, str) and len(value) <= longest):
        return value
    raise a2a.InvalidParamsError(f"{path} must be a string of at most {longest} characters")


def _value(sources: list[Json], path: str) -> object:
    """From the message's metadata or the request's. Neither may overrule the other."""
    values: list[Any] = sources
    names = path.split(".")
    for depth, name in enumerate(names[1:], 1):
        if not all(isinstance(value, dict) for value in values):
            raise a2a.InvalidParamsError(f"{'.'.join(names[:depth])} must be an object")
        values = [value[name] for value in values if value.get(name) is not None]
    if values and values[0] != values[-1]:
        raise a2a.InvalidParamsError(f"{path} differs between the message and the request")
    return values[0] if values else None
