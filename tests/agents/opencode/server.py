"""The real OpenCode, offline, with a home of its own."""

import json
import os
import subprocess

import httpx

from tests.support.paths import ROOT
from tests.support.ports import LOCAL, free_port
from tests.support.waiting import until

BINARY = ROOT / ".tools/opencode/node_modules/.bin/opencode"
PASSWORD = "open-sesame"
SWITCHED_OFF = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE"]
SWITCHED_ON = [
    f"OPENCODE_{name}"
    for name in (
        "ENABLE_QUESTION_TOOL",
        "ENABLE_EXA",
        "EXPERIMENTAL_PLAN_MODE",
        "EXPERIMENTAL_LSP_TOOL",
        "EXPERIMENTAL_BACKGROUND_SUBAGENTS",
    )
]


class OpenCode:
    def __init__(self, home, model, **config):
        self.home, self.model = home, model
        self.directory = self.workspace("workspace")
        self.config_dir = home / ".config/opencode"
        self.config_dir.mkdir(parents=True, exist_ok=True)
        abilities = {"tool_call": True, "limit": {"context": 200_000, "output": 8000}}
        abilities["cost"] = {"input": 1000, "output": 5000}  # In dollars for a million tokens.
        abilities["modalities"] = {"input": ["text", "image"], "output": ["text"]}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": model.url, "apiKey": "none"},
            # A model with such a name is given `apply_patch` in place of `edit` and `write`.
            "models": dict.fromkeys(("test", "gpt-test"), abilities),
        }
        usual = {
            "provider": {"test": provider},
            "enabled_providers": ["test"],
            **dict.fromkeys(("model", "small_model"), "test/test"),
            **dict.fromkeys(("lsp", "formatter", "snapshot", "autoupdate"), False),
            "share": "disabled",
            "permission": {"bash": "ask", "edit": "ask", "question": "allow", "webfetch": "deny"},
        }
        (self.config_dir / "opencode.json").write_text(json.dumps(usual | config))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(
            base_url=self.url, auth=("opencode", PASSWORD), **LOCAL, timeout=60
        )

    def workspace(self, name):
        directory = self.home / name
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def start(self):
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF} | {
            "HOME": str(self.home),
            "TMPDIR": str(self.workspace("tmp")),
            "PATH": os.environ["PATH"],
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "OPENCODE_SERVER_PASSWORD": PASSWORD,
            **dict.fromkeys(SWITCHED_ON, "1"),
            "npm_config_offline": "true",
            # Anything meant for another host goes to a closed port.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{free_port()}"),
            "NO_PROXY": "127.0.0.1",
        }
        command = [BINARY, "serve", "--hostname", "127.0.0.1", "--port", str(self.port)]
        with (self.home / "opencode.log").open("a") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(self._answers, timeout=90)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    close = kill

    def request(self, method, path, body=None, directory=None):
        where = {"directory": str(directory or self.directory)}
        response = self.http.request(method, path, json=body, params=where)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def prompt(self, script, session=None, directory=None, **more):
        """Begin a turn, as OpenCode's own terminal would. Returns the session."""
        session = session or self.request("POST", "/session", {}, directory)["id"]
        parts = [{"type": "text", "text": script.prompt}]
        self.request("POST", f"/session/{session}/prompt_async", {"parts": parts} | more, directory)
        return session

    def _answers(self):
        assert self.process.poll() is None, (self.home / "opencode.log").read_text()
        try:
            return self.http.get("/global/health", timeout=2).is_success
        except httpx.TransportError:
            return False
