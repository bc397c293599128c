// Beginning a session, on a runtime that can and in a directory that the gateway allows.

import { byId, el, redraw, setText } from "./dom.js";
import { failureOf, messageForm } from "./message-form.js";
import { known, may, onChange } from "./state.js";
import { spelled } from "./text.js";

const panel = byId("new-work");
const runtime = el("select");
const directory = el("input", { type: "text", autocapitalize: "none", spellcheck: false });
const suggestions = el("datalist", { id: "directories" });
const hint = el("p.note");
const status = el("p.note", { role: "status" });
const PLACE = "place of new work";
let form;
/** Where the text is meant to go, once anything has been typed or chosen: `{key, directory}`. */
let place;
/** The session that was last begun here, until it has been opened: `{context_id, watch, status}`. */
let begun;

export function isJustBegun({ context_id }) {
  if (context_id !== begun?.context_id) return false;
  begun.watch.abort();
  begun = null;
  panel.open = false;
  return true;
}

function where() {
  const [stream, name] = JSON.parse(runtime.value || "[]");
  return { stream, runtime: name, directory: directory.value.trim() || null };
}

async function noteSent(sent) {
  begun?.watch.abort();
  const status = "Sent. It opens here once the agent has begun.";
  const ours = { context_id: sent.context_id, watch: new AbortController(), status };
  begun = ours;
  const problem = await failureOf(sent, ours.watch.signal);
  if (problem) ours.status = spelled(`It did not begin: ${problem}`);
}

function build() {
  form = messageForm("new work", "What should it do?", "Begin", where, noteSent);
  directory.setAttribute("list", suggestions.id);
  const fields = [el("label.field", "Agent", runtime), el("label.field", "Directory", directory)];
  form.element.prepend(...fields, suggestions, hint);
  panel.append(form.element, status);
  place = JSON.parse(sessionStorage.getItem(PLACE));
  directory.value = place?.directory ?? "";
  form.element.addEventListener("input", () => {
    place = { key: runtime.value, directory: directory.value };
    sessionStorage.setItem(PLACE, JSON.stringify(place));
    draw();
  });
}

function draw() {
  if (!form) build();
  const able = [...known.runtimes].filter(
    ([, each]) => each.begins_sessions && may("send", each.stream),
  );
  const chosen = place?.key ?? runtime.value;
  const names = able.map(([key, { name }]) => [key, name]);
  // The chosen agent stays while it is away, or the work would go to another.
  const isAway = Boolean(place) && !names.some(([key]) => key === chosen);
  if (isAway) names.push([chosen, `${JSON.parse(chosen)[1]} (cannot begin work now)`]);
  form.allow(!isAway);
  redraw(runtime, names, () =>
    names.map(([key, name]) => new Option(spelled(name), key, false, key === chosen)),
  );
  const own = known.runtimes.get(runtime.value)?.directory;
  const allowed = known.me.directories.length ? known.me.directories : own ? [own] : [];
  redraw(suggestions, allowed, () => allowed.map((path) => new Option(path)));
  directory.placeholder = own ?? "The agent's own";
  setText(hint, allowed.length ? spelled(`It may work in or below ${allowed.join(", ")}.`) : "");
  form.element.hidden = !able.length;
  setText(status, able.length ? (begun?.status ?? "") : whyNot());
}

const whyNot = () =>
  Object.keys(known.me.can).some((stream) => may("send", stream))
    ? "No connected agent can begin a session from here. Begin one in its terminal, and reply to it here."
    : "Your token cannot send messages. That needs one made with --can send.";

onChange(draw);
