"""An MCP server on stdio. Its tool `paint` asks the person for a colour, and returns the reply."""

import json
import sys

TOOL = {"name": "paint", "inputSchema": {"type": "object", "properties": {"wall": {}}}}
COLOUR = {"type": "string", "enum": ["red", "blue"]}
FORM = {"type": "object", "properties": {"colour": COLOUR}, "required": ["colour"]}
HELLO = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}


def reaction(message):
    match message:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            return {"result": HELLO | {"protocolVersion": version}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [TOOL]}}
        case {"method": "tools/call"}:
            # The form takes the call's id, so the form's reply names the call to finish.
            form = {"message": "Which colour?", "requestedSchema": FORM}
            return {"method": "elicitation/create", "params": form}
        case {"result": reply}:
            return {"result": {"content": [{"type": "text", "text": json.dumps(reply)}]}}
    return {"error": {"code": -32601, "message": "Unknown method"}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"]} | reaction(message)
            print(json.dumps(reply), flush=True)
