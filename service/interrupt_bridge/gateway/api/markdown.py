"""Markdown as a tree that the page builds with no HTML parser, and that hides none of its text.

A node is a string, or `[tag, value, *children]`. The value is a link's address, a list item's
number or a code block's language. The page shows each of them.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Node = str | list[Any]

MAX_CHARACTERS = 40_000
"""The parser takes some tenths of a second for this much."""
_LEAVES = {"code_inline": "code", "fence": "pre", "code_block": "pre"}


class _Parser(MarkdownIt):
    """It leaves an address as it was written, and the page decides which can be followed."""

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


# HTML, link definitions and entities stay the text that they were written as.
_parser = _Parser("js-default", {"maxNesting": 12}).disable(["reference", "entity"])


@lru_cache(128)
def _parsed(text: str) -> list[Node] | None:
    try:
        nodes = _children(SyntaxTreeNode(_parser.parse(text)))
    except RecursionError:
        return None
    # A parser drops what it has no place for, such as a table's surplus cells.
    lost = _letters(text) - _letters("".join(_texts(nodes)))
    return None if lost else nodes


def tree(text: str) -> list[Node] | None:
    """None if the text has to be shown as it is."""
    return _parsed(text) if len(text) <= MAX_CHARACTERS else None


def _children(parent: SyntaxTreeNode) -> list[Node]:
    return [node for child in parent.children for node in _nodes(child)]


def _nodes(node: SyntaxTreeNode) -> list[Node]:
    if node.type == "text":
        return [node.content] if node.content else []
    if node.type in ("softbreak", "hardbreak"):
        return ["\n"]
    if node.type in _LEAVES:
        return [[_LEAVES[node.type], node.info, node.content.removesuffix("\n")]]
    if node.type == "inline" or node.hidden:
        return _children(node)
    if node.type in ("link", "image"):
        title = [f" “{node.attrs['title']}”"] if "title" in node.attrs else []
        if node.type == "image":
            return [["a", node.attrs["src"], "Image: ", *_children(node)], *title]
        return [["a", node.attrs["href"], *_children(node)], *title]
    return [[node.tag, node.info, *_children(node)]]


def _texts(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        yield from [node] if isinstance(node, str) else _texts(node[1:])


def _letters(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]", text))
