"""The real Claude Code in a terminal: offline, with an empty environment and a home of its own."""

import json
import tempfile

from tests.support.agents.model import Model
from tests.support.agents.real import confined, installed
from tests.support.agents.terminal import Terminal

PROGRAM = "claude-code/node_modules/@anthropic-ai/claude-code-*/claude"
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)


class ClaudeCode:
    def __init__(self, home, directory):
        self.home, self.directory = home, directory
        self.config = home / "config"
        self.config.mkdir(parents=True)
        self.settings = self.config / "settings.json"
        self.model = Model()
        self.terminal = None
        # The sandbox is left off if its sockets' paths are too long, as they are below the home.
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def start(self, mcp_servers=None, **variables):
        known = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(self.directory): {"hasTrustDialogAccepted": True}},
            "mcpServers": mcp_servers or {},
        }
        (self.config / ".claude.json").write_text(json.dumps(known))
        variables |= dict.fromkeys(QUIET, 1)
        scratch = "TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"
        variables |= dict.fromkeys(scratch, self._scratch.name)
        command = confined(
            [installed(PROGRAM), "--permission-mode", "manual"],
            self.home,
            self.model,
            TERM="xterm-256color",
            CLAUDE_CONFIG_DIR=self.config,
            ANTHROPIC_BASE_URL=self.model.url.removesuffix("/v1"),
            ANTHROPIC_API_KEY="dummy",
            **variables,
        )
        self.terminal = Terminal(command, self.directory)
        self.terminal.sees("manual mode")

    def close(self):
        if self.terminal:
            self.terminal.close()
        self.model.shutdown()
        self._scratch.cleanup()
