"""The manual's pages, for the tests that run what they show."""

from markdown_it import MarkdownIt

from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
_markdown = MarkdownIt("commonmark").enable("table")


def page(name):
    """A page of the manual by its file name, whichever part it is in."""
    (path,) = (ROOT / "docs").glob(f"**/{name}")
    return path


def tokens(path):
    return _markdown.parse(path.read_text())


def blocks(path, language):
    """The text of each code block in that language."""
    return [each.content for each in tokens(path) if each.type == "fence" and each.info == language]
