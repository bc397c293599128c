"""An MCP server on stdio. Its tool `paint` asks the person for a colour, and returns the reply.

The arguments are the colours to choose from. With none, the answer is free text.
Its tool `sign` is marked as one that only the terminal's own dialog may allow, and `count`
asks for a number.
"""

import json
import sys

TOOL = {"name": "paint", "inputSchema": {"type": "object", "properties": {"wall": {}}}}
SIGN = TOOL | {"name": "sign", "_meta": {"anthropic/requiresUserInteraction": True}}
HELLO = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}


def reaction(message, colours):
    match message:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            return {"result": HELLO | {"protocolVersion": version}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [TOOL, SIGN, TOOL | {"name": "count"}]}}
        case {"method": "tools/call", "params": {"name": "sign"}}:
            return {"result": {"content": [{"type": "text", "text": "Signed"}]}}
        case {"method": "tools/call", "params": {"name": "count"}}:
            schema = {"type": "object", "properties": {"coats": {"type": "number"}}}
            form = {"message": "How many coats?", "requestedSchema": schema}
            return {"method": "elicitation/create", "params": form}
        case {"method": "tools/call"}:
            colour = {"type": "string"} | ({"enum": colours} if colours else {})
            schema = {"type": "object", "properties": {"colour": colour}, "required": ["colour"]}
            # The form takes the call's id, so the form's reply names the call to finish.
            form = {"message": "Which colour?", "requestedSchema": schema}
            return {"method": "elicitation/create", "params": form}
        case {"result": reply}:
            return {"result": {"content": [{"type": "text", "text": json.dumps(reply)}]}}
    return {"error": {"code": -32601, "message": "Unknown method"}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"]} | reaction(message, sys.argv[1:])
            print(json.dumps(reply), flush=True)
