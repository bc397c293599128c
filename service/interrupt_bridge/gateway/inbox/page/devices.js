// The Devices view: this device's alerts, pairing, and where the person is signed in.

import * as alerts from "./alerts.js";
import { get, post } from "./api.js";
import { button, byId, el, redraw, setText } from "./dom.js";
import { needsInstalling, prepareInstall } from "./home-screen.js";
import * as pairing from "./pairing.js";
import { push, sync } from "./push.js";
import { onChange } from "./state.js";
import { moment, sentence } from "./words.js";
import { canNotify } from "./worker.js";

const LOOK_MS = 2000;
const RENEW_MS = 3600_000;

const alertState = el("p", { role: "status" });
const toggle = button("button.primary", "", alerts.toggleAlerts);
const test = button("button", "Send a test", sendTest);
const testResult = el("p.note", { role: "status" });
const list = el("ul.devices");
const problem = el("p.error", { role: "alert" });

byId("devices-view").append(
  el(
    "div.panel",
    el("h3", "Alerts on this device"),
    alertState,
    el("div.buttons", toggle, test),
    testResult,
  ),
  pairing.panel,
  el("div.panel", el("h3", { id: "signed-in", tabIndex: -1 }, "Signed in"), problem, list),
);

let looking;

export function show() {
  pairing.reset();
  look();
  looking = setInterval(() => document.hidden || look(), LOOK_MS);
}

export function hide() {
  clearInterval(looking);
  pairing.reset();
  setText(testResult, "");
}

/** Once somebody is signed in. The sign-in lasts for as long as the page is used. */
export function start() {
  prepareInstall();
  let renewed = 0;
  const renew = () => {
    if (document.hidden || Date.now() - renewed < RENEW_MS) return;
    post("renew").then(
      () => {
        renewed = Date.now();
        sync();
      },
      () => {}, // The feed reports an outage, and the next try comes within a minute.
    );
  };
  renew();
  setInterval(renew, 60_000);
  document.addEventListener("visibilitychange", renew);
}

async function look() {
  try {
    const { devices } = await get("devices");
    setText(problem, "");
    pairing.noteDevices(devices);
    // In an order that use does not change, so that no button moves under a finger.
    devices.sort((a, b) => Date.parse(a.signed_in_at) - Date.parse(b.signed_in_at));
    redraw(list, devices, () => devices.map(row));
  } catch (error) {
    setText(problem, `This list may be out of date. ${sentence(error.message)}`);
  }
}

function row({ id, label, is_this, paired, notified, signed_in_at, last_seen_at }) {
  const about = [
    `${paired ? "Paired" : "Signed in"} ${moment(signed_in_at)}`,
    !is_this && `Last seen ${moment(last_seen_at)}`,
    notified && "Alerts on",
  ];
  const outcome = el("p.error", { role: "alert" });
  const end = button("button.danger", "Sign it out", async (event) => {
    if (event.detail > 1) return; // The next row may have moved under a double click.
    try {
      await post("end-device", { id });
      byId("signed-in").focus({ preventScroll: true });
    } catch (error) {
      setText(outcome, `It may still be signed in. ${sentence(error.message)}`);
    }
    look();
  });
  end.ariaLabel = `Sign it out: ${label}`;
  return el(
    "li",
    el(
      "div",
      el("strong", label),
      about.map((line) => line && el("p.note", line)),
      outcome,
    ),
    is_this ? el("span.note", "This device") : end,
  );
}

async function sendTest() {
  setText(testResult, "Sending…");
  const words = await post("push-test").then(
    () => "The push service has taken the test. It should show within seconds.",
    (error) => {
      sync();
      return sentence(error.message);
    },
  );
  setText(testResult, words);
}

function stateOfAlerts() {
  if (!isSecureContext) return "Alerts need HTTPS. Put TLS in front of the gateway.";
  if (!canNotify && needsInstalling)
    return (
      "An iPhone or iPad gives alerts only to an app on its Home Screen, from iOS 16.4 on." +
      " Tap Share, then Add to Home Screen. Open Inbox from there, and turn alerts on."
    );
  if (!canNotify) return "This browser shows no notifications.";
  if (Notification.permission === "denied")
    return "Notifications are blocked for this site. Allow them in the browser's settings.";
  if (!alerts.isOn()) return "Off. Turn them on to hear when an agent waits, with no other app.";
  return {
    on: "On, also while this page is closed.",
    starting: "Turning on…",
    off: "On, but only while this page is open. Turn them off and on to change that.",
    failed: `On, but only while this page is open. ${sentence(push.problem)}`,
  }[push.stage];
}

onChange(() => {
  setText(alertState, stateOfAlerts());
  toggle.hidden = !canNotify || Notification.permission === "denied";
  toggle.classList.toggle("primary", !alerts.isOn());
  setText(toggle, alerts.isOn() ? "Turn alerts off" : "Turn alerts on");
  test.hidden = push.stage !== "on";
});
