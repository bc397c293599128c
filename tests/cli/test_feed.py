import io
import json

import pytest

from interrupt_bridge.cli.event_file import MAX_AT_ONCE, open_text, read_events
from tests.support import events as e

EVENTS = [e.asked("p1", patterns=["héllo \u2028 世界 🚀"]), e.replied("p1")]
ONE, TWO = (json.dumps(event, ensure_ascii=False) for event in EVENTS)
TEXTS = {
    "lines": f"{ONE}\n{TWO}\n",
    "no final newline": f"{ONE}\n{TWO}",
    "CRLF and blank lines": f"\r\n{ONE}\r\n\r\n  \r\n{TWO}\r\n",
    "array": f"[{ONE},{TWO}]",
    "indented array": json.dumps(EVENTS, indent=2),
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "SSE": f": hi\nevent: message\nid: 1\ndata: {ONE}\n\nretry: 5\ndata:{TWO}\n\n",
    "SSE without blank lines": f"data: {ONE}\ndata: {TWO}",
    "SSE over several lines": f"data: {{\ndata: {ONE[1:]}\n\ndata: {TWO}\n\n",
}


def read(data):
    return list(read_events(open_text(io.BufferedReader(io.BytesIO(data)))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", TEXTS)
def test_every_form_gives_the_same_events(name, encoding):
    assert [json.loads(item.event) for item in read(TEXTS[name].encode(encoding))] == EVENTS


@pytest.mark.parametrize(
    ("data", "line", "words", "events"),
    [
        (f"{ONE}\n{{oops\n{TWO}".encode(), 2, "invalid JSON", 2),
        (f"[INFO] hello\n{ONE}\n{TWO}".encode(), 1, "invalid JSON", 2),
        (f"{ONE}\n\n42\n".encode(), 3, "not a JSON object", 1),
        (b'{"type": "caf\xe9"}\n' + TWO.encode(), 1, "not valid UTF-8", 1),
        (f"[\n{ONE},\n7,\n{TWO}]".encode(), 3, "not a JSON object", 2),
        (f"[\n{ONE},\n{{\n,}}]".encode(), 4, "the rest of the file was not read", 1),
        (f"[\n{ONE}".encode(), 2, "not closed", 1),
        (f"{ONE[9:]}\n\ndata: {ONE}\n\ndata: {TWO}\n".encode(), 1, "invalid JSON", 2),
        (f"data: {ONE}\n\ncurl: (18) transfer closed\n".encode(), 3, "SSE", 1),
        (f"data: {ONE}\n\ndata: {TWO[:20]}".encode(), 3, "invalid JSON", 1),
        (b'{"a":' + b"[" * 100_000, 1, "nested too deeply", 0),
    ],
)
def test_what_cannot_be_read_is_named_by_its_line(data, line, words, events):
    items = read(data)
    (bad,) = (item for item in items if item.problem)
    assert bad.line == line
    assert words in bad.problem
    assert len(items) == events + 1


@pytest.mark.parametrize("form", ["{}\n{}\n", "data: {}\n\ndata: {}\n\n"])
def test_an_event_past_the_limit_costs_only_itself(form):
    fits, large = (json.dumps({"type": "x" * (megabytes * 10**6)}) for megabytes in (8, 9))
    first, second = read(form.format(large, fits).encode())
    assert "8 MiB" in first.problem
    assert second.event == fits


@pytest.mark.parametrize(
    ("start", "repeated"),
    [(b"", b"x"), (b"[\n", b"{},\n"), (b"data: [\n", b"data: {},\n")],
    ids=["line", "array", "SSE"],
)
def test_endless_input_is_refused_at_the_limit(start, repeated):
    class Endless(io.RawIOBase):
        given = 0

        def readable(self):
            return True

        def readinto(self, buffer):
            data = (b"" if self.given else start) + repeated * 100
            buffer[: len(data)] = data
            self.given += len(data)
            assert self.given < 2 * MAX_AT_ONCE
            return len(data)

    (item,) = read_events(open_text(io.BufferedReader(Endless())))
    assert "32 MiB" in item.problem


def test_an_array_may_hold_large_events_but_none_past_the_limit():
    fits, large = ({"type": "x" * (megabytes * 10**6)} for megabytes in (1, 9))
    first, second = read(json.dumps([fits, large]).encode())
    assert json.loads(first.event) == fits
    assert "8 MiB" in second.problem


def test_feed_sends_the_good_lines_and_fails(rig, tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_text(f"{ONE}\nnonsense\n{TWO}\n", "utf-16")
    done = rig.run("feed", file)
    assert done.returncode == 1
    assert f"{file}, line 2: invalid JSON" in done.stderr
    assert [json.loads(f[b"event"]) for _, f in rig.redis.xrange(rig.stream)] == EVENTS


@pytest.mark.parametrize("name", ["missing", "."])
def test_a_file_that_cannot_be_opened_gives_one_line(rig, tmp_path, name):
    done = rig.run("feed", tmp_path / name)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot read" in done.stderr
