"""A scripted model behind the chat-completions API, on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex


def call(tool, **arguments):
    return {"name": tool, "arguments": json.dumps(arguments)}


def bash(command, **more):
    return call("bash", command=command, description="A test command", **more)


def ask(*questions):
    return call("question", questions=list(questions))


def choice(question, *labels, multiple=False):
    options = [{"label": label, "description": label} for label in labels]
    return {"question": question, "header": "Choose", "options": options, "multiple": multiple}


def delegate(prompt, agent="general"):
    return call("task", description="A subtask", prompt=prompt, subagent_type=agent)


class Script:
    """The model's replies in one turn. Each is text, a list of tool calls, an HTTP status, or a
    `threading.Event` to wait for. A prompt that holds `prompt` selects the script."""

    def __init__(self, steps):
        self.prompt = f"script-{token_hex(6)}"
        self.steps = steps
        self.requests = []

    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[0]["tools"]}

    def results(self):
        """What the tools told the model, as of its latest request."""
        messages = self.requests[-1]["messages"] if self.requests else []
        return [message["content"] for message in messages if message["role"] == "tool"]


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._scripts = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *steps):
        script = Script(steps)
        self._scripts[script.prompt] = script
        return script

    def reply_to(self, request):
        script, replies = None, 0
        for message in request["messages"]:
            replies += message["role"] == "assistant"
            if message["role"] == "user":
                names = re.findall(r"script-[0-9a-f]{12}", json.dumps(message["content"]))
                script, replies = self._scripts.get(names[0]) if names else None, 0
        # A request without tools asks for a title, or for a compaction's summary.
        if script is None or not request.get("tools"):
            return "Hello."
        script.requests.append(request)
        step = script.steps[replies] if replies < len(script.steps) else "Done."
        if isinstance(step, threading.Event):
            step.wait(120)
            return "Done."
        return step

    def handle_error(self, *_):
        """OpenCode hangs up on an abort."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = self.server.reply_to(request)
        if isinstance(reply, int):
            return self._send(reply, "application/json", '{"error": {"message": "No credit"}}')
        if isinstance(reply, str):
            deltas, finish = [{"content": word} for word in re.split(r"(?<= )", reply)], "stop"
        else:
            calls = [
                {"index": n, "id": f"call_{token_hex(4)}", "type": "function", "function": function}
                for n, function in enumerate(reply)
            ]
            deltas, finish = [{"tool_calls": calls}], "tool_calls"
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
        chunks = [json.dumps({"id": "1", "choices": [{"index": 0, **c}]}) for c in choices]
        if "[fills the context]" in json.dumps(reply):
            usage = {"prompt_tokens": 199_000, "completion_tokens": 1}
            chunks.append(json.dumps({"id": "1", "choices": [], "usage": usage}))
        body = "".join(f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]"))
        return self._send(200, "text/event-stream", body)

    def _send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
