"""a2a-sdk's own client, and plain JSON-RPC for what it does not know."""

from base64 import b64encode
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.support.ports import LOCAL, NOWHERE
from tests.support.rig import brief

TOKEN = "test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
CARD = "/.well-known/agent-card.json"
PERMISSION, QUESTION = "a2a.interrupt.permission.reply", "a2a.interrupt.question.reply"
BINDINGS = "JSONRPC", "HTTP+JSON"
REJECT = "a2a.interrupt.question.reject"


def start_gateway(rig, *flags):
    return rig.start("gateway", *flags, env={"BRIDGE_GATEWAY_TOKEN": TOKEN}).wait_ready()


def by_server(rig, *flags):
    """From now on, the commands that `rig.run` can run by a gateway have no way to Redis."""
    gateway, run = start_gateway(rig, *flags), rig.run
    way = {"BRIDGE_SERVER": gateway.url, "BRIDGE_TOKEN": TOKEN}
    way["BRIDGE_REDIS_URL"] = f"redis://{NOWHERE}"

    def run_by_server(*arguments, env=None, **options):
        takes_it = arguments[0] in ("pending", "answer", "history", "send", "dismiss", "doctor")
        takes_it |= arguments[0] in ("sessions", "away")
        return run(*arguments, env=(way if takes_it else {}) | (env or {}), **options)

    rig.run = run_by_server
    return gateway


def sign_in(gateway, token=TOKEN, headers=None):
    """The headers with which the inbox's page would make its calls."""
    reply = httpx.post(
        f"{gateway.url}/api/v1/sign-in", json={"token": token}, headers=headers, **LOCAL
    )
    cookie = reply.headers.get_list("set-cookie")[-1].partition(";")[0]
    return {"Cookie": cookie, "Inbox-Key": reply.json()["key"]}


@asynccontextmanager
async def connect(gateway, prefix="", streaming=True, binding="JSONRPC"):
    async with httpx.AsyncClient(headers=BEARER, **LOCAL, timeout=90) as http:
        config = ClientConfig(
            httpx_client=http, streaming=streaming, supported_protocol_bindings=[binding]
        )
        yield await ClientFactory(config).create_from_url(gateway.url + prefix)


class Whole(dict):
    """A part that is neither plain text nor data."""


def file(content, media_type="", name=""):
    return Whole(raw=b64encode(content).decode(), mediaType=media_type, filename=name)


def shared(model=None, session=None):
    """A message's metadata. `model` is `provider/name`."""
    chosen = model and dict(zip(("providerID", "modelID"), model.split("/"), strict=True))
    return {
        "shared": ({"model": chosen} if model else {})
        | ({"session": {"id": session}} if session else {})
    }


def message(*parts, **fields):
    body = [
        part if isinstance(part, Whole) else {"text" if isinstance(part, str) else "data": part}
        for part in parts
    ]
    return {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": body} | fields


def request(*parts, **fields):
    return ParseDict({"message": message(*parts, **fields)}, types.SendMessageRequest())


def rpc(gateway, method, params, version="1.0", path="/"):
    """The `result` of a call, or its `error`."""
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    headers = BEARER | ({"A2A-Version": version} if version else {})
    reply = gateway.post(path, json=call, headers=headers).json()
    return reply.get("result") or reply["error"]


def send(gateway, text="hi", *parts, **fields):
    configuration = {"returnImmediately": True}
    return rpc(
        gateway,
        "SendMessage",
        {"message": message(text, *parts, **fields), "configuration": configuration},
    )


def subscribe(client, task_id):
    return Stream(client.subscribe(types.SubscribeToTaskRequest(id=task_id)))


def state(gateway, task_id):
    return rpc(gateway, "GetTask", {"id": task_id})["status"]["state"].removeprefix("TASK_STATE_")


def approve(gateway, interrupt):
    assert rpc(gateway, PERMISSION, {"request_id": interrupt["request_id"], "reply": "once"})["ok"]


class Stream:
    """A task's stream, and what has been read of it."""

    def __init__(self, events):
        self._events = events
        self.seen = []

    async def next(self):
        self.seen.append(MessageToDict(await anext(self._events)))
        return self.seen[-1]

    async def asked(self):
        while True:
            update = (await self.next()).get("statusUpdate", {})
            interrupt = update.get("metadata", {}).get("shared", {}).get("interrupt", {})
            if interrupt.get("phase") == "asked":
                return interrupt

    async def finish(self):
        """Read to the end, and return the status updates in brief."""
        self.seen += [MessageToDict(event) async for event in self._events]
        return [brief(event) for event in self.seen if "statusUpdate" in event]

    @property
    def task(self):
        return self.seen[0]["task"]

    def texts(self):
        """Each text artifact, put together from the snapshot and the updates."""
        found = {a["artifactId"]: a["parts"][0].get("text") for a in self.task.get("artifacts", ())}
        for update in filter(None, (event.get("artifactUpdate") for event in self.seen)):
            name, text = (
                update["artifact"]["artifactId"],
                update["artifact"]["parts"][0].get("text"),
            )
            found[name] = found[name] + text if update.get("append") else text
        return [text for text in found.values() if text is not None]
