"""Each part of a message, and its metadata, goes as far as declared or is refused by name."""

import json
from base64 import b64decode

from a2a import types

from tests.support import events as e
from tests.support.a2a import BEARER, CARD, Whole, connect, file, message, rpc, send, shared

ABLE = {"prompt_fields": ["model", "same_session"], "media_types": ["text/*", "application/json"]}
RELEASED_FIELDS = {"version", "kind", "task_id", "context_id", "message_id", "text", "directory"}


def test_a_connector_is_sent_nothing_that_it_has_not_declared(rig, gateway):
    def offered():
        card = gateway.get(CARD).json()
        uris = str([extension["uri"] for extension in card["capabilities"]["extensions"]])
        return (
            "model-selection" in uris,
            "session-binding" in uris,
            "text/*" in card["defaultInputModes"],
        )

    rig.connect_by_hand()
    rig.send(e.created("s"), directory="/srv/app")
    rig.settle()
    assert offered() == (False, False, False)
    for refusal, code, named in [
        (send(gateway, "hi", {"rows": 1}), -32005, "parts[1] is application/json"),
        (send(gateway, "hi", file(b"x", "text/plain")), -32005, "parts[1] is text/plain"),
        (send(gateway, metadata=shared("a/b")), -32004, "metadata.shared.model"),
        (send(gateway, metadata=shared(session="s")), -32004, "metadata.shared.session.id"),
    ]:
        assert (refusal["code"], named in refusal["message"]) == (code, True)
    # The hub names a context's own session in each message, which asks for nothing new.
    rig.redis.set(rig.key("context:default\x1fc"), "s")
    send(gateway, contextId="c", metadata=shared(session="s"))
    assert [command.keys() for command in rig.commands()] == [RELEASED_FIELDS]
    rig.connect_by_hand(**ABLE)
    assert offered() == (True, True, True)


def test_files_data_and_the_model_reach_a_connector_that_takes_them(rig, gateway):
    rig.connect_by_hand(**ABLE)
    parts = "See", file("é".encode(), "Text/CSV; charset=utf-8"), {"rows": [1, 2.5]}, "these"
    said = message(*parts, file(b"<p>", name="a.html"), messageId="m")
    params = {
        "message": said,
        "metadata": shared("a/b"),
        "configuration": {"returnImmediately": True},
    }
    first, again = (rpc(gateway, "SendMessage", params)["task"]["id"] for _ in range(2))
    (command,) = rig.commands()
    assert (first, command["text"]) == (again, "See\n\nthese")
    assert command["model"] == {"provider": "a", "name": "b"}
    assert [
        (f["name"], f["media_type"], b64decode(f["base64"]).decode()) for f in command["files"]
    ] == [
        ("file", "text/csv", "é"),
        ("data.json", "application/json", '{"rows": [1, 2.5]}'),
        ("a.html", "text/html", "<p>"),
    ]
    assert rpc(gateway, "SendMessage", params | {"metadata": shared("a/c")})["task"]["id"] != first
    assert "task" in send(gateway, file(b"alone", "text/plain"))


def test_what_cannot_be_used_is_refused_by_name(rig, gateway):
    rig.connect_by_hand(**ABLE)
    for part, named in [
        (Whole(url=gateway.url + "/healthz"), "parts[1] is a URL"),
        (
            file(b"x", "image/png"),
            "parts[1] is image/png, and this agent takes only text parts, text/*",
        ),
        (file(b"x"), "parts[1] is application/octet-stream"),
        (file(b"\xff", "text/plain"), "parts[1] is text, so it must be UTF-8"),
        (file(b"x", "text/a,b"), "parts[1].mediaType"),
        (file(b"x", "text/plain", "a\nb"), "parts[1].filename"),
        (Whole(), "parts[1] has no"),
        ({"request_id": "late", "reply": "once"}, "is an answer, and no prompt waits"),
    ]:
        assert named in send(gateway, "hi", part)["message"]
    assert "at most 32 files" in send(gateway, "hi", *[{"a": 1}] * 33)["message"]
    for metadata, named in [
        ({"shared": {"model": "a/b"}}, "metadata.shared.model must be an object"),
        ({"shared": {"model": {"modelID": "b"}}}, "metadata.shared.model needs both"),
        ({"shared": {"session": {"id": 7}}}, "metadata.shared.session.id must be a string"),
        ({"opencode": {"directory": ["/srv/app"]}}, "metadata.opencode.directory must be"),
        ({"opencode": {"workspace": {"id": "w"}}}, "metadata.opencode.workspace.id"),
    ]:
        assert named in send(gateway, metadata=metadata)["message"]
    both = {"message": message("hi", metadata=shared("a/b")), "metadata": shared("a/c")}
    assert "metadata.shared.model differs" in rpc(gateway, "SendMessage", both)["message"]
    assert rig.commands() == []
    assert "task" in send(gateway, "hi", *[{"a": 1}] * 32, metadata=shared("a/b"))


