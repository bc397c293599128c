"""An agent's text for a chat service, which applies its own markup even to plain text."""

import re

from interrupt_bridge.display.visible_text import spelled

# Even a single mark is replaced: it could pair with one elsewhere in the message.
_MARKS = str.maketrans("<>`*~#", "\u2039\u203a\u02cb\u2217\u223c\uff03")
_SEQUENCES = (
    (re.compile(r"@(?=\S)"), "\uff20"),
    (re.compile(r"(?<![^\W_])_|_(?![^\W_])"), "\u02cd"),
    (re.compile(r"\]\("), "] ("),
    (re.compile(r"\|\|"), "\u2016"),
    (re.compile(r"&(?=\w+;)"), "\uff06"),
    # A URL's scheme, or the name of an emoji.
    (re.compile(r":(?=\S)"), "\ua789"),
    # A host's name is a link without any scheme, and `main.py` is a host's name.
    (re.compile(r"(?<=[^\s./])(?:\.(?=\w)|[\u3002\uff0e\uff61](?=[A-Za-z0-9]))"), "\u2024"),
)


def inert(text: str) -> str:
    """With look-alikes in place of whatever could be markup, a mention or a link."""
    text = spelled(text).translate(_MARKS)
    for pattern, other in _SEQUENCES:
        text = pattern.sub(other, text)
    return text
