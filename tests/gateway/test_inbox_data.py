"""What the gateway works out for the page: Markdown, searches, and its live events."""

import csv
import io
import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from interrupt_bridge.gateway.api import cards, markdown
from tests.gateway.test_tokens import add
from tests.support import events as e
from tests.support.a2a import BEARER, sign_in


@pytest.mark.parametrize(
    "source",
    [
        "<!-- secret --> <details>x</details>",
        "![secret](https://example.org/a.png)",
        "[//]: # (secret)",
        '[text](https://example.org "secret")',
        "[text](javascript:secret)",
        "```sh secret\nls\n```",
        "| a |\n|---|\n| b | secret |",
        ">" * 50 + " secret",
        "*" * 3000 + "secret" + "*" * 3000,
        "&secret; &#x202e;",
    ],
    ids=lambda source: source[:20],
)
def test_markdown_hides_nothing(source):
    shown = json.dumps(markdown.tree(source) or source)
    assert "secret" in shown
    assert '"img"' not in shown
    assert "\\u202e" not in shown


def test_a_plan_is_parsed_and_another_tools_argument_of_that_name_is_not():
    asked = {"patterns": [], "input": {"plan": "# Go\n\n3. **now**"}}
    shown = cards.for_page(asked | {"permission": "ExitPlanMode"})
    assert shown["plan"]["tree"] == [
        ["h1", "", "Go"],
        ["ol", "", ["li", "3", ["strong", "", "now"]]],
    ]
    assert shown["arguments"] == []
    other = cards.for_page(asked | {"permission": "mcp__billing__set_plan"})
    assert ("plan" in other, other["arguments"][0]["name"]) == (False, "plan")


def test_the_history_is_searched_by_what_it_shows(rig, gateway):
    decomposed = "cat cafe\u0301 日本語"
    for name, runtime, by, command in (
        ("p1", "retired", "ada", "git push origin main"),
        ("p2", "desk", "adam", "git push main origin"),
        ("p3", "desk", "grace", "ls metadata/"),
        ("p4", "desk", None, decomposed),
    ):
        reply = e.event("permission.replied", requestID=name, reply="once", answeredBy=by)
        rig.send(e.asked(name, metadata={"command": command}), reply, runtime=runtime)
    rig.settle()

    def get(path, headers=BEARER, **query):
        return gateway.get(f"/api/v1/{path}", params=query, headers=headers).raise_for_status()

    def found(**query):
        return [each["request_id"] for each in get("history", **query).json()["records"]]

    assert found(text="git origin MAIN") == ["p2", "p1"]
    assert found(text='"git push origin main"') == found(text="“push  origin") == ["p1"]
    assert found(text='"ada"') == found(by="ada") == found(request_id="p1") == ["p1"]
    assert found(text="caf\xe9") == found(text="本") == ["p4"]
    assert found(text="pattern") == found(text="allow") == []
    assert next(csv.DictReader(io.StringIO(get("history.csv").text)))["command"] == decomposed
    names = {"runtimes": ["desk", "retired"], "people": ["ada", "adam", "grace"]}
    assert get("history-names").json() == names
    rig.send(e.asked("p5"), e.replied("p5"), runtime="newer")
    rig.settle()
    narrow = add(rig, "bob", "--runtime", "*er", "--runtime", "retired")
    assert get("history-names", narrow).json() == {
        "runtimes": ["newer", "retired"],
        "people": ["ada"],
    }


def socket_of(gateway, cookie, key):
    url = f"{gateway.url.replace('http', 'ws')}/api/v1/events"
    headers = {"Cookie": cookie}
    return connect(url, subprotocols=["inbox", key], additional_headers=headers, proxy=None)


@pytest.mark.live
def test_the_pages_socket_needs_the_key_ends_with_its_token_and_is_small_when_idle(rig, gateway):
    for number in range(200):
        rig.connect_by_hand(f"agent-{number}")
    cookie, key = sign_in(gateway, add(rig, "ada")["Authorization"].split()[1]).values()
    with pytest.raises(InvalidStatus, match="401"), socket_of(gateway, cookie, "wrong"):
        pass
    with socket_of(gateway, cookie, key) as socket:
        reports = (text for text in socket if text.startswith("event: health"))
        assert next(reports).count('"agent-') == 200
        # One comes every two seconds. TCP and TLS add some 150 bytes to each.
        assert (len(next(reports)) + 150) * 1800 < 400_000
        rig.redis.hdel(rig.key("connectors"), "agent-7")
        news = json.loads(next(text for text in reports if "gone" in text).partition("data: ")[2])
        assert (news["runtimes"], news["gone"]) == ([], [[rig.stream, "agent-7"]])
        rig.run("tokens", "revoke", "ada")
        with pytest.raises(ConnectionClosed):
            list(iter(socket.recv, None))
