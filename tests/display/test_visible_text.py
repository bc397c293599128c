"""What is spelled out. The inbox's tests hold the page to the same cases."""

import json
import re
from pathlib import Path

import pytest

from interrupt_bridge.display.prompt_text import render

CASES = json.loads(Path(__file__).with_name("spelling.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["text"]))
def test_ordinary_text_looks_ordinary_and_a_command_hides_nothing(case):
    def escapes(**details):
        text = render({"permission": "a", "patterns": [], "always": []} | details)
        return re.findall(r"\\(?:r|x\w{2}|u\w{4}|U\w{8})", text.partition("\n")[2])

    assert escapes(diff=case["text"]) == case["prose"]
    assert escapes(command=case["text"]) == case["exact"]
