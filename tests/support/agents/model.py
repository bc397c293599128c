"""A scripted model on loopback."""

import json
import re
import tempfile
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex
from socketserver import ThreadingUnixStreamServer

from tests.support.agents.model_apis import BY_PATH, offers_tools

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
"""A picture for it to look at: a PNG of one red point."""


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


class Streamed(str):
    """Text that the model gives word by word. `before_word(number)` may take its time."""

    def __new__(cls, text, before_word):
        self = super().__new__(cls, text)
        self.before_word = before_word
        return self


class Introduced(list):
    """Tool calls with text before them, in the same reply. Gemini's API leaves the text out."""

    def __init__(self, text, calls):
        super().__init__(calls)
        self.text = text


class Script:
    """The model's replies in one turn. Each is text, a list of tool calls, an HTTP status, a
    `threading.Event` to wait for, or a function from the request to a reply. A prompt that holds
    `prompt` selects the script."""

    def __init__(self, steps):
        self.prompt = f"script-{token_hex(6)}"
        self.steps = steps
        self.requests = []
        self.history = []

    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[0]["tools"]}

    def results(self):
        """What the tools told the model, as of its latest request."""
        return [text for role, text in self.history if role == "tool"]


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._scripts = {}
        self._unix = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def unix_socket(self):
        """A second way in, for an agent in a network namespace of its own."""
        if not self._unix:
            self._folder = tempfile.TemporaryDirectory()
            self._unix = ThreadingUnixStreamServer(f"{self._folder.name}/model", _Handler)
            self._unix.reply_to, self._unix.handle_error = self.reply_to, self.handle_error
            self._unix.daemon_threads = True
            threading.Thread(target=self._unix.serve_forever, daemon=True).start()
        return self._unix.server_address

    def shutdown(self):
        super().shutdown()
        if self._unix:
            self._unix.shutdown()

    def script(self, *steps):
        script = Script(steps)
        self._scripts[script.prompt] = script
        return script

    def reply_to(self, request, history):
        script, replies, before = None, 0, None
        for role, text in history:
            replies += role == "assistant" != before
            if role == "user" and (names := re.findall(r"script-[0-9a-f]{12}", text)):
                script, replies = self._scripts.get(names[-1]), 0
            before = role
        # A request without tools asks for a title, or for a compaction's summary.
        if script is None or not offers_tools(request):
            return "Hello."
        script.requests.append(request)
        script.history = history
        step = script.steps[replies] if replies < len(script.steps) else "Done."
        if isinstance(step, threading.Event):
            step.wait(120)
            return "Done."
        return step(request) if callable(step) else step

    def handle_error(self, *_):
        """An agent hangs up on an abort."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        for read, write in (api for end, api in BY_PATH.items() if path.endswith(end)):
            reply = self.server.reply_to(request, read(request))
            if isinstance(reply, int):
                return self._send(reply, "application/json", '{"error": {"message": "No credit"}}')
            if isinstance(reply, Streamed):
                return self._stream(write(reply), reply.before_word)
            return self._send(200, "text/event-stream", write(reply))
        return self._send(404, "application/json", "{}")

    def _stream(self, body, before_word):
        self._send(200, "text/event-stream", "")
        for number, event in enumerate(re.split(r"(?<=\n\n)", body)):
            before_word(number)
            self.wfile.write(event.encode())

    def _send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
