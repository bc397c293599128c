// The record of decisions, newest first.

import { get, open } from "./api.js";
import { byId, el, setText } from "./dom.js";
import { record } from "./record.js";
import { offer } from "./search.js";
import { moment, plural, sentence } from "./words.js";

const form = byId("history-tools");
const list = byId("records");
const more = byId("more-records");
const note = byId("history-note");
const error = byId("history-error");
const csv = byId("csv");
/** How the gateway ends a file that broke off. A whole one ends with a closing quote. */
const BROKEN_END = "is incomplete.\r\n";
/** Damaged records that this search has passed. Two of its pages may name the same one. */
const unreadable = new Set();
/** Counts the searches, so that a slow reply to an earlier one is dropped. */
let searches = 0;
let typing;

export function show() {
  get("history-names").then(offerNames, () => {});
  search();
}

function offerNames({ runtimes, people }) {
  offer(form.elements.runtime, "All runtimes", runtimes);
  offer(form.elements.by, "Anyone", people);
}

function search() {
  load(++searches, null);
}

async function load(number, before) {
  const query = Object.fromEntries(new FormData(form));
  more.hidden = true;
  setText(note, "Loading…");
  setText(error, "");
  const page = await get(
    "history",
    before ? { ...query, before: JSON.stringify(before) } : query,
  ).catch((failure) => ({ failure }));
  if (number !== searches) return;
  if (page.failure) {
    if (!before) list.replaceChildren();
    setText(note, "");
    more.hidden = !before;
    return setText(error, `The history could not be loaded. ${advice(page.failure)}`);
  }
  if (!before) {
    list.replaceChildren();
    unreadable.clear();
  }
  for (const each of page.unreadable) unreadable.add(each);
  list.append(...page.records.map((each) => record(each)));
  if (page.before && !page.records.length) return load(number, page.before);
  more.hidden = !page.before;
  more.onclick = () => load(number, page.before);
  const filtered = query.text || query.runtime || query.by || query.outcome || query.days !== "0";
  const empty = filtered ? "No record matches. " : "No prompt has been resolved yet. ";
  const complete = page.complete_since
    ? `The history is complete since ${moment(page.complete_since)}.`
    : "The history is incomplete: no worker has begun it.";
  const damaged =
    unreadable.size && `${plural(unreadable.size, "damaged record")} cannot be shown.`;
  const gaps = [complete, page.cut, damaged].filter(Boolean).join(" ");
  setText(note, (list.childElementCount ? "" : empty) + gaps);
}

const advice = ({ kind, message }) =>
  kind === "SettingError" ? sentence(message) : "Try again in a moment.";

/** The file is saved only once all of it has arrived. */
async function download(event) {
  event.preventDefault();
  if (csv.ariaBusy === "true") return;
  const query = new URLSearchParams(new FormData(form));
  csv.ariaBusy = "true";
  setText(csv, "Downloading…");
  setText(error, "");
  try {
    const file = await (await open(`history.csv?${query}`)).blob();
    if ((await file.slice(-BROKEN_END.length).text()) === BROKEN_END) throw new Error();
    const href = URL.createObjectURL(file);
    el("a", { href, download: "history.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  } catch (failure) {
    setText(error, `The download failed, and nothing was saved. ${advice(failure)}`);
  }
  csv.ariaBusy = "false";
  setText(csv, "Download CSV");
}

form.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 200);
};
csv.onclick = download;
form.onsubmit = (event) => event.preventDefault();
offerNames({ runtimes: [], people: [] });
