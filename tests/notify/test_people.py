"""Through Apprise, to a receiver that stands for ntfy."""

import pytest

from interrupt_bridge.notify.wording import inert
from tests.support import events as e
from tests.support.ports import free_port
from tests.support.waiting import until


@pytest.fixture
def start(rig, receiver):
    rig.worker()
    rig.env |= {
        "BRIDGE_NOTIFY_URL": f"ntfy://{receiver.address}/hunter2",
        "BRIDGE_PUBLIC_URL": "https://inbox.example.com/",
    }
    return lambda *flags: rig.start("notify", *flags).wait_ready()


def test_only_a_prompt_that_still_waits_is_announced_with_its_link(rig, receiver, start):
    notifier = start("--notify-after", "2s")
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

    until(
        lambda: (
            notifier.metric("bridge_notify_lag") <= 1
            and notifier.metric("bridge_notify_sent_total")
        )
    )
    notifier.stop()
    rig.send(e.asked("later", patterns=["while it was away"]))
    start("--notify-after", 0)
    assert receiver.wait(2).json["message"].startswith("Allow bash: while it was away")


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


def test_no_markup_or_mention_takes_effect():
    text = inert(
        "@everyone <!channel> <b>a</b> [x](http://evil) **b** _c_ `d` ||e|| ~~f~~ &lt;@U1&gt; \n"
    )
    for active in ("@", "<", ">", "](", "://", "*", "_", "`", "||", "~", "&lt;", "\n"):
        assert active not in text
    assert inert("rm -rf ./my_dir/* && ls | wc") == "rm -rf ./my_dir/* && ls | wc"


def test_a_test_message_says_what_happened(rig, receiver):
    working, dead = f"ntfy://{receiver.address}/topic", f"ntfy://127.0.0.1:{free_port()}/topic"
    done = rig.run("notify", "--test", "--notify-url", working, "--notify-url", dead)
    assert done.returncode == 1
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["sent", "failed:"]
    assert len(receiver.taken) == 1


def test_up_notifies_with_a_link_to_its_own_inbox(rig, receiver):
    flags = "--notify-url", f"ntfy://{receiver.address}/topic", "--notify-after", 0
    rig.start(
        "up",
        "--demo",
        "--gateway-port",
        port := free_port(),
        *flags,
        env={"BRIDGE_GATEWAY_TOKEN": "hunter2"},
    )
    message = receiver.wait().json["message"]
    assert f"http://127.0.0.1:{port}/inbox?request=per_" in message
    assert "hunter2" not in message
