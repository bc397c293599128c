"""What an entry covers. The property test asks a real shell what an allowed command would run."""

import random
import subprocess
from itertools import permutations

import pytest

from interrupt_bridge.policy.entry import Entry
from interrupt_bridge.policy.file import parse
from interrupt_bridge.policy.ruling import rule
from interrupt_contracts.updates import Details
from tests.policy.support import POLICY

SEED = 28
DISGUISES = [
    *(
        f"{{}}{gap}{sign}{gap}evil"
        for sign in (";", "&&", "||", "|", "&", "|&")
        for gap in ("", " ")
    ),
    *("{}\nevil", "{}\revil", "evil\n{}", "{}\n", "{} \\\nevil", "{} #evil", "{}\0evil", "{}\tx"),
    *("{} >evil", "{} 2>>evil", "{} <evil", "{} <<<evil", "{} <(evil)", "{} &>evil", "({})"),
    *("{} $(evil)", "{} `evil`", "{} $EVIL", "{} ${{EVIL}}", "{} $((1))", "{} !!", "{} =evil"),
    *("{} 'evil'", '{} "evil"', "{} $'\\x41'", "{} e\\vil", "'{}'", "{} {{a,b}}", "{{ {}; }}"),
    *("{} *", "{} ?", "{} [e]vil", "{} ~", "{} --x=~", "{} ../evil", "{} a/../../evil"),
    *("EVIL=1 {}", "EVIL+=1 {}", "{} EVIL=1", "env EVIL=1 {}", "sudo {}", "./{}", "! {}"),
    *("sh -c '{}'", "eval {}", "{}\u037eevil", "{}\uff1bevil", "{}\u2028evil", "{}\u00a0evil"),
    *("{}\u200b", "{} \u202eevil", "{} \x1b[2K", "{} \u0430"),
]
WORDS = "-s", "--short", "src/a.py", "HEAD~2", "--depth=1", "a@b:c", "v1.2,3", "main..dev", "."


def ruling(entries, runtime="laptop", kind="permission", **details):
    usual = {"display_message": "", "permission": "bash", "directory": "/srv/app"}
    return rule(entries, runtime, kind, Details.model_validate(usual | details))


def allowed(entry, **details):
    return ruling([Entry("x", "allow", **entry)], **details).reply == "once"


def rejected(entry, **details):
    return ruling([Entry("x", "reject", **entry)], **details).reply == "reject"


def edits(*paths, **more):
    files = [{"path": path, "change": "edit", **more} for path in paths]
    return {"permission": "edit", "files": files}


def test_no_compound_quoted_or_disguised_command_matches_an_allow():
    chance = random.Random(SEED)
    for _ in range(3000):
        start = chance.choice(["git status", "ls", "npm run test"])
        plain = command = " ".join([start, *chance.sample(WORDS, chance.randrange(3))])
        entry = {"command": chance.choice([plain, f"{start}*", f"{start[:2]}*"])}
        for disguise in chance.choices(DISGUISES, k=chance.randint(1, 3)):
            command = disguise.format(command)
        assert allowed(entry, command=plain), plain
        assert not allowed(entry, command=command), command
        assert not allowed(entry, command=f"/bin/bash -lc '{command}'", permission="shell"), command


def test_a_shell_takes_whatever_is_allowed_as_one_program_with_these_very_words(tmp_path):
    chance, alphabet = random.Random(SEED), [*map(chr, range(1, 128)), *"ab/.=~: " * 12]
    commands = ["show " + "".join(chance.choices(alphabet, k=6)) for _ in range(6000)]
    taken = [command for command in commands if allowed({"command": "show *"}, command=command)]
    assert 500 < len(taken) < len(commands) / 2
    script = "\n".join(['show() { printf "%s\\n" "$#:$*"; }', *taken])
    # With no PATH, a command that got past the check could run only what the shell has built in.
    nowhere = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    ran = subprocess.run(
        ["/bin/bash", "-r"], input=script, text=True, capture_output=True, cwd=tmp_path, env=nowhere
    )
    words = [command.split()[1:] for command in taken]
    assert (ran.stdout.splitlines(), ran.stderr) == ([f"{len(w)}:{' '.join(w)}" for w in words], "")


