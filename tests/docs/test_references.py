"""Every link, command line and flag in the docs refers to something that exists."""

import re
import shlex
from functools import cache

import click
import pytest

from interrupt_bridge import cli
from tests.support import docs
from tests.support.paths import ROOT

PROGRAM = "interrupt-bridge"
FLAGS_OF_OTHER_PROGRAMS = {
    *("--bare", "--safe-mode"),  # Claude Code
    "--no-daemon",  # Codex
    "--port",  # OpenCode
    "--profile",  # Compose
    "--transport",  # The A2A compatibility kit
    "--beside",  # The benchmarks
}
# The changelog also names what has been removed.
CURRENT_PAGES = [path for path in docs.PAGES if path.name != "CHANGELOG.md"]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda path: str(path.relative_to(ROOT)))


def spans(page):
    return [child for token in docs.tokens(page) for child in token.children or ()]


def inline_code(page):
    return [span.content for span in spans(page) if span.type == "code_inline"]


@cache
def anchors(page):
    """As GitHub derives them from the headings."""
    tokens = docs.tokens(page)
    headings = [tokens[n + 1] for n, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(span.content for span in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    targets = [span.attrs.get("href") or span.attrs.get("src") for span in spans(page)]
    targets += re.findall(r'<img src="([^"]+)"', page.read_text())
    return [target for target in targets if target and "://" not in target]


def command_lines(page):
    """The arguments of each call of the program, in a shell block or in the text."""
    lines = inline_code(page)
    for block in docs.blocks(page, "sh"):
        lines += block.replace("\\\n", " ").splitlines()
    for block in docs.blocks(page, "console"):
        lines += re.findall(r"^\$ (.*)", block, re.MULTILINE)
    for line in lines:
        # kubectl has a namespace of the same name.
        for call in re.finditer(rf"(?<![\w/-])(?<!-n ){PROGRAM} (?=[a-z-])", line):
            words = shlex.shlex(line[call.end() :], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            arguments = []
            for word in words:
                if set(word) <= set("&|;<>") and word:
                    break
                arguments.append(word)
            yield arguments


def parse(arguments):
    command, context = cli.commands, click.Context(cli.commands)
    while isinstance(command, click.Group):
        name, command, arguments = command.resolve_command(context, arguments)
    parsed = command.make_context(name, list(arguments), context)
    if name == "install":  # The service's own command follows.
        parse([parsed.params["command"], *parsed.params["flags"]])


def flags_of(command):
    flags = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    return flags.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


@cache
def flags_by_command():
    return {name: flags_of(cli.load(name)) for name in cli.commands.commands}


@each_of(docs.PAGES)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_each_page_that_the_source_or_a_deployment_names_exists():
    files = [*ROOT.glob("service/**/*.py"), *ROOT.glob("deploy/*/*"), ROOT / "docker-compose.yml"]
    named = {path for file in files for path in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


@each_of(CURRENT_PAGES)
def test_the_parser_accepts_each_command_line(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tools.json", "policy.toml"):
        (tmp_path / name).touch()
    for arguments in command_lines(page):
        try:
            parse(arguments)
        except click.UsageError as error:
            pytest.fail(f"{PROGRAM} {shlex.join(arguments)}: {error.format_message()}")


@each_of(CURRENT_PAGES)
def test_each_flag_in_the_text_exists(page):
    by_command = flags_by_command()
    every_flag = set().union(*by_command.values())
    for code in inline_code(page):
        known = every_flag if code.startswith("--") else by_command.get(code.split(" ")[0])
        # What follows a quote or a bare `--` is an agent's own command.
        ours = re.split(r'"| -- ', code)[0]
        named = set(re.findall(r"(?<![\w*-])--[a-z][a-z0-9-]*", ours))
        assert known is None or named <= known | FLAGS_OF_OTHER_PROGRAMS, code


def test_a_wrong_command_line_is_found_and_refused(tmp_path):
    (page := tmp_path / "page.md").write_text(
        f"`{PROGRAM} pending --json && ls`\n```sh\nA=1 {PROGRAM} tokens list \\\n --nope  # x\n```"
    )
    right, wrong = command_lines(page)
    assert (right, wrong) == (["pending", "--json"], ["tokens", "list", "--nope"])
    parse(right)
    with pytest.raises(click.NoSuchOption):
        parse(wrong)
