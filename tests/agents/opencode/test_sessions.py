"""What a person typed in OpenCode, what the bridge sent, and the words before a prompt."""

from tests.support.agents.model import Introduced, bash, delegate
from tests.support.sessions import transcript
from tests.support.waiting import until

WARNING = "This loses your seed data."


async def test_a_typed_session_is_listed_and_continued_by_its_context(rig, live, bridge):
    live.begin(Introduced(WARNING, [bash("rm -rf db")]), [bash("rm -rf logs")], "Shall I go on?")
    for count, reason in enumerate((WARNING, None), 1):
        asked = live.asked(count)
        assert asked["details"].get("reason_given") == reason
        await bridge.answer(asked["request_id"], "once")
    until(lambda: "completed" in rig.briefs())
    session = await anext(bridge.sessions())
    assert (session.state, session.last_message) == ("idle", "Shall I go on?")
    reply = live.script("Item 2 is done.").prompt
    assert rig.run("send", reply, "--context", session.context_id).stdout == "Item 2 is done.\n"
    assert await transcript(bridge, "message", "text", "prompt") == [
        [
            (live.latest.prompt, "terminal", "delivered"),
            WARNING,
            "Allow bash: rm -rf db",
            "Allow bash: rm -rf logs",
            "Shall I go on?",
        ],
        [(reply, "bridge", "delivered"), "Item 2 is done."],
    ]


def test_a_subagents_prompt_has_its_own_words(live):
    inner = live.script(Introduced(WARNING, [bash("rm -rf db")]))
    live.begin(Introduced("I will delegate.", [delegate(inner.prompt)]))
    assert live.asked()["details"]["reason_given"] == WARNING
