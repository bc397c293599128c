"""`answer` and `pending`, as a person uses them."""

import json
import threading

import pytest

from tests.support import events as e
from tests.support.waiting import until

both_ways = pytest.mark.usefixtures("either_way")

DATABASE = {"question": "Database?", "options": ["PostgreSQL", "SQLite"]}
CHECKS = {"question": "Checks?", "options": ["Lint", "Types", "Tests"], "multiple": True}


@pytest.fixture
def heard(rig):
    """A worker, and a connector that takes every answer. Gives what that has been sent."""
    rig.worker()
    rig.connect_by_hand()
    found, done = {}, threading.Event()

    def serve():
        while not done.wait(0.01):
            for command in rig.commands():
                if (name := command["request_id"]) not in found:
                    found[name] = [
                        command[k] for k in ("reply", "answers", "message") if k in command
                    ]
                    kind = "question.rejected" if "reply" in command else "question.replied"
                    kind = "permission.replied" if command["type"] == "permission" else kind
                    rig.send(e.event(kind, requestID=name, reply=command.get("reply")))

    (connector := threading.Thread(target=serve)).start()
    yield found
    done.set()
    connector.join()


@both_ways
def test_a_bare_answer_walks_through_what_waits(rig, heard):
    assert rig.run("answer").stdout == "Nothing is waiting.\n"
    command = "echo " + "a" * 200 + " && touch x"
    rig.send(e.asked("p1", patterns=[command]), *(e.asked(f"p{n}") for n in (2, 3, 4)))
    rig.send(e.question("q1", questions=[DATABASE, CHECKS]), e.question("q2"), e.asked("p5"))
    typed = b"\nmaybe\nY\nn\nUse staging\nskip\nreject\n\n2\n1, 3\n/reject\nq\n"
    done = rig.run("answer", stdin=typed)
    assert done.returncode == 0, done.stderr
    assert heard == {
        "p1": ["once"],
        "p2": ["reject", "Use staging"],
        "p4": ["reject"],
        "q1": [[["SQLite"], ["Lint", "Tests"]]],
        "q2": ["reject"],
    }
    assert command in done.stdout


def test_what_could_mean_two_options_is_asked_again(rig, heard):
    sizes, flags = ({"question": "?", "options": each} for each in (["2", "4", "8"], ["-r", "-R"]))
    rig.send(e.question("q", questions=[sizes, sizes, flags]))
    done = rig.run("answer", stdin=b"2\n#1\n8\n-r\n")
    assert "Type #1 for the option '2', or #2 for '4'." in done.stdout
    assert heard == {"q": [[["2"], ["8"], ["-r"]]]}


@both_ways
def test_a_message_with_an_approval_is_not_said_to_reach_the_agent(rig, heard):
    rig.send(e.asked("p"))
    rig.settle()
    assert "without your message" in rig.run("answer", "p", "once", "--message", "Not prod").stdout


@pytest.mark.parametrize(("has_room", "said"), [(True, "with the"), (False, "without your")])
def test_a_questions_rejection_takes_the_message_and_says_if_it_arrives(rig, heard, has_room, said):
    rig.connect_by_hand(passes_question_messages=has_room)
    rig.send(e.question("q"))
    rig.settle()
    done = rig.run("answer", "q", "--message", "Use staging", stdin=b"/reject\n")
    assert (heard, f"{said} message" in done.stdout) == ({"q": ["reject", "Use staging"]}, True)


def test_a_program_reads_a_message_with_an_approval_and_an_mcp_form_reads_none(rig, heard):
    rig.send(e.asked("form", input={"mcp_server": "paint"}))
    rig.send(e.asked("program", "another"), provider="agent")
    rig.settle()
    assert "without your" in rig.run("answer", "form", "reject", "--message", "Teal").stdout
    assert "with the message" in rig.run("answer", "program", "once", "--message", "Teal").stdout


def test_a_slip_in_the_flags_sends_nothing_and_gives_no_all_clear(rig, heard):
    rig.send(e.question("q", questions=[DATABASE, CHECKS]))
    rig.settle()
    assert (
        "No prompt is listed for runtime 'defualt'"
        in rig.run("answer", "--runtime", "defualt").stdout
    )
    answer = "answer", "q", "--answer", "2=Lint", "--answer"
    assert (rig.run(*answer, "SQLite").returncode, heard) == (2, {})
    assert (rig.run(*answer, "1=SQLite").returncode, heard) == (0, {"q": [[["SQLite"], ["Lint"]]]})


