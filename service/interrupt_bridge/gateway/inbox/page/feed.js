// Follows the gateway's events into what the page knows, and warns when that may be incomplete.

import { signInAgain } from "./account.js";
import * as alerts from "./alerts.js";
import { announce, byId, el, redraw } from "./dom.js";
import { Stream } from "./live.js";
import * as prompts from "./prompts.js";
import { changed, keyOf, known, noteHealth, onChange } from "./state.js";
import { spelled } from "./text.js";
import { sentence } from "./words.js";

const MOST_DOUBTS = 2;
const LOST = "The connection is lost, so this page may be out of date. Reconnecting…";
const NO_REDIS = "The bridge cannot reach Redis, so this page may be out of date. Trying again…";
const NO_SOCKET =
  "The bridge answers, but its live connection does not open. A proxy before it must pass WebSockets on.";

/** The prompts that this connection began with. */
let listed = [];
let hasEverListed = false;
/** Connections in a row that never opened, although a plain request had just worked. */
let unopened = 0;

const handlers = {
  opened() {
    listed = [];
    unopened = -1;
  },
  waiting: (page) => listed.push(...page),
  ready() {
    const keys = new Set(listed.map(keyOf));
    for (const key of prompts.entries.keys()) if (!keys.has(key)) end(key, { resolution: null });
    alerts.keepOnly(keys);
    const fresh = listed.splice(0).filter(prompts.add);
    if (hasEverListed) tell(fresh);
    hasEverListed = true;
    Object.assign(known, { isListed: true, outage: null, doubts: null });
    changed();
  },
  change(prompt) {
    if (prompt.phase !== "asked") end(keyOf(prompt), prompt);
    else if (prompts.add(prompt)) tell([prompt]);
    changed();
  },
  health(report) {
    noteHealth(report);
    changed();
  },
  lost(failure) {
    if (failure?.kind === "SignedOut") return signInAgain("Your sign-in has ended. Sign in again.");
    unopened = failure ? 0 : unopened + 1;
    const cause = failure?.kind === "RedisUnavailable" ? NO_REDIS : LOST;
    Object.assign(known, { isListed: false, outage: unopened > 2 ? NO_SOCKET : cause });
    changed();
  },
};

function tell(fresh) {
  if (!fresh.length) return;
  announce(spelled(`A new prompt from ${fresh.at(-1).runtime} waits at the end of the list.`));
  alerts.raise(fresh);
}

function end(key, ending) {
  prompts.end(key, ending);
  alerts.withdraw(key);
}

export function start() {
  new Stream("events", {}, handlers);
}

onChange(() => {
  const doubts = known.outage ? [known.outage] : (known.doubts ?? []).map(sentence);
  const rest = doubts.length - MOST_DOUBTS;
  const lines = [...doubts.slice(0, MOST_DOUBTS), rest > 0 && `And ${rest} more: see Agents.`];
  redraw(byId("trouble"), lines, () => lines.map((line) => line && el("p", spelled(line))));
});
