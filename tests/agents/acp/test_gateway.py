"""What an A2A client can ask of an ACP agent: files, a model, a session, and its usage."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.acp.support import received
from tests.support.a2a import CARD, approve, file, message, rpc, send, shared, start_gateway, state
from tests.support.waiting import until


@pytest.fixture
def gateway(rig, tmp_path):
    return start_gateway(rig, "--directory", tmp_path)


def run(gateway, *parts, **fields):
    return rpc(gateway, "SendMessage", {"message": message(*parts or ["hi"], **fields)})["task"]


def failure(task):
    assert task["status"]["state"] == "TASK_STATE_FAILED"
    return task["status"]["message"]["parts"][0]["text"]


def test_files_go_as_far_as_the_agents_capabilities(agent, gateway):
    def blocks(*files):
        run(gateway, "Look", *files)
        return received(agent.folder)[-1]["params"]["prompt"][1:]

    table = file(b"a,b", "text/csv", "/etc/a b")
    resource = {"uri": "attachment:%2Fetc%2Fa%20b", "mimeType": "text/csv", "text": "a,b"}
    assert blocks(table) == [{"type": "resource", "resource": resource}]
    assert blocks(table, file(b"png", "image/png")) == [
        {"type": "text", "text": "\nThe attached file /etc/a b:\na,b\n"},
        {"type": "image", "mimeType": "image/png", "data": "cG5n"},
    ]
    assert send(gateway, file(b"wav", "audio/wav"))["code"] == -32005


def test_another_model_does_not_stop_the_agent_asking(agent, gateway):
    run(gateway, contextId="c")
    task = run(
        gateway, json.dumps([["touch", "marker"]]), contextId="c", metadata=shared("test/large")
    )
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    settings = [m["params"]["value"] for m in received(agent.folder) if "configId" in m["params"]]
    assert settings == ["read-only", "test/large", "read-only"]
    approve(gateway, task["metadata"]["shared"]["interrupt"])
    agent.ended(2)

    refused = failure(run(gateway, metadata=shared("test/none")))
    assert "test/none cannot be chosen: the agent offers test/small, test/large" in refused
    assert agent.methods().count("session/prompt") == 2


def test_a_model_that_the_operator_has_set_cannot_be_changed(unstarted, gateway):
    unstarted.start("--option", "model=test/small")
    assert "model-selection" not in gateway.get(CARD).text
    assert send(gateway, metadata=shared("test/large"))["code"] == -32004


@pytest.mark.parametrize("name", ["reasonix", "forgetful"])
def test_a_named_session_is_resumed_or_its_task_fails(unstarted, gateway, name):
    agent = unstarted.start(agent=[name])
    session = run(gateway)["metadata"]["shared"]["session"]["id"]
    agent.connector.stop()
    agent.start(agent=[name])
    task = run(gateway, contextId="new", metadata=shared(session=session))
    if name == "forgetful":
        assert "cannot resume the session" in failure(task)
    else:
        assert task["metadata"]["shared"]["session"]["id"] == session
        assert run(gateway, contextId="new")["metadata"]["shared"]["session"]["id"] == session
    trials = agent.methods().count("initialize")
    assert agent.methods().count("session/new") == trials + 1


def test_of_two_contexts_that_name_a_session_at_once_only_one_gets_it(agent, gateway):
    named = shared(session=run(gateway)["metadata"]["shared"]["session"]["id"])
    steps = json.dumps([["until_canceled"]])
    agent.connector.pause()
    with ThreadPoolExecutor(2) as pool:
        sent = list(pool.map(lambda c: send(gateway, steps, contextId=c, metadata=named), "ab"))
    agent.connector.resume()
    ids = [each["task"]["id"] for each in sent]
    until(lambda: sorted(state(gateway, each) for each in ids) == ["FAILED", "WORKING"])
    until(lambda: agent.methods().count("session/prompt") == 2)


def test_a_task_has_its_own_tokens_and_its_share_of_the_sessions_cost(agent, gateway):
    def used(total):
        update = {"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}
        tokens = {"totalTokens": 9, "inputTokens": 5, "outputTokens": 1, "cachedReadTokens": 3}
        steps = [
            ["update", update],
            ["end", {"result": {"stopReason": "end_turn", "usage": tokens}}],
        ]
        return run(gateway, json.dumps(steps), contextId="c")["metadata"]["shared"]["usage"]

    tokens = {
        "input_tokens": 5,
        "output_tokens": 1,
        "total_tokens": 9,
        "cache_tokens": {"read_tokens": 3},
    }
    assert [used(0.5), used(0.7)] == [tokens | {"cost": 0.5}, tokens | {"cost": 0.2}]
    assert "usage" not in run(gateway)["metadata"]["shared"]
