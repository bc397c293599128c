from contextlib import ExitStack, closing

import pytest

from tests.notify.receiver import Receiver


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()
