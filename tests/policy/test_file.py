"""The policy file: each fault is named with its line."""

import pytest

from interrupt_bridge.errors import SettingError
from interrupt_bridge.policy.file import parse
from tests.policy.support import POLICY

PEOPLE = {"ada", "grace"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('command = "git push', 'comand = "git push', "line 8: unknown key 'comand'. Is 'command'"),
        ('"grace"]', '\n  "grce",\n]', "line 16: the approver 'grce' has no token"),
        ('"reject"', '"deny"', "line 9: `then` is reject, require or allow"),
        ('"reject"', "reject", "line 9: this is not TOML"),
        ('"reject"', "\u201creject\u201d", "line 9: this is not TOML"),
        ('then = "reject"\n', "", "line 6: this entry has no `then`"),
        ('"production"', '"git"', "line 13: an earlier entry has the name 'git'"),
        ("= true", '= "false"', "line 17: `four_eyes` is true or false"),
        ('"require"', '"allow"', "line 16: `approvers` is for require"),
        ('["ada", "grace"]', "[]", "line 16: `approvers` is a list"),
        ('command = "git *"\n', "", "line 1: this would allow every prompt"),
        ('"git *"', '""', "line 3: `command` is one text"),
        ('"git *"', '["git *"]', "line 3: `command` is one text"),
        ("git push*", "git\u200b push*", "line 8: `command` holds the invisible character"),
        ('command = "git *"', 'file = "~/.ssh/*"', "line 3: `file` takes no ~"),
        ('command = "git *"', 'directory = "app"', "line 3: `directory` is a whole path"),
        ('[[policy]]\nname = "prod', '[[Policy]]\nname = "prod', "line 12: unknown key 'Policy'"),
        ('instead."', 'instead."\n[policy.more]', "line 11: unknown key 'more'"),
        ('"Open a pull request instead."', '"""\n[[policy]]\nx = 1"""\nx = 1', "line 13: unknown"),
        (POLICY, "# nothing\n", "line 1: there is no [[policy]] entry"),
        (POLICY, '\n[policy]\nname = "a"', "line 2: each entry begins with"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_fault_is_named_with_its_line(old, new, said, line_end):
    with pytest.raises(SettingError) as caught:
        parse(POLICY.replace(old, new).replace("\n", line_end), PEOPLE)
    assert str(caught.value).startswith(said)


def test_a_file_as_people_type_it_is_the_same_policy():
    typed = POLICY.replace('"reject"', '" Reject"').replace("git push", "git\u00a0 push")
    assert parse(typed.replace('"ada"', '"ada ", "ada"'), PEOPLE) == parse(POLICY)
    assert [entry.then for entry in parse(POLICY)] == ["allow", "reject", "require"]
    assert parse(POLICY.replace(" ", "\u00a0").replace("\n", "\r")) == parse(POLICY)
    assert parse("policy = []") == []