@pytest.mark.parametrize(
    "doubt",
    [
        {"input_unknown": True},
        {"input_truncated": True},
        {"diff_truncated": True},
        {"input": {"dangerouslyDisableSandbox": True}},
        {"input": {"env": {"GIT_PAGER": "evil"}}},
        {"input": {"commands": ["git status", "evil"]}},
        {"input": {"commands": ["git", "status"]}},
        {"input": {"command": "evil"}},
        {"permission": "network"},
        {"answer_in": "terminal", "replies": []},
        {"kind": "question"},
        {"command": None, "patterns": ["git status"]},
        {"command": None, "patterns": ["git status"], "permission": "ask"},
    ],
)
def test_allow_needs_the_whole_call_to_be_known(doubt):
    usual = {"command": "git status", "input": {"description": "Look", "timeout": 5}}
    assert allowed({"command": "git status"}, **usual)
    assert not allowed({"command": "git status"}, **usual | doubt)


def test_allow_takes_arguments_that_repeat_the_prompt_and_none_that_contradict_it():
    entry = {"command": "make test", "directory": "/srv/app"}
    for same in ({"command": ["make", "test"]}, {"commands": ["make test"]}, {"workdir": "./app"}):
        assert allowed(entry, command="make test", input={"cwd": "/srv/app/"} | same), same
    for other in ({"cwd": "/srv/prod"}, {"cwd": "/app"}, {"workdir": "../prod"}):
        assert not allowed(entry, command="make test", input=other), other


def test_an_allow_without_a_command_still_takes_only_a_plain_one():
    assert allowed({"permission": "BASH"}, command="ls -l")
    assert not allowed({"permission": "bash"}, command="ls; evil")
    assert not allowed({"runtime": "*"}, patterns=["ls"])
    assert allowed({"command": "ls"}, command="/bin/zsh -lc ls", permission="shell")
    assert not allowed({"command": "ls"}, command="/tmp/zsh -lc ls", permission="shell")


@pytest.mark.parametrize("glob", ["docs/*", "/srv/app/docs/*"])
def test_a_file_allow_must_cover_every_file(glob):
    entry = {"file": glob}
    assert allowed(entry, **edits("docs/a.md", "/srv/app/src/../docs/b/c.md"))
    assert allowed(entry, permission="Read", input={"file_path": "/srv/app/docs/a.md"})
    for details in (
        edits("docs/a.md", "src/b.py"),
        edits("docs/../src/b.py"),
        edits("/other/docs/a.md"),
        edits("docs/a.md", to="../a.md"),
        edits("docs/a.md", note="A link leads this path to /etc/passwd."),
        edits("docs/a.md") | {"directory": None},
        edits("docs/a.md") | {"command": "evil"},
        edits(),
        {"permission": "Read", "input": {"file_path": "docs/a", "real_path": "/etc/passwd"}},
    ):
        assert not allowed(entry, **details), details


@pytest.mark.parametrize(
    "command",
    [
        "git push origin --force",
        "cd app && git  push --force; ls",
        "sudo -u ada /usr/bin/git push --force",
        "X=1 GIT 'push' --for\"ce\"",
        "/bin/bash -lc 'git push --force'",
        "echo $(git push \\\n --force)",
    ],
)
def test_reject_finds_a_command_inside_another(command):
    assert rejected({"command": "git push*--force*"}, command=command)
    assert rejected({"command": "git push*--force*"}, patterns=[command])
    assert not rejected({"command": "git push*--force*"}, command=command.replace("--", ""))


