// Signing in, choosing the view, and handing the gateway's events to the views.

import * as agents from "./agents.js";
import * as alerts from "./alerts.js";
import { get, post } from "./api.js";
import { announce, byId, el, setText, spelled } from "./dom.js";
import * as records from "./history.js";
import * as live from "./live.js";
import { session } from "./session.js";
import * as waiting from "./waiting.js";
import { sentence } from "./words.js";

const VIEWS = ["waiting", "history", "agents"];
const MOST_DOUBTS = 2;

let signedIn = false;
/** The keys of the prompts that this connection began with. */
let listed;

const handlers = {
  opened() {
    listed = new Set();
  },
  waiting(prompts) {
    for (const prompt of prompts) {
      listed.add(waiting.keyOf(prompt));
      waiting.add(prompt);
    }
  },
  ready() {
    waiting.keepOnly(listed);
    waiting.render();
  },
  change(prompt) {
    if (prompt.phase !== "asked") {
      waiting.resolve(prompt);
      alerts.withdraw(waiting.keyOf(prompt));
    } else if (waiting.add(prompt)) {
      announce(`A new prompt from ${prompt.runtime} waits at the end of the list.`);
      alerts.raise(prompt, waiting.keyOf(prompt));
    }
    renderSoon();
  },
  health({ doubts, runtimes, now }) {
    Object.assign(session, { runtimes, skew: now - Date.now() });
    agents.render(runtimes);
    warn(doubts.map(sentence));
  },
  async lost() {
    session.runtimes ??= [];
    warn(["The connection is lost, so this list may be out of date. Reconnecting…"]);
    const failure = await get("api/me").then(
      () => null,
      (error) => error,
    );
    if (failure?.kind === "SignedOut") showSignIn("Your sign-in has ended. Sign in again.");
    return signedIn;
  },
};

let rendering;

/** A burst of changes is drawn once. */
function renderSoon() {
  if (rendering) return;
  rendering = setTimeout(() => {
    rendering = null;
    if (signedIn) waiting.render();
  });
}

function warn(lines) {
  const rest = lines.length - MOST_DOUBTS;
  const shown = [
    ...lines.slice(0, MOST_DOUBTS),
    ...(rest > 0 ? [`And ${rest} more: see Agents.`] : []),
  ].map(spelled);
  if (byId("trouble").textContent !== shown.join(""))
    byId("trouble").replaceChildren(...shown.map((line) => el("p", line)));
  waiting.trust(!lines.length);
  if (signedIn) waiting.render();
}

function showView() {
  const wanted = VIEWS.find((name) => location.hash === `#${name}`) ?? VIEWS[0];
  for (const name of VIEWS) {
    byId(`${name}-view`).hidden = !signedIn || name !== wanted;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === wanted ? "page" : null;
  }
  document.querySelector("nav").hidden = byId("account").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
  if (signedIn && wanted === "history") records.show();
}

function showSignIn(why) {
  signedIn = false;
  session.runtimes = null;
  live.stop();
  warn([]);
  waiting.clear();
  records.clear();
  agents.render([]);
  showView();
  setText(byId("sign-in-error"), why);
  byId("token").focus();
}

async function enter(token) {
  try {
    if (token) await post("sign-in", { token });
    const me = await get("api/me");
    waiting.clear();
    Object.assign(session, { can: me.can, runtimes: me.runtimes });
    setText(byId("who"), spelled(me.name ?? ""));
  } catch ({ kind }) {
    if (kind === "WrongToken")
      return showSignIn("That token is not valid here. Check it, or ask for a new one.");
    if (kind === "SignedOut")
      return showSignIn(
        token ? "This browser refused the sign-in's cookie. Allow cookies for this site." : "",
      );
    if (kind === "Forbidden")
      return showSignIn("The gateway does not know this address as its own. Set its --public-url.");
    warn(["The bridge does not answer. Trying again…"]);
    return setTimeout(enter, 2000, token);
  }
  signedIn = true;
  showView();
  live.start(handlers);
}

function tokenInAddress() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    return decodeURIComponent(token);
  } catch {
    return token;
  }
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  enter(byId("token").value);
  byId("token").value = "";
};
byId("sign-out").onclick = () =>
  post("sign-out").then(
    () => showSignIn(""),
    () => warn(["You are still signed in: the bridge did not answer. Try again."]),
  );
addEventListener("hashchange", () => {
  const token = tokenInAddress();
  if (token) enter(token);
  else showView();
});
enter(tokenInAddress());
