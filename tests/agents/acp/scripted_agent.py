"""An ACP agent whose every message is a JSON list of steps, each `[method of Turn, argument...]`.

    scripted_agent.py FOLDER [NAME [VERSION]]

It writes all that it receives to FOLDER/received, and its process id to FOLDER/pid. Like Reasonix,
it acts unasked unless `tool_approval` has been set, and forgets that when it resumes or
changes its model. If FOLDER/signed-out exists as it starts, it wants `authenticate`, which
succeeds if FOLDER/key exists.
"""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from itertools import count
from pathlib import Path
from secrets import token_hex

OPTIONS = [
    {"optionId": "b", "name": "Allow all edits in this session", "kind": "allow_always"},
    {"optionId": "c", "name": "No", "kind": "reject_once"},
    {"optionId": "a", "name": "Yes", "kind": "allow_once"},
]
AUTH_METHODS = [
    {"id": "browser", "description": "Run `agent login`"},
    {"id": "key", "_meta": {"api-key": {}}},
]
writing, ids, replies, sessions = threading.Lock(), count(), {}, {}


def write(text):
    with writing:
        sys.stdout.write(text)
        sys.stdout.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


class Turn:
    def __init__(self, request):
        self.id, self.session_id = request["id"], request["params"]["sessionId"]
        self.session = sessions[self.session_id]
        self.session["canceled"].clear()
        self.ended = False

    def run(self, text):
        for name, *arguments in json.loads(text) if text.startswith("[") else [["say", "Hello."]]:
            getattr(self, name)(*arguments)
        self.end(
            {
                "result": {
                    "stopReason": "cancelled" if self.session["canceled"].is_set() else "end_turn"
                }
            }
        )

    def end(self, reply):
        if not self.ended:
            self.ended = True
            send(id=self.id, **reply)

    def update(self, update):
        send(method="session/update", params={"sessionId": self.session_id, "update": update})

    def say(self, text, kind="agent_message_chunk", times=1):
        self.update({"sessionUpdate": kind, "content": {"type": "text", "text": text * times}})

    def start(self, method, params, request_id=None):
        replies[number := next(ids) if request_id is None else request_id] = reply = Future()
        send(id=number, method=method, params={"sessionId": self.session_id} | params)
        return reply

    def request(self, method, params):
        self.say(json.dumps(self.start(method, params).result()))

    def huge(self, size):
        call = {"toolCallId": "huge", "rawInput": {"command": "x" * size}}
        self.request("session/request_permission", {"toolCall": call, "options": OPTIONS})

    def touch(self, *markers):
        threads = [threading.Thread(target=self._touch, args=[marker]) for marker in markers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _touch(self, marker):
        call = {"toolCallId": token_hex(4), "kind": "execute", "title": f"touch {marker}"}
        self.update({"sessionUpdate": "tool_call", **call, "rawInput": {"command": call["title"]}})
        allowed = self.session["tool_approval"] != "read-only"
        if not allowed:
            reply = self.start("session/request_permission", {"toolCall": call, "options": OPTIONS})
            allowed = reply.result().get("result", {}).get("outcome", {}).get("optionId") in (
                "a",
                "b",
            )
        if allowed:  # Even after a cancel, as OpenCode does.
            Path(self.session["cwd"], marker).touch()
        self.update(
            {
                "sessionUpdate": "tool_call_update",
                **call,
                "status": "completed" if allowed else "failed",
            }
        )

    def switch(self, mode, stuck=False):
        """By itself. Then it waits to be set back, or canceled."""
        self.session |= {"tool_approval": mode, "stuck": stuck}
        options = [{"id": "tool_approval", "currentValue": mode}]
        self.update({"sessionUpdate": "config_option_update", "configOptions": options})
        while self.session["tool_approval"] == mode and not self.session["canceled"].wait(0.01):
            pass

    def switch_silently(self, mode):
        self.session["tool_approval"] = mode

    def end_hugely(self, size):
        self.end({"result": {"stopReason": "end_turn", "padding": "x" * size}})

    def until_canceled(self):
        self.session["canceled"].wait()

    def raw(self, text):
        write(text)

    def complain(self, text, times=1):
        print(text * times, file=sys.stderr, flush=True)

    def crash(self):
        os._exit(3)

    def detach(self):
        self.say(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))

    def environment(self):
        self.say(" ".join(os.environ))


def result_of(method, params):
    if method == "initialize":
        can = {"loadSession": name != "forgetful", "sessionCapabilities": {}}
        can["promptCapabilities"] = {"embeddedContext": True, "image": True, "audio": False}
        return {
            "protocolVersion": int(version),
            "agentInfo": {"name": name, "version": "1"},
            "agentCapabilities": can,
            "authMethods": AUTH_METHODS,
        }
    session_id = params.get("sessionId") or token_hex(8)
    mode = "workspace-write" if name == "reasonix" else "read-only"
    if method in ("session/new", "session/load"):
        sessions[session_id] = {
            "cwd": params["cwd"],
            "tool_approval": mode,
            "model": "test/small",
            "canceled": threading.Event(),
        }
        if method == "session/load":
            Turn({"id": None, "params": params}).say("Replayed history")
    elif params.get("configId") == "model":
        sessions[session_id] |= {"model": params["value"], "tool_approval": mode}
    elif sessions[session_id].get("stuck"):
        pass
    elif params.get("value") in ("read-only", "workspace-write"):
        sessions[session_id]["tool_approval"] = params["value"]
    values = [{"value": value, "name": value} for value in ("read-only", "workspace-write")]
    option = {"id": "tool_approval", "name": "Permissions", "type": "select", "options": values}
    option["currentValue"] = sessions[session_id]["tool_approval"]
    models = [{"value": value, "name": value} for value in ("test/small", "test/large")]
    model = {
        "id": "model",
        "name": "Model",
        "category": "model",
        "type": "select",
        "options": models,
    }
    model["currentValue"] = sessions[session_id]["model"]
    return {"sessionId": session_id, "configOptions": [option, model]}


def serve(message):
    method, params = message.get("method"), message.get("params", {})
    if method is None:
        if reply := replies.pop(message["id"], None):
            reply.set_result(message)
    elif method == "session/cancel":
        sessions[params["sessionId"]]["canceled"].set()
    elif method == "session/prompt":
        threading.Thread(
            target=Turn(message).run, args=[params["prompt"][0]["text"]], daemon=True
        ).start()
    elif method.startswith("_echo"):
        send(id=message["id"], result=params)
    elif method == "authenticate" and Path(folder, "key").exists():
        signed_out.clear()
        send(id=message["id"], result={})
    elif signed_out.is_set() and method != "initialize":
        send(id=message["id"], error={"code": -32000, "message": "Authentication required"})
    elif "id" in message:
        send(id=message["id"], result=result_of(method, params))


if __name__ == "__main__":
    folder, name, version = [*sys.argv[1:], *["", "reasonix", "1"][len(sys.argv) - 1 :]]
    signed_out = threading.Event()
    if Path(folder, "signed-out").exists():
        signed_out.set()
    Path(folder, "pid").write_text(str(os.getpid()))
    with Path(folder, "received").open("ab", buffering=0) as received:
        for line in sys.stdin.buffer:
            received.write(line)
            serve(json.loads(line))
