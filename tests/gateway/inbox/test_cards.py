"""A card shows all of its prompt, readably, and what will be sent."""

from playwright.sync_api import expect

from interrupt_bridge.agents.kit.diffs import unified
from interrupt_bridge.lifecycle.details import MAX_DIFF_BYTES
from tests.display.test_visible_text import CASES
from tests.gateway.inbox.steps import DEVICES, press
from tests.support import events as e
from tests.support.agents.model import choice
from tests.support.waiting import until

HOSTILE = "echo <img src=x onerror=alert(1)> \u202eevil\u200b && " + "a" * 300 + "; touch tail"
PLAN = """# Move the cart to Postgres

We keep **one** table, as [the guide](https://example.org/guide) says.
\u26a0\ufe0f It locks `carts`.

1. Write the migration
   - with a way back
2. Run it <b>now</b> ![x](https://example.org/x.png)

| Step | Risk |
|---|---|
| Copy | Low |

```sh
make migrate
```
"""


def test_a_terminal_only_prompt_has_no_buttons_and_an_overwrite_says_what_is_lost(
    rig, inbox, audit
):
    rig.connect_by_hand()
    file = {"path": "/srv/.env", "change": "edit", "note": "Replaces a file of 9 lines."}
    question = {"question": "Which?", "options": ["Postgres"]}
    rig.send(
        e.asked("one", answerIn="terminal"),
        e.event("question.asked", id="q", sessionID="s", questions=[question], answerIn="terminal"),
        e.asked("three", files=[file], rejectMeans="reject the others too"),
    )
    cards = (page := inbox()).get_by_role("article")
    expect(cards).to_have_count(3)
    expect(cards.filter(has_text="in the agent's terminal")).to_have_count(2)
    expect(cards.filter(has_text="Postgres")).to_contain_text("Which?")
    expect(page.locator(".actions:has(button.danger)")).to_have_count(1)
    overwrite = cards.filter(has_text=file["note"])
    expect(overwrite.get_by_role("button", name="Allow once")).to_be_visible()
    expect(overwrite).to_contain_text("“Reject” means: reject the others too")
    audit(page, "terminal-only")


def test_a_message_is_offered_only_where_it_reaches_the_agent(rig, inbox):
    rig.connect_by_hand()
    rig.send(e.asked("form", input={"mcp_server": "shop"}), e.asked("command"))
    cards = inbox().get_by_role("article")
    expect(cards.get_by_role("button", name="Allow once")).to_have_count(2)
    expect(cards.filter(has_text="shop").get_by_label("Message for the agent")).to_have_count(0)
    expect(cards.get_by_label("Message for the agent")).to_have_count(1)


@DEVICES
def test_a_card_is_whole_and_an_agents_text_stays_text(rig, inbox, audit, device):
    rig.connect_by_hand("ada-laptop")
    diff = "--- a.py\n+++ a.py\n@@ -1 +1 @@\n" + "".join(
        f"-old {n}\n+new\t{n}\n" for n in range(60)
    )
    arguments = {
        "sql": "DROP TABLE t",
        "id": 2**64 + 1,
        "options": {"cascade": True, "names": ["a" * 60]},
    }
    checks = choice("Which checks should run?", "Lint", "Types", multiple=True)
    rig.send(
        e.created(e.ROOT, title="Tidy <b>the</b> shop"),
        e.created("child", e.ROOT, "Find dead code"),
        e.asked(
            "one", "child", patterns=[HOSTILE], always=["echo *"], metadata={"command": HOSTILE}
        ),
        e.asked(
            "two",
            permission="db_query",
            patterns=["*"],
            always=["*"],
            input=arguments,
            expiresIn=100,
        ),
        e.asked(
            "three",
            permission="edit",
            patterns=["a.py"],
            metadata={"diff": diff},
            inputUnknown=True,
        ),
        e.question(
            "four", questions=[checks, choice("Start now?", "Yes", "No") | {"custom": False}]
        ),
        runtime="ada-laptop",
        directory="/home/ada/shop",
    )
    page = inbox(device)
    expect(page).to_have_title("(4) Inbox")
    one, two, three, four = page.get_by_role("article").all()
    expect(one).to_contain_text(HOSTILE.replace("\u202e", "\\u202e").replace("\u200b", "\\u200b"))
    expect(one).to_contain_text(
        "ada-laptop · shop · Tidy <b>the</b> shop · subagent Find dead code"
    )
    expect(two).to_contain_text(str(2**64 + 1))
    expect(three).to_contain_text("arguments of this call are unknown")
    assert page.locator("article img, article b").count() == 0
    audit(page, "cards")
    three.get_by_role("button", name="Not all is shown. Show 76 more lines").click()
    expect(three).to_contain_text("-old 59")

    press(page, "Send answer")
    expect(four.get_by_role("alert")).to_contain_text("Answer each question")
    assert four.get_by_role("textbox").count() == 1
    four.get_by_label("Types").check()
    four.get_by_role("textbox").fill("Fuzzing")
    four.get_by_role("radio").first.check()
    press(page, "Send answer")
    assert until(lambda: rig.commands("ada-laptop"))[0]["answers"] == [
        ["Types", "Fuzzing"],
        ["Yes"],
    ]

    press(three, "Allow once")
    expect(three.get_by_label("I cannot see all of this")).to_be_focused()
    assert len(rig.commands("ada-laptop")) == 1
    three.get_by_label("I cannot see all of this").check()
    press(three, "Allow once")
    until(lambda: len(rig.commands("ada-laptop")) == 2)

    page.get_by_label("Search what waits").fill("drop table")
    expect(page.get_by_role("article")).to_have_count(1)
    page.get_by_label("Search what waits").fill("nothing of the kind")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


