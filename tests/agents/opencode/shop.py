"""An MCP server on standard input and output, with one tool and one resource."""

import json
import sys

TOOL = {
    "name": "drop_table",
    "description": "Drops a table",
    "inputSchema": {"type": "object", "properties": {"table": {"type": "string"}}},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "resources": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "resources/list": {"resources": [{"name": "orders", "uri": "shop://orders"}]},
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = RESULTS.get(request["method"], {"content": []})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