@pytest.mark.parametrize(
    "line",
    [
        *(
            "{} 2>&1",
            "cd infra && {} 2>&1 | tail",
            "{} 2>/dev/null",
            "{} &>log",
            "{} >| log 2>>log",
        ),
        *("2>&1 {}", "> log {}", "<in {} 1>&2", "{} <<<yes", "sh -c '{} 2>&1'"),
    ],
)
def test_a_redirection_hides_no_command(line):
    assert rejected({"command": "terraform apply"}, command=line.format("terraform apply"))
    assert not rejected({"command": "terraform apply"}, command=line.format("terraform plan"))


def test_reject_needs_only_one_file_and_holds_below_a_directory():
    link = "A link leads this path to /srv/.env. Replaces 3 lines."
    for details in (edits("a", "b/../.ENV"), edits("a", to="x/.env"), edits("a", note=link)):
        assert rejected({"file": ".env"}, **details)
    assert not rejected({"file": ".env"}, **edits("a.env"))
    assert rejected({"file": "/srv/keys/*"}, permission="Grep", input={"path": "/srv/keys"})
    assert rejected({"file": "cl\u00e9s/*"}, **edits("cle\u0301s/a"))
    assert rejected({"directory": "/srv"})
    assert rejected({"directory": "/srv/app/*"})
    assert not rejected({"directory": "/srv/ap"})


def test_reject_beats_require_which_beats_allow_in_any_order():
    for entries in permutations(parse(POLICY)):
        assert ruling(entries, "deploy-1", command="git push --force").then == "reject"
        assert ruling(entries, "deploy-1", command="git status").then == "require"
        assert ruling(entries, command="git status").then == "allow"
        assert ruling(entries, command="ls").then is None


def test_every_require_that_matches_holds():
    both = ruling([*parse(POLICY), Entry("db", "require", approvers=("grace", "eve"))], "deploy-1")
    assert [n for n in ("ada", "grace", "eve", None) if not both.refusal("once", n, None)] == [
        "grace"
    ]
    assert both.refusal("once", "grace", "Grace")
    assert both.refusal("always", "grace", None)
    assert not both.refusal("reject", None, None)


def test_always_is_refused_where_the_agent_would_save_a_rule_that_gets_past_an_entry():
    entries = parse(POLICY)[1:]
    push = ruling(entries, command="git push origin", always=["git push *"])
    assert "no-force-push" in push.refusal("always", "ada", None)
    assert not push.refusal("once", None, None)
    assert not ruling(entries, command="git log", always=["git log *"]).refusal("always", "a", None)
    assert ruling(entries, patterns=["git push"], always=["git *"]).refusal("always", "a", None)
    secrets = [Entry("secrets", "reject", file=".env")]
    assert ruling(secrets, **edits("a"), always=["*"]).refusal("always", "ada", None)


@pytest.mark.parametrize("tool", ["Write", "Read"])
def test_always_for_one_file_is_refused_if_another_tool_is_kept_from_that_file(tool):
    entries = [Entry("x", "reject", permission=tool, file="a.md")]
    for name, is_barred in (("a.md", True), ("b.md", False)):
        found = ruling(entries, **edits(name), always=[f"Edit(//srv/app/{name})"])
        assert bool(found.bars_always) == is_barred


@pytest.mark.parametrize(
    ("details", "is_barred"),
    [
        ({"command": "ls && git log"}, True),
        ({"command": "/usr/bin/git log"}, True),
        ({"command": "sudo ls", "always": ["sudo *"]}, True),
        ({"command": "bash build.sh", "always": ["bash *"]}, True),
        ({"permission": "mcp__sh__run", "input": {"command": "ls"}, "always": ["*"]}, True),
        ({"permission": "mcp__db__get", "input": {"table": "a"}, "always": ["*"]}, False),
        ({"command": "ls && make"}, False),
        ({"command": "git log", "always": ["Bash(git log)"]}, False),
        ({"command": "/bin/bash -lc 'git log'", "permission": "shell"}, False),
    ],
)
def test_always_is_judged_by_every_program_that_it_would_cover(details, is_barred):
    assert bool(ruling(parse(POLICY)[1:], **details).bars_always) == is_barred
