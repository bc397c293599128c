import json
from contextlib import ExitStack, closing

import pytest

from tests.notify.receiver import Receiver
from tests.support.waiting import until


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def start(rig, receiver):
    """Starts a notifier whose target is the receiver, standing for ntfy."""
    rig.worker()
    rig.env |= {
        "BRIDGE_NOTIFY_URL": f"ntfy://{receiver.address}/hunter2",
        "BRIDGE_PUBLIC_URL": "https://inbox.example.com/",
    }

    def start(*flags, **options):
        notifier = rig.start("notify", *flags, **options).wait_ready()
        until(lambda: "cursor" in place(rig))
        return notifier

    return start


def place(rig):
    """What Redis holds for the only target."""
    (stored,) = rig.redis.hvals(rig.key("cursors"))
    return json.loads(stored)


def targets(rig):
    return list(json.loads(rig.run("status", "--json").stdout)["targets"].values())
