// The Sessions tab: the list, or with `?runtime=…&session_id=…&stream=…` one session.

import "./away.js";
import { byId, el, redraw, setText } from "./dom.js";
import { whileVisible } from "./live.js";
import { isJustBegun } from "./new-work.js";
import { openSession } from "./session.js";
import { addressOf, STATES, sessionRow } from "./session-row.js";
import { spelled } from "./text.js";
import { sentence } from "./words.js";

const list = byId("sessions");
const note = byId("sessions-note");
let close;

export function show(query) {
  byId("all-sessions").hidden = Boolean(query.session_id);
  if (query.session_id) close = openSession(query, byId("session"));
  else close = whileVisible("sessions/events", query, { sessions: draw, refused });
}

export function hide() {
  close();
}

function draw({ sessions, next }) {
  sessions.sort((a, b) => (b.state === "waiting") - (a.state === "waiting"));
  const begun = sessions.find(isJustBegun);
  if (begun) location.hash = addressOf(begun);
  const counts = Object.entries(STATES)
    .map(([state, words]) => [sessions.filter((each) => each.state === state).length, words])
    .filter(([count]) => count)
    .map(([count, words]) => `${count} ${words.toLowerCase()}`);
  const none = "No session yet. One appears here when an agent begins to work.";
  setText(note, counts.join(" · ") || none);
  // Each row is drawn by itself, so that a busy session does not replace a row that is being tapped.
  const rows = new Map([...list.children].map((row) => [row.dataset.address, row]));
  for (const [place, session] of sessions.entries()) {
    const row = rows.get(addressOf(session)) ?? el("a.panel.session-row");
    row.href = row.dataset.address = addressOf(session);
    redraw(row, session, () => [...sessionRow(session).children]);
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
  }
  while (list.children.length > sessions.length) list.lastChild.remove();
  const older = byId("older-sessions");
  older.hidden = !next;
  older.href = `#sessions?${new URLSearchParams({ after: next })}`;
}

function refused({ text }) {
  list.replaceChildren();
  setText(note, spelled(sentence(text)));
}
