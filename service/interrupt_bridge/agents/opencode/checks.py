"""What `doctor` finds of an OpenCode server. It only reads."""

from interrupt_bridge.agents.kit.json_fields import Json, objects, text
from interrupt_bridge.agents.opencode.api import Api, WrongPassword
from interrupt_bridge.agents.opencode.policy import INSTALL, Policy
from interrupt_bridge.agents.runtime import RuntimeFailure
from interrupt_bridge.findings import Finding

NAME = "opencode"


async def check(api: Api, policy: Policy | None) -> list[Finding]:
    try:
        health = await api.get("global", "health")
        if not isinstance(health, dict):
            raise RuntimeFailure("that URL does not lead to an OpenCode server")
        findings = [Finding(NAME, True, f"OpenCode {text(health, 'version')[:40]} answers")]
        providers = await api.get("config", "providers") or {}
        if not objects(providers, "providers"):
            findings.append(Finding(NAME, False, "it has no model", "Run `opencode auth login`."))
        findings.append(_asking(await api.get("config") or {}, await api.get("agent") or []))
        if policy and (gaps := (await policy.describe()).gaps):
            remedy = f"Where OpenCode runs, {INSTALL}. Or give --no-subagent-policy."
            findings.append(Finding(NAME, False, gaps[0].partition(":")[0], remedy))
    except WrongPassword as error:
        remedy = "Set it, and OPENCODE_SERVER_USERNAME, to what `opencode serve` was started with."
        return [Finding(NAME, False, str(error), remedy)]
    except RuntimeFailure as error:
        return [Finding(NAME, False, str(error), "Start `opencode serve`, and give its URL.")]
    return findings


def _asking(config: Json, agents: list[Json]) -> Finding:
    """By the default agent's rules in the server's own directory. The last rule that fits wins."""
    name = text(config, "default_agent") or "build"
    rules = [
        rule for each in agents if each["name"] == name for rule in objects(each, "permission")
    ]
    unasked = []
    for tool in ("bash", "edit"):
        fitting = [r for r in rules if r["permission"] in (tool, "*") and r["pattern"] == "*"]
        if fitting and fitting[-1]["action"] == "allow":
            unasked.append(tool)
    if not unasked:
        return Finding(NAME, True, f"its agent {name} runs no command or edit unasked by default")
    words = f"its agent {name} runs {' and '.join(unasked)} unasked, so no prompt comes for that"
    # That is OpenCode's default, and its user's choice.
    return Finding(NAME, True, f"{words}. `permission` in opencode.json changes it.")
