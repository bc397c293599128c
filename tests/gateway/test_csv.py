"""The history's CSV is whole or visibly not, and no spreadsheet runs any of it."""

import csv
import io
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from interrupt_bridge.client.history import csv_file as history_csv
from tests.gateway.test_tokens import add
from tests.support import events as e
from tests.support.a2a import BEARER, PERMISSION, rpc, start_gateway
from tests.support.ports import LOCAL
from tests.support.rig import Rig
from tests.support.waiting import until


def test_no_cell_is_a_formula_under_any_common_separator(rig, gateway):
    starts = ["", ";", "x;", "x\t", "x|", "x\n", "x\r", 'x;"', 'x"; ', "x,", 'x",', ";;", "\n\n"]
    texts = [f"{start}{sign}1+1" for start in starts for sign in "=+-@\uff1d"]
    plain = 'rm -rf a,b; echo "x=1" | wc -l'
    for n, text in enumerate([*texts, ";=" * 20_000, "\n" * 40_000, plain]):
        reply = e.event("permission.replied", requestID=f"p{n}", reply="once", answeredBy="a;=1")
        rig.send(e.asked(f"p{n}", metadata={"command": text}), reply)
    rig.settle()
    download = gateway.get("/api/v1/history.csv", headers=BEARER).text.removeprefix("\ufeff")
    for text in (download, rig.run("history", "--csv").stdout):
        for separator in ",;\t|":
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
            cells = [cell for row in rows for cell in row]
            assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))] == []
    whole, *cut = [row["command"] for row in csv.DictReader(io.StringIO(download))][:3]
    assert whole == plain
    assert all(cell.endswith(history_csv.CUT) and len(cell) < 32_767 for cell in cut)


@pytest.mark.parametrize(
    "fault",
    ["killed", *(pytest.param(each, marks=pytest.mark.live) for each in ("revoked", "stalled"))],
)
def test_a_download_is_whole_or_fails(server, fault):
    with Rig(server.url) as rig:
        rig.start("worker")
        gateway, ada = start_gateway(rig), add(rig, "ada", "--can", "read")
        rig.send(e.asked("p", metadata={"command": "x" * 30_000}), e.replied("p"))
        rig.settle()
        ((_, record),) = rig.redis.xrange(rig.key("history"))
        for _ in range(499):  # More than the sockets' buffers hold.
            rig.redis.xadd(rig.key("history"), record)
        assert gateway.get("/api/v1/history.csv", headers=ada).text.count('"p",') == 500

        url, received = f"{gateway.url}/api/v1/history.csv", bytearray()
        with httpx.stream("GET", url, headers=ada, **LOCAL, timeout=30) as reply:
            if fault == "revoked":
                rig.run("tokens", "revoke", "ada")
            else:
                server.process.send_signal(signal.SIGSTOP if fault == "stalled" else signal.SIGKILL)
            until(lambda: gateway.logged("broken off"))
            with pytest.raises(httpx.RemoteProtocolError):
                list(map(received.extend, reply.iter_bytes()))
        server.process.send_signal(signal.SIGCONT)
    assert received.decode().endswith(history_csv.BROKEN)
    with pytest.raises(csv.Error, match="unexpected end"):
        list(csv.reader(io.StringIO(received.decode("utf-8-sig")), strict=True))


def with_gaps(rig, gateway):
    """A history with an unconfirmed answer, a damaged record and seven that were cut."""
    rig.connect_by_hand()
    rig.send(e.asked("p"))
    rig.settle()
    with ThreadPoolExecutor() as pool:
        pool.submit(rpc, gateway, PERMISSION, {"request_id": "p", "reply": "once"})
        until(rig.commands)
        rig.send(e.expired("p"))
    rig.settle()
    rig.redis.hset(rig.key("meta"), "history_cut", 7)
    return rig.redis.xadd(rig.key("history"), {"note": "not a record"}).decode()


def test_a_download_says_what_is_unconfirmed_and_what_it_lacks(rig, gateway):
    damaged = with_gaps(rig, gateway)
    for headers, count in ((BEARER, "7"), (add(rig, "ada", "--runtime", "default"), "Some")):
        text = gateway.get("/api/v1/history.csv", headers=headers).text
        record, *missing = csv.DictReader(io.StringIO(text))
        assert (record["reply"], record["delivery"]) == ("once", "unconfirmed")
        assert [(row["type"], row["details"]) for row in missing] == [
            ("missing", f"Record {damaged} of stream {rig.stream} is damaged, and is left out."),
            ("missing", f"{count} older record(s) were removed for lack of room."),
        ]
