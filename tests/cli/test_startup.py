"""A command imports only what it uses, which is what makes it start quickly."""

import re
import sys

import pytest

SERVERS = {"a2a", "apprise", "faststream", "httpx", "prometheus_client", "uvicorn", "websockets"}
ROLES = {f"interrupt_bridge.{name}" for name in ("connector", "gateway", "notify", "worker")}


@pytest.mark.parametrize(
    ("argument", "used", "unused"),
    [
        ("--help", "click", {"asyncio", "msgspec", "pydantic", "redis"}),
        ("pending", "redis", {"rich", "interrupt_bridge.agents.runtime", "interrupt_bridge.serve"}),
    ],
)
def test_a_short_command_imports_no_more_than_it_needs(rig, argument, used, unused):
    done = rig.run(argument, command=[sys.executable, "-X", "importtime", "-m", "interrupt_bridge"])
    assert done.returncode == 0, done.stderr
    imported = set(re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE))
    assert used in imported
    assert imported & (unused | SERVERS | ROLES) == set()
