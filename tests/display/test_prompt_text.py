"""A person sees all that they approve."""

import json
from hashlib import sha256
from random import Random

import pytest

from interrupt_bridge.display.prompt_text import display_message, render
from tests.lifecycle.harness import START, Bridge
from tests.support import events as e

# Pieces that could pass for one another, or for the text's own structure.
PIECES = [
    *(
        "a",
        "b",
        " ",
        ", ",
        "\n",
        "\\n",
        "\\",
        "\t",
        "⇥   ",
        "\r",
        "…",
        " — ",
        ": ",
        " = ",
        '"',
        "*",
    ),
    *(
        "\u202e",
        "\\u202e",
        "\u00a0",
        "\ufe0f",
        "é",
        "e\u0301",
        "\nPattern: a",
        "\n  | a",
        "1",
        "null",
    ),
    *("\\x20", "a" * 190, "The agent has a question", "Allow a"),
]


def details_of(ask, *before, **fields):
    bridge = Bridge(*before)
    bridge.send(ask, **fields)
    return bridge.interrupt["details"]


def random_details(random):
    def text():
        return "".join(random.choices(PIECES, k=random.choice((0, 1, 1, 1, 2, 3))))

    def some(make, most=2):
        return [make() for _ in range(random.randint(0, most))]

    def value():
        return random.choice((text(), text(), 1, None, some(text), {text(): text()}))

    def question():
        options = some(lambda: {"label": text(), "description": random.choice(("", text()))})
        asked = {"question": text(), "header": random.choice(("", text())), "options": options}
        return asked | {"multiple": random.random() < 0.3} | rarely(custom=lambda: False)

    def file():
        return {"path": text(), "change": random.choice(("add", "move"))} | rarely(
            to=text, note=text
        )

    def rarely(**makers):
        return {name: make() for name, make in makers.items() if random.random() < 0.12}

    shared = rarely(directory=text, session_title=text, input_unknown=lambda: True)
    shared |= rarely(files=lambda: [file(), *some(file, 1)], input=value)
    shared |= rarely(answer_in=lambda: "terminal")
    if random.random() < 0.3:
        return {"questions": some(question)} | shared
    asked = {"permission": random.choice(("a", "a", text())), "patterns": some(text)}
    asked |= {"always": some(text, 1) if random.random() < 0.2 else []}
    return (
        asked
        | shared
        | rarely(reject_means=text)
        | rarely(command=text, diff=text, always_means=text, replies=lambda: ["once"])
    )


@pytest.mark.parametrize("seed", range(3))
def test_two_different_requests_never_print_alike(seed):
    random, seen = Random(seed), {}
    for _ in range(20_000):
        details = random_details(random)
        text = render(details)
        assert text.replace("\n", "").replace("\xa0", "").isprintable()  # As prose may have.
        # What the eye cannot tell apart counts as alike.
        looks = "\n".join(line.rstrip() for line in text.replace("|  \n", "|_\n").split("\n"))
        looks += "_" * text.endswith("|  ")
        assert seen.setdefault(looks, details) == details
    assert len(seen) > 10_000


def test_a_long_command_and_every_pattern_are_whole():
    command = "echo " + "a" * 200 + " && touch x"
    v2 = e.event("permission.v2.asked", id="r", sessionID="s", action="bash", resources=[command])
    summary, rest = details_of(v2)["display_message"].split("\n")
    assert (len(summary), rest) == (200, f"Pattern: {command}")
    patterns = [f"src/{'deep/' * 10}{number}.py" for number in range(9)]
    text = details_of(e.asked("r", permission="edit", patterns=patterns))["display_message"]
    assert text.split("\n")[1:] == [f"Pattern: {pattern}" for pattern in patterns]


def test_a_prompt_names_its_arguments_files_and_place():
    files = [{"path": "a.py", "change": "move", "to": "b.py"}]
    ask = e.asked(
        "r", "child", permission="db", patterns=["*"], files=files, replies=["reject", "once"]
    )
    ask["properties"] |= {
        "input": {"limit": 1},
        "metadata": {"sql": "DROP TABLE t", "diff": "-a\n+b"},
    }
    sessions = e.created(e.ROOT, title="Tidy up"), e.created("child", e.ROOT, "Helper")
    details = details_of(ask, *sessions, directory="/srv/app")
    assert details["input"] == {"limit": 1, "sql": "DROP TABLE t"}
    assert details["display_message"].split("\n") == [
        'Allow db: {"limit":1,"sql":"DROP TABLE t"}',
        "Pattern: *",
        "Replies: once, reject",
        "Directory: /srv/app",
        "Session: Tidy up",
        "File to move: a.py",
        "  New path: b.py",
        *("Diff:", "  | -a", "  | +b"),
        *("Arguments:", "  limit = 1", "  sql: DROP TABLE t"),
    ]
    assert details_of(e.asked("r", directory="/tmp"), directory="/srv/app")["directory"] == "/tmp"


def test_nothing_is_dropped_for_its_shape_or_its_name():
    odd = {"files": "a.py", "replies": ["maybe"], "directory": 5, "input": {"command": 1, "n": 1}}
    details = details_of(e.asked("r", metadata={"command": ["ls"], "n": 1}, **odd))
    assert details["input"] == odd["input"] | {"metadata.command": ["ls"]} | {
        name: odd[name] for name in ("files", "replies", "directory")
    }
    assert details_of(e.question("q", metadata={"plan": "Step 1"}))["input"] == {"plan": "Step 1"}


def test_cut_content_shows_its_size_and_digest():
    arguments, diff = {"content": '"é\n' * 100_000, "path": "/etc/passwd"}, "+a\n" * 30_000
    details = details_of(e.asked("r", input=arguments, metadata={"diff": diff}))
    whole = json.dumps(arguments, ensure_ascii=False, separators=(",", ":")).encode()
    kept = json.dumps(details["input"], ensure_ascii=False, separators=(",", ":")).encode()
    assert 250_000 < len(kept) <= 256 * 1024
    assert (details["input_truncated"], details["input"]["path"]) == (True, "/etc/passwd")
    for content in (whole, diff.encode()):
        assert f"{len(content):,} bytes and SHA-256 {sha256(content).hexdigest()}" in render(
            details
        )


@pytest.mark.parametrize("letter", ["a", "世"])
def test_past_16_kib_the_message_says_what_is_missing(letter):
    texts = [
        display_message({"permission": "bash", "patterns": [letter * 20_000 + tail], "always": []})
        for tail in "xy"
    ]
    assert texts[0] != texts[1]
    assert 16_000 < len(texts[0].encode()) <= 16 * 1024
    assert "interrupt-bridge pending" in texts[0].split("\n")[1]
    assert "more bytes are not shown" in texts[0].split("\n")[-1]


@pytest.mark.parametrize(
    ("given", "seconds"),
    [(600, 600), ("90", 90), (0.2, 1), (-5, 0), (10**9, 86400), ("soon", 86400), (True, 86400)],
)
def test_an_ask_may_shorten_its_deadline(given, seconds):
    expires_at = Bridge(e.asked("r", expiresIn=given)).interrupt["expires_at"]
    assert expires_at == START // 1000 + seconds


def test_any_unknown_ask_is_a_dead_letter():
    (reason,) = Bridge(e.event("elicitation.asked", id="r"), e.event("file.edited")).dead
    assert "elicitation.asked" in reason
