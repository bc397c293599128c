"""Services that refuse, dawdle, limit a message's length, or read markup into it."""

import asyncio
import re
import socket
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from interrupt_bridge.notify import apprise_service
from interrupt_bridge.notify.apprise_service import AppriseService
from interrupt_bridge.notify.failures import SendFailure, refusal
from interrupt_bridge.notify.inert import inert
from interrupt_bridge.notify.notice import Notice
from tests.notify.conftest import targets
from tests.notify.receiver import HANG
from tests.support import events as e
from tests.support.ports import free_port
from tests.support.tiers import short_and_full
from tests.support.waiting import until

NOTICE = Notice("A title", ["A line"])
INBOX = "https://inbox.example.com/inbox"


def ntfy(receiver, topics="topic"):
    return AppriseService(f"ntfy://{receiver.address}/{topics}", 1)


def topics_of(requests):
    return sorted(each.json["topic"] for each in requests)


@pytest.mark.live
def test_a_recipient_that_refuses_costs_the_other_nothing_and_status_names_it(rig, receiver, start):
    rig.env["BRIDGE_NOTIFY_URL"] += "/closed"
    receiver.judge = lambda request: (403, {}) if request.json["topic"] == "closed" else None
    notifier = start("--notify-after", 0)
    for number in (1, 2):
        rig.send(e.asked(f"p{number}"))
        assert f"request=p{number}" in receiver.wait(number).json["message"]
    until(lambda: targets(rig)[0]["given_up"] == 2)
    assert topics_of(receiver.attempts) == ["closed", "closed", "hunter2", "hunter2"]
    status = rig.run("status").stdout
    assert re.search(r"ntfy-\w+ .* HTTP 403 for some of its recipients", status)
    assert "hunter2" not in status + notifier.stderr


@pytest.mark.parametrize(("failures", "arrives"), [(1, True), (9, False)])
async def test_only_the_recipient_that_failed_is_tried_again(
    receiver, monkeypatch, failures, arrives
):
    monkeypatch.setattr(apprise_service, "PAUSES", (0, 0, 0))
    answers = [(503, {})] * failures
    receiver.judge = lambda sent: answers.pop() if answers and sent.json["topic"] == "b" else None
    (outcome,) = await asyncio.gather(ntfy(receiver, "a/b").send(NOTICE), return_exceptions=True)
    assert topics_of(receiver.taken) == ["a", "b"][: 1 + arrives]
    assert outcome is None if arrives else (outcome.final, len(receiver.attempts)) == (True, 4)


async def test_only_a_failure_that_can_pass_is_tried_again(receiver):
    service, final = ntfy(receiver), {}
    for status in (202, 400, 401, 403, 404, 408, 410, 413, 429, 500, 503):
        receiver.down = status, {"Retry-After": "7"}
        with pytest.raises(SendFailure, match=f"HTTP {status}") as failure:
            await service.send(NOTICE)
        final[status] = failure.value.final
    assert [status for status in final if not final[status]] == [408, 429, 500, 503]
    assert (failure.value.retry_after, len(receiver.attempts)) == (7, len(final))
    with pytest.raises(SendFailure, match="no connection") as failure:
        await AppriseService(f"ntfy://127.0.0.1:{free_port()}/topic", 1).send(NOTICE)
    assert not failure.value.final


@pytest.mark.parametrize("seconds", short_and_full(0, 6))
async def test_a_slow_reply_is_waited_for(receiver, seconds):
    receiver.judge = lambda request: time.sleep(seconds)
    await (service := ntfy(receiver)).send(NOTICE)
    assert (len(receiver.attempts), service._service.socket_read_timeout) == (1, 15)


async def test_a_message_with_no_reply_is_repeated_only_if_it_cannot_have_been_sent(
    receiver, monkeypatch
):
    monkeypatch.setattr(apprise_service, "SEND_SECONDS", 0.9)
    receiver.failures = [HANG]
    service = ntfy(receiver)
    with pytest.raises(SendFailure, match="no answer") as failure:
        await service.send(NOTICE)
    assert failure.value.final
    await service.send(NOTICE)
    assert len(receiver.taken) == 1

    # Nothing accepts the connection, so the TLS handshake stalls.
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"ntfys://127.0.0.1:{deaf.getsockname()[1]}/topic?cto=0.1&rto=20"
        with pytest.raises(SendFailure) as failure:
            await AppriseService(url, 1).send(NOTICE)
    assert not failure.value.final


