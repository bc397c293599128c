"""Through Apprise, to a receiver that stands for ntfy."""

import pytest

from tests.notify.conftest import place
from tests.support import events as e
from tests.support.rig import Rig
from tests.support.waiting import until


def test_only_a_prompt_that_still_waits_is_announced_with_its_link(rig, receiver, start):
    notifier = start("--notify-after", "2s", "--notify-details")
    rig.send(
        e.asked("quick"),
        e.asked("a&b", patterns=["make deploy"]),
        runtime="laptop",
        directory="/srv/shop",
    )
    rig.send(e.replied("quick"), runtime="laptop")
    message = receiver.wait().json
    link = f"https://inbox.example.com/inbox?request=a%26b&runtime=laptop&stream={rig.stream}"
    assert (message["title"], message["message"]) == (
        "laptop in shop is waiting",
        f"Allow bash: make deploy\n{link}",
    )

    until(lambda: notifier.metric("bridge_notify_sent_total"))
    notifier.stop()
    rig.send(e.asked("later", patterns=["while it was away"]))
    start("--notify-after", 0, "--notify-details")
    assert receiver.wait(2).json["message"].startswith("Allow bash: while it was away")


def test_by_default_nothing_of_what_is_asked_goes_to_the_service(rig, receiver, start):
    start("--notify-after", 0)
    command = e.asked("p1", patterns=["curl -u s3cret"], directory="/home/s3cret")
    rig.send(command, runtime="laptop", directory="/srv/shop")
    message = receiver.wait().json
    link = f"https://inbox.example.com/inbox?request=p1&runtime=laptop&stream={rig.stream}"
    assert message["title"] == "laptop in shop is waiting"
    assert message["message"] == f"It asks to use bash.\n{link}"

    question = e.event(
        "question.asked", id="q1", sessionID=e.ROOT, questions=[{"question": "s3cret?"}]
    )
    rig.send(e.asked("p2", permission="cat /s3cret"), question, runtime="laptop")
    assert receiver.wait(2).json["message"].splitlines()[:2] == [
        "laptop in shop: It asks for permission.",
        "laptop in shop: It has a question.",
    ]
    assert not any("s3cret" in f"{each.body}{each.headers}" for each in receiver.attempts)


@pytest.mark.live
def test_a_burst_is_one_summary_and_a_failure_is_retried_as_told(rig, receiver, start):
    receiver.failures = [(429, {"Retry-After": "2"})]
    notifier = start("--notify-after", 0)
    rig.send(*(e.asked(f"p{n}") for n in range(50)))
    message = receiver.wait().json
    assert message["title"] == "50 prompts are waiting"
    assert receiver.taken[0].headers["x-click"] == "https://inbox.example.com/inbox"
    assert message["message"].split("\n")[-2:] == [
        "And 45 more.",
        "https://inbox.example.com/inbox",
    ]
    assert receiver.attempts[1].at - receiver.attempts[0].at >= 2
    assert notifier.logged("failed")[0]["cause"] == "HTTP 429"
    assert "hunter2" not in notifier.stderr


@pytest.mark.live
def test_reminders_stop_when_it_is_resolved_and_a_private_one_tells_nothing(rig, receiver, start):
    start("--notify-after", 0, "--remind-every", 2, "--notify-private")
    rig.send(e.asked("first", patterns=["cat secrets"]), directory="/srv/shop")
    assert receiver.wait(2).json["title"] == "An agent is still waiting"
    rig.send(e.replied("first"), e.asked("second"))
    until(
        lambda: (
            "second" in receiver.taken[-1].json["message"]
            and "still" in receiver.taken[-1].json["title"]
        )
    )
    told = ["request=first" in each.json["message"] for each in receiver.taken]
    assert told[-2:] == [False, False]
    assert not any(word in each.body for each in receiver.taken for word in (b"secrets", b"shop"))


def test_a_prompt_for_the_terminal_alone_says_where_to_go(rig, receiver, start):
    del rig.env["BRIDGE_PUBLIC_URL"]
    start("--notify-after", 0)
    rig.send(e.asked("p1", answer_in="terminal", replies=[]))
    assert receiver.wait().json["message"] == "Answer in its terminal. It asks to use bash."


@pytest.mark.live
def test_prompts_are_announced_after_the_clock_has_gone_back(start_redis, clock, receiver):
    with Rig(start_redis(env=clock.env).url) as rig:
        rig.worker()
        rig.env["BRIDGE_NOTIFY_URL"] = f"ntfy://{receiver.address}/topic"
        rig.env |= {"BRIDGE_NOTIFY_AFTER": 1.5, "BRIDGE_REMIND_EVERY": 1}
        killed = rig.start("notify").wait_ready()
        rig.send(e.asked("p1"))
        rig.settle()
        clock.step(-3600)
        titles = [receiver.wait(number).json["title"] for number in (1, 2)]
        assert titles == ["default is waiting", "default is still waiting"]

        # Its lease, by the clock of now, has an hour left.
        clock.step(3600)
        until(lambda: place(rig)["until"] > rig.redis.time()[0] * 1000)
        killed.kill()
        clock.step(-3600)
        rig.send(e.replied("p1"), e.asked("p2"), runtime="default")
        rig.send(e.asked("p3"), runtime="other")
        rig.start("notify")
        until(lambda: receiver.taken[-1].json["title"] == "2 prompts are waiting")


def test_without_a_public_url_up_gives_no_link_that_a_phone_cannot_open(rig, receiver):
    flags = "--notify-url", f"ntfy://{receiver.address}/topic", "--notify-after", 0
    rig.start("up", "--demo", "--gateway-port", 0, *flags)
    taken = receiver.wait()
    assert taken.json["message"].endswith("\nRun: interrupt-bridge answer")
    assert "127.0.0.1" not in taken.json["message"]
    assert "x-click" not in taken.headers