@both_ways
def test_the_start_of_an_id_opens_the_dialogue_and_never_answers_unseen(rig, heard):
    rig.send(e.asked("per_abc"), e.asked("per_abd", patterns=["rm -rf build"]))
    rig.settle()
    assert "per_abc, per_abd" in rig.run("answer", "per_a", "once").stderr
    rig.send(e.replied("per_abc"))
    rig.settle()
    unseen = rig.run("answer", "per_a", "once")
    assert (unseen.returncode, heard) == (2, {})
    assert "rm -rf build" in unseen.stdout
    assert rig.run("answer", "per_a", stdin=b"y\n").returncode == 0
    assert heard == {"per_abd": ["once"]}


@pytest.mark.parametrize(
    ("flags", "sent", "said"),
    [
        (["--answer", "2"], [["2"]], '"2"'),
        (["--pick", "2"], [["SQLite"]], '"SQLite"'),
        (
            ["--pick", "2", "--pick", "1,3"],
            [["SQLite"], ["Lint", "Tests"]],
            '"SQLite"; "Lint", "Tests"',
        ),
        (["--answer", "1=Redis", "--pick", "2=2"], [["Redis"], ["Types"]], '"Redis"; "Types"'),
    ],
)
@both_ways
def test_answer_is_literal_and_pick_goes_by_number(rig, heard, flags, sent, said):
    rig.send(e.question("que", questions=[DATABASE, CHECKS][: len(sent)]))
    rig.settle()
    assert "1 for 'PostgreSQL', 2 for 'SQLite'" in rig.run("answer", "que", "--pick", "3").stderr
    assert rig.run("answer", "que", *flags).stdout == f"Answered que: {said}.\n"
    assert heard == {"que": [sent]}


@both_ways
def test_the_dialogue_takes_only_what_is_offered(rig, heard):
    plan = {"question": "Start?", "options": ["Yes", "No"], "custom": False}
    rig.send(e.question("que", questions=[plan]), e.asked("per", replies=["once", "reject"]))
    assert rig.run("answer", stdin=b"No, do not start\nn\nalways\nn\n").returncode == 0
    assert heard == {"que": [[["No"]]], "per": ["reject"]}


@pytest.mark.live
@both_ways
def test_pending_never_gives_a_false_all_clear(rig):
    def warning():
        done = rig.run("pending")
        assert "Nothing is waiting" not in done.stdout
        return done.stderr

    assert "does not exist" in warning()
    rig.worker().kill()
    rig.send(e.asked("p1"), e.asked("p2"))
    assert f"no worker is reading stream '{rig.stream}': 2 events unread" in warning()
    rig.worker()
    rig.connect_by_hand()
    assert warning() == ""
    assert "offline" not in rig.run("pending").stdout

    now = rig.redis.time()[0] * 1000
    rig.connect_by_hand(until=now)
    assert "connector offline" in rig.run("pending").stdout.splitlines()[0]
    rig.send(e.replied("p1"), e.replied("p2"))
    assert "the connector of 'default' is offline" in warning()
    rig.connect_by_hand(problems=["cannot reconcile /srv/app: HTTP 400"])
    assert "cannot reconcile /srv/app" in warning()
    rig.connect_by_hand()
    rig.send(e.event("elicitation.asked"))
    assert "dead-letters list" in warning()


def test_dead_letters_can_be_dropped(rig):
    rig.worker()
    rig.send(*[e.event("elicitation.asked")] * 3)
    until(lambda: len(rig.dead()) == 3)
    first = json.loads(rig.run("dead-letters", "list", "--json").stdout.splitlines()[0])["id"]
    assert rig.run("dead-letters", "drop").returncode == 2
    done = rig.run("dead-letters", "drop", first, "1-1")
    assert (done.stdout, done.returncode, len(rig.dead())) == ("Dropped 1.\n", 1, 2)
    assert rig.run("dead-letters", "drop", "--all").stdout == "Dropped 2.\n"
    assert rig.run("pending").stdout == "Nothing is waiting.\n"


def test_a_typed_line_has_a_limit_and_its_rest_answers_nothing(rig, heard):
    rig.send(e.asked("p1"))
    rig.settle()
    assert "64 KiB at most" in rig.run("answer", stdin=b"x" * 65537 + b"y\n").stderr
    assert heard == {}
    assert rig.run("answer", stdin=b"y\n").returncode == 0
    assert heard == {"p1": ["once"]}
