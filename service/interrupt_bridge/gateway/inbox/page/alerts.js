// The Alerts switch. While the page is open but out of sight, it announces a new prompt by itself.
// push.js covers the time when it is closed.

import { byId, setText } from "./dom.js";
import { choose, push } from "./push.js";
import { changed, keyOf, known } from "./state.js";
import { spelled } from "./text.js";
import { summary } from "./words.js";
import { canNotify, closeNotifications, worker } from "./worker.js";

const MOST_SHOWN = 5;

const toggle = byId("alerts");

export const isOn = () =>
  canNotify && Notification.permission === "granted" && localStorage.alerts === "on";

function reflect() {
  toggle.ariaPressed = String(isOn());
  const blocked = canNotify && Notification.permission === "denied";
  setText(toggle, isOn() ? "Alerts on" : blocked ? "Alerts blocked" : "Alerts off");
  changed();
}

export async function toggleAlerts() {
  localStorage.alerts = isOn() ? "off" : "on";
  if (localStorage.alerts === "on") await Notification.requestPermission();
  reflect();
  await choose(isOn());
}

export async function raise(prompts) {
  if (!isOn() || (!document.hidden && document.hasFocus())) return;
  const registration = await worker();
  for (const prompt of prompts.slice(-MOST_SHOWN)) {
    const { request_id: request, runtime, stream } = prompt;
    const isPrivate = known.me.private_alerts;
    const title = isPrivate ? "Inbox" : spelled(`${runtime} is waiting`);
    // Each prompt has a tag of its own, so it alerts once, however many tabs are open.
    await registration.showNotification(title, {
      body: isPrivate ? "An agent is waiting." : spelled(summary(prompt.details)),
      tag: keyOf(prompt),
      data: { link: `inbox?${new URLSearchParams({ request, runtime, stream })}` },
      icon: "inbox/static/icon-192.png",
    });
  }
  const shown = (await registration.getNotifications()).sort((a, b) => a.timestamp - b.timestamp);
  for (const each of shown.slice(0, -MOST_SHOWN)) each.close();
}

export const withdraw = (key) => isOn() && closeNotifications(({ tag }) => tag === key);

/** The others were answered while the page was closed. Only a prompt's alert has a tag. */
export const keepOnly = (keys) => isOn() && closeNotifications(({ tag }) => tag && !keys.has(tag));

toggle.onclick = async () => {
  // Where the switch cannot do all that it promises, Devices says why.
  if (!canNotify || Notification.permission === "denied") return location.assign("#devices");
  await toggleAlerts();
  if (isOn() && push.stage === "failed") {
    const words = "Alerts will come only while this page is open. Devices says why.";
    setText(byId("notice"), words);
    setTimeout(() => byId("notice").textContent === words && setText(byId("notice"), ""), 15000);
  }
};
reflect();
