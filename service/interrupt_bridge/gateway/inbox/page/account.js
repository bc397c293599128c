// Signing in and out. A page serves one person: for another, it is loaded anew.

import { get, onOtherSignIn, signIn, signOut } from "./api.js";
import { byId, setText } from "./dom.js";
import { keepDraftsOf } from "./drafts.js";
import { known, noteRuntimes } from "./state.js";
import { spelled } from "./text.js";
import { closeNotifications } from "./worker.js";

const RETRY_MS = 2000;
const REFUSALS = {
  WrongToken: "That token is not valid here. Check it, or ask for a new one.",
  WrongCode: "That pairing code is used, expired or mistyped. Ask for a new one.",
  Forbidden: "The gateway does not know this address as its own. Set its --public-url.",
};

let begin;

/** Calls `then` once somebody is signed in. */
export function whenSignedIn(then) {
  begin = then;
  // A link's preview may run this page out of sight, and must not use a pairing code up.
  if (document.hidden && location.hash.startsWith("#pair="))
    document.addEventListener("visibilitychange", () => whenSignedIn(then), { once: true });
  else enter(tokenInAddress());
}

export function signInAgain(why = "") {
  history.replaceState({ why }, "");
  location.reload();
}

async function enter(token) {
  let refusal = "";
  try {
    if (token) await signIn(token);
  } catch ({ kind }) {
    refusal = REFUSALS[kind];
    if (!refusal) return retry(kind, token);
  }
  if (known.me) return refusal ? stay(refusal) : signInAgain();
  try {
    welcome(await get("me"));
  } catch ({ kind }) {
    if (kind !== "SignedOut") return retry(kind);
    const noCookie =
      token && "This browser refused the sign-in's cookie. Allow cookies for this site.";
    return askForToken(refusal || noCookie || history.state?.why || "");
  }
  if (refusal) stay(refusal);
}

function welcome(me) {
  if (known.me) return;
  known.me = me;
  noteRuntimes(me.runtimes);
  keepDraftsOf(me.name);
  history.replaceState(null, "");
  setText(byId("notice"), "");
  setText(byId("who"), spelled(me.name ?? ""));
  byId("sign-in").hidden = true;
  document.querySelector("nav").hidden = byId("account").hidden = false;
  begin();
}

function stay(refusal) {
  const name = known.me.name ? ` as ${spelled(known.me.name)}` : "";
  setText(byId("notice"), `${refusal} You are still signed in${name}.`);
}

function retry(kind, token) {
  const cause = kind === "RedisUnavailable" ? "cannot reach Redis" : "does not answer";
  setText(byId("notice"), `The bridge ${cause}. Trying again…`);
  setTimeout(enter, RETRY_MS, token);
}

function askForToken(why) {
  setText(byId("notice"), "");
  setText(byId("sign-in-error"), why);
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function tokenInAddress() {
  const token = location.hash.match(/^#(?:token|pair)=(.+)/)?.[1];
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
  signOut().then(
    async () => {
      await closeNotifications(() => true);
      sessionStorage.clear();
      signInAgain();
    },
    () => stay("The bridge did not answer."),
  );
addEventListener("hashchange", () => {
  const token = tokenInAddress();
  if (token) enter(token);
});
onOtherSignIn(() => signInAgain());
