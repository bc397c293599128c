// Which runtimes are connected.

import { byId, el, facts, setText, visible } from "./dom.js";
import { sentence } from "./words.js";

const ABILITIES = { answer: "takes answers", prompt: "takes messages", cancel: "can be canceled" };

let shown;

export function render(runtimes) {
  if (shown === JSON.stringify(runtimes)) return;
  shown = JSON.stringify(runtimes);
  byId("agents").replaceChildren(...runtimes.map(agent));
  setText(
    byId("connect-title"),
    runtimes.length ? "Connect another agent" : "No agent is connected yet",
  );
}

function agent({ name, connected, provider, stream, directory, options, commands, problems }) {
  const mode = Object.entries(options)
    .map((pair) => pair.join("="))
    .join(", ");
  const abilities = commands
    .map((each) => ABILITIES[each])
    .filter(Boolean)
    .join(", ");
  return el(
    "article.panel.agent",
    el(
      "header",
      el("h3", visible(name)),
      connected ? el("span.badge.connected", "Connected") : el("span.badge.offline", "Offline"),
    ),
    !connected &&
      el("p.warning", "Its prompts go unseen and cannot be answered until its connector is back."),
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
  );
}
