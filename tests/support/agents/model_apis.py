"""The wire formats in which agents talk to a model.

Each has a function that reads a request as a list of (role, text), where the role is `user`,
`assistant` or `tool`, and one that writes a reply, text or tool calls, as server-sent events.
"""

import json
import re
from secrets import token_hex


def offers_tools(request):
    """For some models Codex lists them in the input, even when it only wants a title."""
    listed = any(item.get("type") == "additional_tools" for item in request.get("input", []))
    return bool(request.get("tools")) or (listed and "format" not in request.get("text", {}))


def read_chat(request):
    return [(each["role"], _text(each.get("content"))) for each in request["messages"]]


def write_chat(reply):
    if isinstance(reply, str):
        deltas, finish = [{"content": word} for word in re.split(r"(?<= )", reply)], "stop"
    else:
        calls = [
            {"index": n, "id": _call_id(), "type": "function", "function": function}
            for n, function in enumerate(reply)
        ]
        deltas, finish = [{"tool_calls": calls}], "tool_calls"
        if words := getattr(reply, "text", None):
            deltas.insert(0, {"content": words})
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    chunks = [{"id": "1", "choices": [{"index": 0, **choice}]} for choice in choices]
    read = 199_000 if "[fills the context]" in json.dumps(reply) else 100
    usage = {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}
    chunks.append({"id": "1", "choices": [], "usage": usage})
    return _events(chunks) + "data: [DONE]\n\n"


def read_gemini(request):
    def role(content):
        results = any("functionResponse" in part for part in content["parts"])
        return "tool" if results else {"model": "assistant"}.get(content["role"], "user")

    return [(role(content), _text(content["parts"])) for content in request["contents"]]


def write_gemini(reply):
    parts = [{"text": reply}]
    if not isinstance(reply, str):
        parts = [
            {"functionCall": {"name": c["name"], "args": json.loads(c["arguments"])}} for c in reply
        ]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10}
    return _events([{"candidates": [candidate], "usageMetadata": usage}])


def read_responses(request):
    roles = {"function_call": "assistant", "function_call_output": "tool"}
    return [
        (
            roles.get(item.get("type")) or item.get("role"),
            _text(item.get("content") or item.get("output")),
        )
        for item in request["input"]
    ]


def write_responses(reply):
    response = {"id": f"resp_{token_hex(4)}"}
    events = [{"type": "response.created", "response": response}]
    (words, calls), items = _words_and_calls(reply), []
    if words is not None:
        item = {"type": "message", "id": f"msg_{token_hex(4)}", "role": "assistant", "content": []}
        events.append({"type": "response.output_item.added", "item": item})
        events.append({"type": "response.output_text.delta", "delta": words})
        items = [item | {"content": [{"type": "output_text", "text": words}]}]
    items += [{"type": "function_call", "call_id": _call_id(), **each} for each in calls]
    events += [{"type": "response.output_item.done", "item": item} for item in items]
    done = response | {"usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}}
    return _events([*events, {"type": "response.completed", "response": done}])


def read_messages(request):
    def parts(message):
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if block.get("type") == "tool_result":
                yield "tool", _text(block.get("content"))
            else:  # What a hook adds within a turn comes as a system message.
                yield message["role"].replace("system", "user"), block.get("text", "")

    return [part for message in request["messages"] for part in parts(message)]


def write_messages(reply):
    words, calls = _words_and_calls(reply)
    blocks = [
        (
            {"type": "tool_use", "id": _call_id(), "name": each["name"], "input": {}},
            {"type": "input_json_delta", "partial_json": each["arguments"]},
        )
        for each in calls
    ]
    if words is not None:
        blocks.insert(0, ({"type": "text", "text": ""}, {"type": "text_delta", "text": words}))
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{token_hex(6)}", "role": "assistant", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message | {"type": "message", "model": "test"}}]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "end_turn" if isinstance(reply, str) else "tool_use"}
    events.append({"type": "message_delta", "delta": stop, "usage": usage})
    return _events([*events, {"type": "message_stop"}])


BY_PATH = {
    "/messages": (read_messages, write_messages),
    "/chat/completions": (read_chat, write_chat),
    ":streamGenerateContent": (read_gemini, write_gemini),
    "/responses": (read_responses, write_responses),
}


def _words_and_calls(reply):
    return (reply, []) if isinstance(reply, str) else (getattr(reply, "text", None), reply)


def _text(content):
    return content if isinstance(content, str) else json.dumps(content)


def _call_id():
    return f"call_{token_hex(4)}"


def _events(bodies):
    names = (f"event: {body['type']}\n" if "type" in body else "" for body in bodies)
    return "".join(
        f"{name}data: {json.dumps(body)}\n\n" for name, body in zip(names, bodies, strict=True)
    )
