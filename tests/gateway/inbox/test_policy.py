"""What a card says of the policy."""

from playwright.sync_api import expect

from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import ask, card
from tests.gateway.test_tokens import add
from tests.policy.support import runs, set_policy
from tests.support.waiting import until


def test_a_card_says_who_may_approve_as_the_policy_changes(rig, inbox, audit):
    ada, _ = add(rig, "ada"), add(rig, "grace")
    rig.connect_by_hand("deploy-1")
    rig.send(runs("p", "make deploy"), runtime="deploy-1")
    page, adas = inbox(PHONE), inbox(token=ada["Authorization"].removeprefix("Bearer "))
    expect(page.get_by_role("button", name="Allow once")).to_be_visible()
    set_policy(rig)
    for each in (page, adas):
        expect(each.get_by_role("article")).to_contain_text("only ada or grace may approve")
        expect(each.get_by_role("button", name="Always allow")).to_be_hidden()
        expect(each.get_by_text("what “always” would cover")).to_be_hidden()
        audit(each, "policy")
    expect(page.get_by_role("button", name="Allow once")).to_be_hidden()
    expect(adas.get_by_role("button", name="Allow once")).to_be_visible()

    rig.send(runs("force", "git push --force"), runs("q", "make clean"), runtime="deploy-1")
    expect(page.get_by_role("article").last).to_contain_text("make clean")
    expect(page.get_by_role("article")).to_have_count(2)
    until(lambda: rig.commands("deploy-1"))
    rig.send(runs("unheard", "git status"), runtime="no-connector")
    expect(page.get_by_role("article").last).to_contain_text("Policy 'git' allows this")
    set_policy(rig, "policy = []")
    expect(page.get_by_role("button", name="Allow once").first).to_be_visible()


def test_a_prompt_whose_answer_by_policy_never_arrives_is_shown(rig, inbox):
    rig.connect_by_hand()
    assert (
        set_policy(rig, 'policy = [{name = "git", command = "git *", then = "allow"}]').returncode
        == 0
    )
    ask(rig, "first")  # The first list has every prompt, so it must be over.
    expect(card(page := inbox(), "run first")).to_be_visible()
    rig.send(runs("stuck", "git status"))
    expect(card(page, "git status")).to_be_visible(timeout=30_000)
