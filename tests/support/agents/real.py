"""Commands for the real ACP agents: offline, with an empty environment and their own home."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support.agents.model import call
from tests.support.paths import ROOT
from tests.support.ports import free_port

TOOLS = ROOT / ".tools"
UNSHARE = ["unshare", "--map-root-user", "--net"]


def installed(pattern):
    if not (found := sorted(TOOLS.glob(pattern))):
        assert not shutil.which("npm"), f"{pattern} is not installed: run `make setup`"
        pytest.skip("the real agents come from npm, which is not installed")
    return str(found[0])


@cache
def can_unshare():
    return (
        bool(shutil.which("unshare"))
        and not subprocess.run([*UNSHARE, "true"], capture_output=True).returncode
    )


def confined(command, home, model, **variables):
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    variables.setdefault("TMPDIR", home / "tmp")
    variables |= {
        "PATH": f"{Path(shutil.which('node')).resolve().parent}:/usr/bin:/bin",
        "HOME": home,
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": 1,
    }
    wall = [*UNSHARE, sys.executable, str(Path(__file__).with_name("offline.py"))]
    wall += [str(model.server_port), model.unix_socket()]
    if not can_unshare():
        # The next best thing: whatever is meant for another host goes to a closed port.
        wall, closed = [], f"http://127.0.0.1:{free_port()}"
        variables |= {"HTTP_PROXY": closed, "HTTPS_PROXY": closed, "NO_PROXY": "127.0.0.1"}
    return [*wall, "env", "-i", *(f"{name}={value}" for name, value in variables.items()), *command]


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Reasonix:
    """Its shell needs bubblewrap, so it makes a marker with its tool for writing files."""

    @staticmethod
    def command(home, model, agent_settings=""):
        _write(home / "reasonix/.env", "DUMMY_KEY=none\n")
        provider = {"name": "test", "kind": "openai", "base_url": model.url, "model": "test"}
        lines = [f'{k} = "{v}"' for k, v in (provider | {"api_key_env": "DUMMY_KEY"}).items()]
        top = ['default_model = "test"', "[agent]", agent_settings, "[[providers]]"]
        _write(home / "reasonix/config.toml", "\n".join([*top, *lines, ""]))
        binary = installed("reasonix/node_modules/@reasonix/cli-*/bin/reasonix")
        return confined(
            [binary, "acp"], home, model, REASONIX_HOME=home / "reasonix", REASONIX_TELEMETRY="off"
        )

    @staticmethod
    def touch(marker):
        return call("write_file", path=marker, content=f"touch {marker}\n")

    @staticmethod
    def question(question):
        return call("ask", questions=[{k: v for k, v in question.items() if k != "multiple"}])


class Gemini:
    @staticmethod
    def command(home, model):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {
                "auth": {"selectedType": "gemini-api-key"},
                "folderTrust": {"enabled": False},
            },
            "tools": {"useRipgrep": False},
        }
        _write(home / ".gemini/settings.json", json.dumps(settings))
        return confined(
            [installed("gemini/node_modules/.bin/gemini"), "--acp", "--model", "gemini-2.5-pro"],
            home,
            model,
            GEMINI_API_KEY="none",
            GOOGLE_GEMINI_BASE_URL=model.url,
            GEMINI_CLI_NO_RELAUNCH="true",
            GEMINI_FORCE_FILE_STORAGE="true",
        )

    @staticmethod
    def touch(marker, **more):
        return call("run_shell_command", command=f"touch {marker}", description="A test", **more)


class Qwen:
    @staticmethod
    def command(home, model):
        settings = {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "openai"}},
        }
        _write(home / ".qwen/settings.json", json.dumps(settings))
        return confined(
            [installed("qwen/node_modules/.bin/qwen"), "--acp"],
            home,
            model,
            OPENAI_API_KEY="none",
            OPENAI_BASE_URL=model.url,
            OPENAI_MODEL="test",
        )

    @staticmethod
    def touch(marker):
        return call("run_shell_command", command=f"touch {marker}", description="A test")

    @staticmethod
    def question(question):
        asked = {k: v for k, v in question.items() if k != "multiple"}
        return call("ask_user_question", questions=[asked | {"multiSelect": question["multiple"]}])


class Copilot:
    @staticmethod
    def command(home, model):
        # It unpacks itself at its first start, which takes seconds. All homes share that copy.
        return confined(
            [installed("copilot/node_modules/@github/copilot-*/copilot"), "--acp"],
            home,
            model,
            COPILOT_OFFLINE="true",
            COPILOT_AUTO_UPDATE="false",
            COPILOT_PROVIDER_BASE_URL=model.url,
            COPILOT_MODEL="test",
            XDG_CACHE_HOME=TOOLS / "copilot/cache",
        )

    @staticmethod
    def touch(marker):
        return call("bash", command=f"touch {marker}", description="A test")


class Claude:
    @staticmethod
    def command(home, model):
        return confined(
            [installed("claude-acp/node_modules/.bin/claude-agent-acp")],
            home,
            model,
            CLAUDE_CONFIG_DIR=home / "claude",
            CLAUDE_CODE_TMPDIR=home / "tmp",
            ANTHROPIC_API_KEY="dummy",
            ANTHROPIC_BASE_URL=model.url.removesuffix("/v1"),
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1,
            DISABLE_TELEMETRY=1,
            DISABLE_ERROR_REPORTING=1,
            DISABLE_AUTOUPDATER=1,
        )


class Codex:
    @staticmethod
    def configure(home, model):
        settings = f"""
            model = "test"
            model_provider = "test"
            check_for_update_on_startup = false
            web_search = "disabled"
            analytics.enabled = false
            feedback.enabled = false
            otel.metrics_exporter = "none"
            features = {{ plugins = false, apps = false, default_mode_request_user_input = true }}
            [model_providers.test]
            name = "test"
            base_url = "{model.url}"
            wire_api = "responses"
            env_key = "DUMMY_KEY"
        """
        _write(home / "codex/config.toml", settings)
        return {"CODEX_HOME": home / "codex", "DUMMY_KEY": "none", "NO_BROWSER": 1}

    @classmethod
    def command(cls, home, model, **variables):
        adapter = installed("codex-acp/node_modules/.bin/codex-acp")
        return confined([adapter], home, model, **cls.configure(home, model), **variables)

    @classmethod
    def require_sign_in(cls, home, model):
        cls.configure(home, model)
        path = home / "codex/config.toml"
        own_key = 'env_key = "DUMMY_KEY"'
        path.write_text(path.read_text().replace(own_key, "requires_openai_auth = true"))

    @staticmethod
    def touch(marker):
        why = {"sandbox_permissions": "require_escalated", "justification": "A test"}
        return call("exec_command", cmd=f"touch {marker}", **why)

    @staticmethod
    def question(question):
        asked = {k: v for k, v in question.items() if k != "multiple"}
        return call("request_user_input", questions=[asked | {"id": "choice"}])
