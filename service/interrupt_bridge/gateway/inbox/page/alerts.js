// A browser notification for a new prompt, while the page is open but out of sight.

import { byId, setText, spelled } from "./dom.js";
import { summary } from "./words.js";

const toggle = byId("alerts");
const available = "Notification" in window && "serviceWorker" in navigator;
/** Phones show a notification only through a service worker. */
let registration;

const isOn = () =>
  available && Notification.permission === "granted" && localStorage.alerts === "on";

function reflect() {
  toggle.hidden = !available;
  toggle.ariaPressed = String(isOn());
  const blocked = available && Notification.permission === "denied";
  setText(toggle, isOn() ? "Alerts on" : blocked ? "Alerts blocked" : "Alerts off");
  if (isOn()) registration ??= register();
}

/** A worker can show nothing until it is active. */
async function register() {
  const made = await navigator.serviceWorker.register("inbox/static/alert-worker.js");
  while (!made.active) {
    const worker = made.installing ?? made.waiting;
    await new Promise((changed) => worker.addEventListener("statechange", changed, { once: true }));
  }
  return made;
}

export async function raise(prompt, key) {
  if (!isOn() || (!document.hidden && document.hasFocus())) return;
  // One tag, so that a burst replaces itself.
  const options = {
    body: spelled(summary(prompt.details)),
    tag: "waiting",
    data: key,
    icon: "inbox/static/icon-192.png",
  };
  (await registration).showNotification(spelled(`${prompt.runtime} is waiting`), options);
}

export async function withdraw(key) {
  const raised = (await (await registration)?.getNotifications()) ?? [];
  for (const each of raised) if (each.data === key) each.close();
}

toggle.onclick = async () => {
  localStorage.alerts = isOn() ? "off" : "on";
  if (localStorage.alerts === "on") await Notification.requestPermission();
  reflect();
};
reflect();