def test_five_prompts_are_fitted_to_a_short_message_with_the_link(rig, receiver, start):
    rig.env["BRIDGE_NOTIFY_URL"] = f"misskey://token@{receiver.address}"  # It takes 512.
    start("--notify-after", 0, "--notify-details")
    rig.send(*(e.asked(f"p{n}", patterns=[f"make {n} {'é' * 190}"]) for n in range(7)))
    text = receiver.wait().json["text"]
    title, *lines, more, link = text.splitlines()
    assert len(text.encode()) <= 512
    assert (title, more, link) == ("7 prompts are waiting", f"And {7 - len(lines)} more.", INBOX)
    assert lines[0].startswith("default: Allow bash: make 0")


def test_text_is_cut_before_the_link_is():
    notice = Notice("t" * 100, ["x" * 200], links=[f"{INBOX}?request={'r' * 100}", INBOX])

    def within(most):
        return notice.fitted(lambda message: len(message.title + message.body) <= most)

    assert within(1000).body == f"{'x' * 200}\n{notice.links[0]}"
    assert within(210).body == notice.links[0]
    assert within(160).body.endswith(f"…\n{INBOX}")
    assert within(70).title == "t" * 59 + "…"


def test_the_tap_link_leads_to_the_prompt_whatever_its_names_hold(rig, receiver, start):
    start("--notify-after", 0)
    rig.send(e.asked("50% + ü"), runtime="josé")
    taken = receiver.wait()
    for link in (taken.headers["x-click"], taken.json["message"].splitlines()[-1]):
        named = {"request": ["50% + ü"], "runtime": ["josé"], "stream": [rig.stream]}
        assert (link.isascii(), parse_qs(urlsplit(link).query)) == (True, named)
    rig.send(e.asked("a&b"))
    assert receiver.wait(2).headers["x-click"] == INBOX


def test_no_markup_mention_or_link_takes_effect():
    text = inert(
        "@everyone <!channel> <b>a</b> [x](http://evil) **b** _c_ `d` ||e|| ~~f~~ &lt;@U1&gt; \n"
    )
    for active in ("@", "<", ">", "](", "://", "*", "_", "`", "||", "~", "&lt;", "\n"):
        assert active not in text
    samples = "www.example.org/x", "10.0.0.1", "例え。jp", "mailto:a", ":smile:", "#all", "a*", "~b"
    for sample in samples:
        assert not re.search("[.。*~#]|:[a-z]", inert(sample))
    plain = "rm -rf ../my_dir/.cache && ls | wc: done."
    assert inert(plain) == plain


def test_marks_in_the_directory_and_the_command_do_not_pair(rig, receiver, start):
    start("--notify-after", 0, "--notify-details")
    rig.send(e.asked("p1", patterns=["curl www.example.org/x*"]), directory="/srv/*shop")
    message = receiver.wait().json
    text = message["title"] + message["message"].splitlines()[0]
    assert ("*" in text, "example.org" in text, "example" in text) == (False, False, True)


@pytest.mark.parametrize(
    "form", ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"]
)
def test_each_date_of_retry_after_is_gmt(monkeypatch, form):
    header = time.strftime(form, time.gmtime(time.time() + 600))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        seconds = refusal(429, header).retry_after
    time.tzset()
    assert 500 < seconds <= 600


async def test_other_users_of_requests_are_left_alone(receiver):
    await ntfy(receiver).send(NOTICE)
    assert requests.adapters.HTTPAdapter.build_response.__module__ == "requests.adapters"
    assert requests.post(receiver.url, "{}", timeout=30).request.hooks == {"response": []}


async def test_a_redirect_is_followed_only_with_the_message(receiver):
    service, moved = ntfy(receiver), {"Location": "/moved"}
    for status in (301, 302, 303):
        receiver.failures = [(status, moved)]
        with pytest.raises(SendFailure, match=f"HTTP {status}"):
            await service.send(NOTICE)
    receiver.failures = [(308, moved)]
    await service.send(NOTICE)
    assert [(each.path, each.json["title"]) for each in receiver.taken] == [("/moved", "A title")]
