"""Requests, in the shapes that real agents give them, as prompts and back."""

import asyncio
from random import Random

import pytest

from interrupt_bridge.agents.acp.permissions import CANCELLED, PermissionOffer
from interrupt_bridge.agents.acp.qwen_questions import QwenQuestions, is_question
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.kit.diffs import unified
from interrupt_bridge.agents.kit.forms import FormOffer
from interrupt_bridge.agents.kit.held import Decision
from interrupt_bridge.agents.kit.offer import Unfit

SHELL = {"toolCallId": "1", "kind": "execute", "title": "make", "rawInput": {"command": "make"}}


def offer(kinds, *news):
    call = ToolCall()
    for each in news or [SHELL]:
        call.merge(each)
    options = [
        {"optionId": str(n), "name": f"Name {n}", "kind": kind} for n, kind in enumerate(kinds)
    ]
    found = PermissionOffer({"options": options}, call, "/srv/app")
    if found.needs_disk:
        asyncio.run(found.read_disk())
    return found


def chosen(found, decision):
    return found.result(decision)["outcome"].get("optionId")


def form(required=(), message="Fill in", **fields):
    schema = {"type": "object", "properties": fields, "required": list(required)}
    return FormOffer({"mode": "form", "message": message, "requestedSchema": schema})


def test_content_stays_in_the_arguments_if_its_diff_has_too_many_bytes():
    content = "語" * 30_000
    edit = {"toolCallId": "1", "kind": "edit", "rawInput": {"content": content}}
    edit["content"] = [{"type": "diff", "path": "/a", "newText": content}]
    assert offer(["allow_once"], edit).ask.input["content"] == content


def test_only_the_replies_that_exist_are_offered_and_none_is_guessed():
    found = offer(["reject_always", "allow_always", "allow_always", "allow_once", "unknown"])
    assert found.ask.replies == ["once", "reject"]
    assert chosen(found, Decision("once")) == "3"
    for decision in (Decision("always"), Decision("reject"), Decision(expired=True)):
        assert found.result(decision) == CANCELLED


def test_where_several_options_allow_it_once_the_person_picks():
    found = offer(["allow_once", "reject_once", "allow_once"])
    (question,) = found.ask.questions
    assert (question.question, question.custom) == ("Allow execute: make", False)
    assert [option.label for option in question.options] == ["Name 0", "Name 2"]
    assert chosen(found, Decision(answers=[["Name 2"]])) == "2"
    assert chosen(found, Decision(answers=[["yes"]])) is None


def test_several_lasting_options_alone_are_no_prompt():
    assert offer(["allow_always", "reject_once"]).ask.replies == ["always", "reject"]
    with pytest.raises(Unfit, match="only for good"):
        offer(["allow_always", "allow_always", "reject_once"])


def test_a_request_is_merged_with_its_earlier_call():
    change = {"type": "diff", "path": "/srv/a.py", "oldText": "hello\n", "newText": "bye\n"}
    earlier = {"toolCallId": "1", "kind": "edit", "title": "Editing", "content": [change]}
    ask = offer(["allow_once"], earlier, {"title": "Edit files", "content": []}).ask
    assert ask.diff == "--- /srv/a.py\n+++ /srv/a.py\n@@ -1 +1 @@\n-hello\n+bye\n"
    assert [(file.path, file.change) for file in ask.files] == [("/srv/a.py", "edit")]


@pytest.mark.parametrize(
    ("kind", "title", "patterns"),
    [
        ("edit", "Edit files", ["a", "/etc/b"]),
        ("edit", "Change a and /etc/b", ["Change a and /etc/b"]),
        ("read", "Access paths outside trusted directories", ["a", "/etc/b"]),
    ],
)
def test_the_summary_names_the_files(kind, title, patterns):
    places = [{"path": "/srv/app/a"}, {"path": "/etc/b"}]
    ask = offer(["allow_once"], {"kind": kind, "title": title, "locations": places}).ask
    assert ask.patterns == patterns
    assert kind == "edit" or ask.input["title"] == title


