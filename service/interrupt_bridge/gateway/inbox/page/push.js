// Keeps this browser's Web Push subscription in step with the gateway and the person's choice.

import { get, post } from "./api.js";
import { changed } from "./state.js";
import { canNotify, worker } from "./worker.js";

const CHOICE = `push of ${location.pathname}`;
const SUBSCRIBE_MS = 20000;

export const push = {
  /** `off`, `starting`, `on` or `failed`. */
  stage: "off",
  /** Why it has failed. */
  problem: "",
};

export const thisPage = () => location.origin + location.pathname;

export function choose(isWanted) {
  localStorage.setItem(CHOICE, isWanted ? "on" : "off");
  return sync();
}

/** A subscription can end at the browser, at its push service or with a sign-in. */
export async function sync() {
  if (!canNotify || Notification.permission === "default" || !localStorage.getItem(CHOICE)) return;
  // Tabs share one subscription.
  await navigator.locks.request(CHOICE, async () => {
    const isWanted = localStorage.getItem(CHOICE) === "on" && Notification.permission === "granted";
    if (isWanted && push.stage !== "on") note("starting");
    try {
      await (isWanted ? subscribe() : unsubscribe());
      note(isWanted ? "on" : "off");
    } catch (error) {
      note(isWanted ? "failed" : "off", error.message);
    }
  });
}

function note(stage, problem = "") {
  Object.assign(push, { stage, problem });
  changed();
}

async function subscribe() {
  const { pushManager } = await worker();
  if (!pushManager) throw new Error("this browser has no Web Push");
  const [{ key }, { devices }] = await Promise.all([get("push-key"), get("devices")]);
  let subscription = await pushManager.getSubscription();
  // One that the gateway does not hold is dead, or was another sign-in's.
  const isHeld = devices.some((each) => each.is_this && each.notified);
  if (subscription && !(isHeld && keyOf(subscription) === key)) {
    await subscription.unsubscribe();
    subscription = null;
  }
  subscription ??= await Promise.race([
    pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key }),
    new Promise((_, fail) =>
      setTimeout(fail, SUBSCRIBE_MS, new Error("the browser's push service does not answer")),
    ),
  ]);
  await post("push-on", { ...subscription.toJSON(), page: thisPage() });
}

/** Either end is enough to stop the messages. */
async function unsubscribe() {
  const inBrowser = async () =>
    (await (await worker()).pushManager.getSubscription()).unsubscribe();
  await Promise.allSettled([post("push-off"), inBrowser()]);
}

function keyOf({ options }) {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(options.applicationServerKey)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
