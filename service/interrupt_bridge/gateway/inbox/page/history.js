// The record of decisions, newest first.

import { get } from "./api.js";
import { byId, el, facts, offerRuntimes, setText, spelled, visible } from "./dom.js";
import { session } from "./session.js";
import { origin, subject } from "./subject.js";
import { moment, outcome, span, summary } from "./words.js";

const form = byId("history-tools");
const list = byId("records");
const more = byId("more-records");
const note = byId("history-note");
const runtimes = new Set();
/** Counts the searches, so that a slow reply to an earlier one is dropped. */
let searches = 0;
let typing;

export function show() {
  byId("csv").href = `inbox/api/history.csv?${new URLSearchParams(new FormData(form))}`;
  load(++searches, null);
}

export function clear() {
  searches++;
  runtimes.clear();
  list.replaceChildren();
}

async function load(search, before) {
  const query = Object.fromEntries(new FormData(form));
  more.hidden = true;
  setText(note, "Loading…");
  const page = await get(
    "api/history",
    before ? { ...query, before: JSON.stringify(before) } : query,
  ).catch(() => null);
  if (search !== searches) return;
  if (!page)
    return setText(note, "The history could not be loaded. Open this tab again in a moment.");
  if (!before) list.replaceChildren();
  list.append(...page.records.map(record));
  for (const each of page.records) runtimes.add(each.runtime);
  offerRuntimes(form.elements.runtime, [
    ...runtimes,
    ...(session.runtimes ?? []).map((each) => each.name),
  ]);
  if (page.before && !page.records.length) return load(search, page.before);
  more.hidden = !page.before;
  more.onclick = () => load(search, page.before);
  const filtered = query.text || query.runtime || query.outcome || query.days !== "0";
  const empty = filtered ? "No record matches. " : "No prompt has been resolved yet. ";
  const complete = page.complete_since
    ? `The history is complete since ${moment(page.complete_since)}.`
    : "The history is incomplete: no worker that keeps one has caught up.";
  setText(note, (list.childElementCount ? "" : empty) + complete);
}

function record(entry) {
  const { details, answered_by: by, outcome: kind } = entry;
  // The mark goes first, where no name can imitate it.
  const who = by && `${entry.verified ? "verified" : "unverified"}: ${by}`;
  const about = [moment(entry.resolved_at), entry.runtime, who].filter(Boolean).join(" · ");
  const element = el(
    "details.record",
    el(
      "summary",
      el(`span.badge.${kind}`, kind[0].toUpperCase() + kind.slice(1)),
      el("code", spelled(summary(details))),
      el("span.origin", visible(about)),
    ),
  );
  element.addEventListener("toggle", () => element.append(whole(entry)), { once: true });
  return element;
}

function whole(entry) {
  const text = (words) => words && el("span.text", visible(words));
  const questions = (entry.details.questions ?? []).flatMap(({ question, options }, place) => [
    ["Question", text(question)],
    ["Options", text(options.map((each) => each.label).join("\n"))],
    ["Answer", text(entry.answers?.[place]?.join("\n"))],
  ]);
  return el(
    "div.subject",
    origin(entry),
    subject(entry.details),
    facts([
      ...questions,
      ["Outcome", text(outcome(entry))],
      [
        "Always",
        entry.reply === "always" &&
          text(entry.details.always_means ?? entry.details.always.join("\n")),
      ],
      ["Message", text(entry.message)],
      ["Waited", span(Date.parse(entry.resolved_at) - Date.parse(entry.asked_at))],
      ["Request", el("code", visible(entry.request_id))],
    ]),
  );
}

form.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(show, 200);
};
form.onsubmit = (event) => event.preventDefault();
offerRuntimes(form.elements.runtime, []);
