// A session at a glance, as a link that opens it.

import { el } from "./dom.js";
import { visible } from "./text.js";
import { moment, projectOf } from "./words.js";

export const STATES = {
  waiting: "Waiting for you",
  working: "Working",
  failed: "Failed",
  idle: "Idle",
  offline: "Offline",
};
const LAST_CHARACTERS = 240;

export const addressOf = ({ runtime, session_id, stream }) =>
  `#sessions?${new URLSearchParams({ runtime, session_id, stream })}`;

export const nameOf = ({ title, directory }) => title ?? projectOf(directory) ?? "Untitled session";

export const badge = (state) => el(`span.badge.${state}`, STATES[state]);

export function sessionRow(session) {
  const { runtime, directory, state, updated_at, error, last_message } = session;
  const about = [runtime, projectOf(directory), moment(updated_at)].filter(Boolean).join(" · ");
  const words = error ?? last_message;
  return el(
    "a.panel.session-row",
    { href: addressOf(session) },
    el("span.heading-line", el("strong", visible(nameOf(session))), badge(state)),
    el("span.origin", visible(about)),
    words && el(error ? "span.error" : "span", visible(ending(words))),
  );
}

/** An agent's question is at the end of what it writes. */
function ending(text) {
  const characters = [...text.replace(/\s+/g, " ").replace(/\*\*(\w[^*]*)\*\*/g, "$1")];
  const cut = characters.length > LAST_CHARACTERS ? "…" : "";
  return cut + characters.slice(-LAST_CHARACTERS).join("");
}