@DEVICES
def test_plans_diffs_and_the_agents_words_are_readable(rig, inbox, audit, device):
    rig.connect_by_hand()
    numbers = "".join(f"line {n}\n" for n in range(1, 121))
    diff = unified("db.sql", numbers + "-- old\n", numbers + "++ new\n")
    diff += unified("long.py", None, numbers) + unified("dos.bat", "a\r\nb\r\n", "a\r\nc\r\n")
    reason = "This **loses your seed data**, so I ask first."
    rig.send(
        e.asked("plan", permission="ExitPlanMode", patterns=[], input={"plan": PLAN}),
        e.asked("files", permission="edit", patterns=["*"], metadata={"diff": diff}),
        e.asked("rm", patterns=[], metadata={"command": "rm -rf db"}, reasonGiven=reason),
    )
    page = inbox(device)
    expect(page).to_have_title("(3) Inbox")
    plan, files, command = page.get_by_role("article").all()
    titles = ["Approve this plan", "Change files", "Run a command"]
    expect(page.locator("article h3")).to_have_text(titles)
    assert plan.locator(".markdown").bounding_box()["width"] > 320
    expect(plan.locator(".markdown strong")).to_have_text("one")
    expect(plan).to_contain_text("the guide (https://example.org/guide)")
    expect(plan).to_contain_text("<b>now</b>")
    expect(page.locator("article img, article b, .spelled")).to_have_count(0)
    expect(files.locator(".file code")).to_have_text(["db.sql", "long.py", "dos.bat"])
    expect(files.locator(".removed").first).to_have_text("--- old")
    expect(files.locator(".added").first).to_have_attribute("data-after", "121")
    expect(command.get_by_role("figure")).to_contain_text("loses your seed data")
    expect(command.locator(".command")).to_have_text("rm -rf db")
    audit(page, "reading")
    press(plan, "Show source")
    assert plan.locator(".source").text_content() == PLAN


def test_a_cut_diff_is_allowed_only_by_a_second_step(rig, inbox, audit):
    rig.connect_by_hand()
    diff = unified("big.py", None, "a long line\n" * 3) + "+" + "x" * MAX_DIFF_BYTES
    rig.send(e.asked("big", permission="edit", patterns=["big.py"], metadata={"diff": diff}))
    page = inbox()
    expect(page.get_by_text("Only part of the diff reached the bridge")).to_be_visible()
    press(page, "Allow once")
    expect(page.get_by_label("I cannot see all of this")).to_be_focused()
    assert rig.commands() == []
    audit(page, "cut")
    page.get_by_label("I cannot see all of this").check()
    press(page, "Allow once")
    assert until(rig.commands)[0]["reply"] == "once"


def test_a_single_choice_shows_what_will_be_sent(rig, inbox, audit):
    rig.connect_by_hand()
    rig.send(e.question("q"))
    page = inbox()
    page.get_by_label("Your answer").fill("Only on Fridays")
    expect(page.get_by_label("In my own words")).to_be_checked()
    page.get_by_label("Stop").check()
    expect(page.get_by_label("Your answer")).to_have_css("text-decoration-line", "line-through")
    audit(page, "choice")
    page.get_by_label("In my own words").check()
    press(page, "Send answer")
    assert until(rig.commands)[0]["answers"] == [["Only on Fridays"]]


def test_the_page_spells_out_what_the_terminal_does_and_searches_what_it_shows(rig, inbox):
    for number, case in enumerate(CASES):
        shown = {"command": case["text"], "diff": case["text"]}
        rig.send(e.asked(f"hidden-{number}", patterns=[], metadata=shown))
    page = inbox()
    cards = page.get_by_role("article")
    expect(cards).to_have_count(len(CASES))
    for each, case in zip(cards.all(), CASES, strict=True):
        assert each.locator(".command .spelled").all_text_contents() == case["exact"]
        assert each.locator(".diff .spelled").all_text_contents() == case["prose"]
    searches = {"hidden": 0, "asked": 0, "CAF\xc9": 1, "本": 2, '"one two"': 1, '"two one"': 0}
    for query, count in searches.items():
        page.get_by_label("Search what waits").fill(query)
        expect(cards).to_have_count(count)
