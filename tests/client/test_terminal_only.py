"""A wait that only the agent's own screen can answer."""

import json

import pytest

from interrupt_bridge import errors
from interrupt_bridge.events import builders as build
from interrupt_contracts.events import Question
from tests.lifecycle.harness import Bridge
from tests.support import events as e

ASKS = [
    build.Permission("bash", command="ls", always=["ls"], always_means="list"),
    build.Questions([Question(question="Which?")]),
]


def details_of(event):
    (bridge := Bridge()).send(event)
    return bridge.interrupt["details"]


@pytest.mark.parametrize("ask", ASKS)
def test_it_takes_no_reply_and_says_where_to_go(ask):
    details = details_of(json.loads(build.asked("r", "s", build.terminal_only(ask)).json))
    assert (details["answer_in"], details["replies"]) == ("terminal", [])
    assert "in the agent's terminal" in details["display_message"].split("\n")[1]
    assert "Always" not in details["display_message"]


@pytest.mark.parametrize("spelling", ["answerIn", "answer_in"])
def test_a_producer_may_give_the_empty_replies_too(spelling):
    details = details_of(e.asked("r", replies=[], **{spelling: "terminal"}))
    assert (details["answer_in"], details["replies"], "input" in details) == ("terminal", [], False)


async def test_the_client_and_the_command_refuse_every_answer(rig):
    rig.worker()
    rig.connect_by_hand()
    rig.send(e.asked("there", answerIn="terminal"), e.asked("here"))
    rig.settle()
    async with rig.client() as bridge:
        for reply in ("once", "reject"):
            with pytest.raises(errors.AnswerNotOffered, match="terminal"):
                await bridge.answer("there", reply)
        assert not rig.redis.exists(rig.key("commands:default"))
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer("here", "once", timeout=0)
        assert rig.redis.exists(rig.key("commands:default"))
    shown = rig.run("answer", "there")
    assert (shown.returncode != 0, "skip" in shown.stdout) == (True, False)
    assert "only in the agent's terminal" in shown.stderr