def test_a_session_is_continued_only_within_the_allowed_directories(rig, gateway):
    rig.connect_by_hand(**ABLE)
    rig.connect_by_hand("other", **ABLE)
    rig.send(e.created("ours"), e.created("child", "ours"), e.busy("busy"), directory="/srv/lib/x")
    rig.send(e.created("outside"), directory="/etc")
    rig.send(e.created("nowhere"))
    rig.send(e.created("others"), runtime="other", directory="/srv/app")
    rig.settle()

    def to(session, **fields):
        return send(gateway, metadata=shared(session=session) | fields.pop("more", {}), **fields)

    unknown = to("unknown")
    assert unknown["code"] == -32602
    assert [to(name) for name in ("outside", "nowhere", "child")] == [unknown] * 3
    assert "has a task open" in to("busy", contextId="new")["message"]
    assert (
        "another directory" in to("ours", more={"opencode": {"directory": "/srv/app"}})["message"]
    )
    alone = {"message": message("hi", metadata=shared(session="others"))}
    assert rpc(gateway, "SendMessage", alone, path="/runtimes/default") == unknown
    assert rig.commands() == []

    assert to("ours")["task"]["contextId"] == "ours"
    assert "has a task open" in to("ours", contextId="new")["message"]
    assert to("others", contextId="new")["task"]["metadata"]["bridge"]["runtime"] == "other"
    assert [
        (command["session_id"], command["same_session"], command["directory"])
        for command in rig.commands() + rig.commands("other")
    ] == [("ours", True, "/srv/lib/x"), ("others", True, "/srv/app")]


def bind(rig, runtime, context, session, directory):
    """As a connector does when it takes a context's message."""
    rig.redis.set(rig.key(f"context:{runtime}\x1f{context}"), session)
    rig.redis.set(rig.key(f"directory:{runtime}\x1f{context}"), directory)
    rig.send(e.created(session), runtime=runtime, directory=directory, context_id=context)
    rig.settle()


def test_a_context_that_works_outside_the_allowed_directories_is_out_of_reach(rig, gateway):
    rig.connect_by_hand(**ABLE)
    bind(rig, "default", "c", "ses_c", "/etc")
    for fields in ({"contextId": "c"}, {"metadata": shared(session="ses_c")}):
        assert send(gateway, **fields)["code"] == -32602
        body, headers = {"message": message("hi", **fields)}, BEARER | {"A2A-Version": "1.0"}
        assert gateway.post("/message:send", json=body, headers=headers).status_code == 400
    assert rig.commands() == []
    bind(rig, "default", "c", "ses_c", "/srv/app")
    assert "task" in send(gateway, contextId="c", metadata=shared(session="ses_c"))


def test_a_context_stays_with_its_runtime(rig, gateway):
    rig.connect_by_hand()
    rig.connect_by_hand("other", until=1)
    bind(rig, "other", "c", "ses_c", "/srv/app")
    assert "'other', is not connected" in send(gateway, contextId="c")["message"]
    rig.connect_by_hand("other")
    assert send(gateway, contextId="c")["task"]["metadata"]["bridge"]["runtime"] == "other"


def test_a_message_for_another_directory_is_no_repeat(rig, gateway):
    rig.connect_by_hand()
    for directory in ("/srv/app", "/srv/lib", "/srv/lib"):
        send(gateway, messageId="m", metadata={"opencode": {"directory": directory}})
    assert [command["directory"] for command in rig.commands()] == ["/srv/app", "/srv/lib"]


def test_a_conversation_goes_on_after_a_task_that_had_no_session(rig, gateway):
    rig.connect_by_hand(**ABLE)
    canceled = rpc(gateway, "CancelTask", {"id": send(gateway, contextId="c")["task"]["id"]})
    send(gateway, contextId="c", metadata={"shared": canceled["metadata"]["shared"]})
    assert [command.keys() for command in rig.commands()] == [RELEASED_FIELDS] * 2


async def test_the_users_message_is_the_tasks_history(rig, gateway):
    rig.connect_by_hand(**ABLE)
    fields = {"messageId": "m", "contextId": "c", "metadata": {"note": "mine"}}
    parts = "hi", file(b"x", "text/plain", "a.txt"), {"a": 1}
    task = send(gateway, *parts, **fields)["task"]
    assert task["history"] == [message(*parts, **fields, taskId=task["id"])]
    assert rpc(gateway, "GetTask", {"id": task["id"]})["history"] == task["history"]
    assert "history" not in rpc(gateway, "GetTask", {"id": task["id"], "historyLength": 0})
    assert "history" not in rpc(gateway, "ListTasks", {})["tasks"][0]
    assert rpc(gateway, "ListTasks", {"historyLength": 5})["tasks"][0]["history"] == task["history"]

    deep = json.loads('{"a":' * 27 + "0" + "}" * 27)
    task = send(gateway, deep, metadata={"deep": deep})["task"]
    async with connect(gateway) as client:
        (repeated,) = (await client.get_task(types.GetTaskRequest(id=task["id"]))).history
    assert json.loads(repeated.parts[0].data.string_value) == deep
