// Which runtimes are connected.

import { post } from "./api.js";
import { button, byId, el, facts, redraw, setText } from "./dom.js";
import { known, may, onChange } from "./state.js";
import { visible } from "./text.js";
import { sentence } from "./words.js";

const ABILITIES = { answer: "takes answers", prompt: "takes messages", cancel: "can be canceled" };
const STATES = { connected: "Connected", stopped: "Stopped", offline: "Offline" };

onChange(() => {
  if (byId("agents-view").hidden) return;
  const runtimes = [...known.runtimes.values()].sort((a, b) => a.name.localeCompare(b.name));
  redraw(byId("agents"), runtimes, () => runtimes.map(agent));
  setText(
    byId("connect-title"),
    runtimes.length ? "Connect another agent" : "No agent is connected yet",
  );
});

function agent(runtime) {
  const { name, state, warning, provider, stream, directory, options, commands } = runtime;
  const problems = runtime.connected ? runtime.problems : [];
  const mode = Object.entries(options)
    .map((pair) => pair.join("="))
    .join(", ");
  const abilities = commands
    .map((each) => ABILITIES[each])
    .filter(Boolean)
    .join(", ");
  return el(
    "article.panel.agent",
    el("header", el("h3", visible(name)), el(`span.badge.${state}`, STATES[state])),
    warning && el("p.warning", visible(sentence(warning))),
    problems.map((problem) => el("p.warning", visible(sentence(`it ${problem}`)))),
    facts([
      [
        "Agent",
        el(
          "span.text",
          visible(provider === "demo" ? "A pretend agent, which runs nothing" : provider),
        ),
      ],
      ["Abilities", abilities],
      ["Directory", directory && el("code", visible(directory))],
      ["Mode", mode && el("code", visible(mode))],
      ["Stream", el("code", visible(stream))],
    ]),
    !runtime.connected && may("answer", stream) && dismissal(name, stream),
  );
}

function dismissal(runtime, stream) {
  const result = el("p.note", { role: "status" });
  const dismiss = button("button.quiet", "Dismiss", async () => {
    const failure = await post("dismiss", { runtime, stream }).then(
      () => null,
      (error) => error,
    );
    setText(result, failure ? sentence(failure.message || "it was not dismissed") : "Dismissed.");
  });
  return el("footer", dismiss, result);
}