def test_qwens_question_is_answered_beside_its_outcome_and_no_other_tool_passes_for_it():
    arguments = {"questions": [{"question": "Database?", "options": [{"label": "SQLite"}]}]}
    call = ToolCall({"kind": "think", "rawInput": arguments})
    assert is_question(call)
    assert not is_question(ToolCall({"kind": "other", "rawInput": arguments}))
    assert not is_question(ToolCall({"kind": "think", "rawInput": arguments | {"run": "rm"}}))
    options = [{"optionId": "go", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}]
    found = QwenQuestions({"options": options}, call)
    answered, rejected = Decision(answers=[["SQLite"]]), Decision("reject")
    assert (chosen(found, answered), found.result(answered)["answers"]) == ("go", {"0": "SQLite"})
    assert (chosen(found, rejected), chosen(found, Decision("once"))) == ("no", "no")
    for decision in (answered, rejected):
        assert found.decision(found.result(decision)) == decision


def test_a_call_that_says_nothing_of_its_arguments_is_marked():
    assert offer(["allow_once"], {"title": "drop_table (shop)", "kind": "other"}).ask.input_unknown


@pytest.mark.parametrize("seed", range(40))
def test_a_diff_turns_the_old_text_into_the_new(seed):
    random = Random(seed)
    old = random.choices(["a\n", "b\n", "c\u2028d\n", "@@ e\n"], k=random.choice((0, 5, 40, 3000)))
    new = [line for line in old if random.random() > 0.05]
    new.insert(random.randint(0, len(new)), "new\n")
    result, used = [], 0
    for line in unified("f", "".join(old), "".join(new)).split("\n")[2:-1]:
        if line.startswith("@@"):
            start, _, length = line.split()[1][1:].partition(",")
            upto = int(start) - (length != "0")
            result, used = result + old[used:upto], upto
            continue
        if line[0] != "+":
            assert old[used] == line[1:] + "\n"
            used += 1
        result += [] if line[0] == "-" else [line[1:] + "\n"]
    assert result + old[used:] == new


def test_a_form_of_choices_and_text():
    choices = [{"const": "pg", "title": "Postgres"}, {"const": "lite", "title": "SQLite"}]
    found = form(
        ["name", "sure"],
        db={"type": "string", "title": "Database", "description": "Which one?", "oneOf": choices},
        db_custom={"type": "string", "title": "Other"},
        checks={"type": "array", "title": "Checks?", "items": {"enum": ["Lint", "Tests"]}},
        name={"type": "string", "title": "Name", "maxLength": 8},
        sure={"type": "boolean", "title": "Sure?"},
    )
    shown = [
        (q.question, q.header, [o.label for o in q.options], q.custom) for q in found.ask.questions
    ]
    assert shown == [
        ("Which one?", "Database", ["Postgres", "SQLite"], None),
        ("Checks?", "", ["Lint", "Tests", "No answer"], False),
        ("Name", "maxLength 8", [], None),
        ("Sure?", "", ["Yes", "No"], False),
    ]
    answers = [["SQLite"], ["Lint", "Tests"], ["shop"], ["No"]]
    result = found.result(Decision(answers=answers))
    assert result["content"] == {
        "db": "lite",
        "checks": ["Lint", "Tests"],
        "name": "shop",
        "sure": False,
    }
    assert found.decision(result).answers == answers
    own = found.result(Decision(answers=[["Redis"], ["No answer"], ["shop"], ["Yes"]]))
    assert own["content"] == {"db_custom": "Redis", "name": "shop", "sure": True}
    assert found.result(Decision(expired=True)) == {"action": "decline"}


def test_a_form_with_no_field_is_a_permission_and_one_with_a_number_is_unfit():
    assert form(message="Run drop_table?").ask.patterns == ["Run drop_table?"]
    with pytest.raises(Unfit):
        form(size={"type": "integer"})
