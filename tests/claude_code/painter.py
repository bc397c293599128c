"""An MCP server on standard input, whose one tool asks the person for a colour."""

import json
import sys

TOOL = {"name": "paint", "inputSchema": {"type": "object"}}
FORM = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
HELLO = {"capabilities": {"tools": {}}, "serverInfo": {"name": "painter", "version": "1"}}


def write(request_id, **rest):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": request_id, **rest}) + "\n")
    sys.stdout.flush()


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        match message:
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                write(message["id"], result=HELLO | {"protocolVersion": version})
            case {"method": "tools/list"}:
                write(message["id"], result={"tools": [TOOL]})
            case {"method": "tools/call", "id": painting}:
                form = {"message": "Which colour?", "requestedSchema": FORM}
                write("colour", method="elicitation/create", params=form)
            case {"id": "colour", "result": result}:
                write(painting, result={"content": [{"type": "text", "text": str(result)}]})
            case {"method": _, "id": other}:
                write(other, error={"code": -32601, "message": "Unknown"})
