"""Plays what one client of the real app server was sent, on a socket where the connector looks.

In a recording, `recv` is what that client got and `send` is what it wrote. The connector's own
calls are answered as the server would at that point.
"""

import json
import os
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import unix_serve

from interrupt_bridge.agents.codex.app_server import SOCKET
from tests.support.waiting import until

CAPTURES = Path(__file__).with_name("recordings")


def is_request(message):
    return "id" in message and "method" in message


class Player:
    def __init__(self, home):
        self.replies, self.calls, self.threads = [], [], {}
        self.account = {}
        self.repeats = True
        """Whether joining a thread repeats its requests."""
        self.refuses = set()
        """The calls that fail."""
        self.ignores = set()
        """The calls that get no reply."""
        self.overloads = Counter()
        """For each method, how many more calls are told to come back later."""
        self._pending, self._joined, self._connection = {}, set(), None
        self._lock = threading.RLock()
        self._folder = tempfile.TemporaryDirectory()
        self._server = unix_serve(self._serve, path := f"{self._folder.name}/socket")
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        os.utime(path, (0, 0))  # The connector would hold back from a server that is new.
        (home / SOCKET).parent.mkdir(parents=True)
        (home / SOCKET).symlink_to(path)

    def load(self, name):
        lines = list(map(json.loads, (CAPTURES / f"{name}.jsonl").read_text().splitlines()))
        # Where two were listening, the one that had joined the thread.
        client = min(line["client"] for line in lines if "client" in line)
        got, sent = (
            [line[way] for line in lines if line.get("client") == client and way in line]
            for way in ("recv", "send")
        )
        self.left = [message for message in got if "method" in message]
        self.recorded_replies = [message for message in sent if "method" not in message]
        self.recorded_steers = [m["params"] for m in sent if m.get("method") == "turn/steer"]
        # The first thread to be at work is the terminal's, and any other is its subagent.
        root, *children = dict.fromkeys(
            m["params"]["threadId"] for m in self.left if m["method"] == "turn/started"
        )
        for thread in (root, *children):
            parent = {"parentThreadId": root} if thread != root else {}
            self.threads[thread] = {"id": thread, "cwd": "/srv/demo", "status": {"type": "idle"}}
            self.threads[thread] |= parent
        return self

    def play(self, last=lambda message: False):
        """Send messages, up to the first for which `last` holds. Returns that one."""
        while self.left:
            self.send(message := self.left.pop(0))
            if last(message):
                return message
        return None

    def send(self, message):
        until(lambda: self._connection)
        params = message["params"]
        thread = self.threads.get(params.get("threadId"), {})
        with self._lock:
            if is_request(message):
                self._pending[message["id"]] = message
            elif message["method"] == "serverRequest/resolved":
                self._pending.pop(params["requestId"], None)
            elif message["method"] == "thread/status/changed":
                thread["status"] = params["status"]
            self._connection.send(json.dumps(message))
        if thread.get("status", {}).get("type") == "active" and not (self.refuses or self.ignores):
            until(lambda: thread["id"] in self._joined)

    def restart(self):
        """As after a kill: no word, nothing pending, and the same request ids again."""
        with self._lock:
            connection, self._connection = self._connection, None
            self._pending, self._joined, self.threads = {}, set(), {}
        connection.close()

    def steers(self):
        """Without the id by which the connector knows its own messages."""
        steers = (call["params"] for call in self.calls if call["method"] == "turn/steer")
        return [{k: v for k, v in each.items() if k != "clientUserMessageId"} for each in steers]

    def close(self):
        self._server.shutdown()
        self._folder.cleanup()

    def _serve(self, connection):
        with suppress(ConnectionClosed):
            for message in map(json.loads, connection):
                with self._lock:
                    if "method" not in message:
                        self.replies.append(message)
                    elif message["method"] == "initialized":
                        self._connection = connection
                    else:
                        for each in self._react(message):
                            connection.send(json.dumps(each))
                        self.calls.append(message)

    def _react(self, call):
        thread = call["params"].get("threadId")
        if self.overloads[call["method"]]:
            self.overloads[call["method"]] -= 1
            call["method"] += " (dropped)"
            yield {"id": call["id"], "error": {"code": -32001, "message": "retry later"}}
            return
        if call["method"] in self.ignores:
            return
        if call["method"] in self.refuses:
            yield {"id": call["id"], "error": {"code": -32600, "message": "no rollout found"}}
            return
        result = {"thread": self.threads.get(thread), "data": []} | self.account
        yield {"id": call["id"], "result": result}
        if call["method"] == "thread/resume":
            self._joined.add(thread)
            for request in self._pending.values() if self.repeats else ():
                if request["params"]["threadId"] == thread:
                    yield request
