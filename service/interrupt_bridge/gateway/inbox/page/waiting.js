// The Waiting tab: every prompt that waits, or those that a search or a link names.

import { CardList } from "./card-list.js";
import { byId, el, redraw, setText } from "./dom.js";
import { entries, recordOf } from "./prompts.js";
import { record } from "./record.js";
import { finder, offer } from "./search.js";
import { drawSequel } from "./sequel.js";
import { changed, isTrusted, known, onChange } from "./state.js";
import { isWaiting } from "./status.js";
import { plural } from "./words.js";

const AT_ONCE = 25;

const list = new CardList(byId("cards"));
const search = byId("waiting-search");
const runtime = byId("waiting-runtime");
const more = byId("more-cards");
let limit = AT_ONCE;
/** `{names, record}`. The record is looked up if the prompt does not wait, and null if none. */
let link = linkInAddress();

function draw() {
  const all = [...entries.values()].filter(isWaiting);
  const matches = link ? isLinked : finder(search.value);
  const wanted = all.filter(({ prompt }) => isOfRuntime(prompt) && matches(prompt));
  list.draw(wanted.slice(0, limit));
  const left = wanted.filter((entry) => !list.has(entry)).length;
  more.hidden = !left;
  setText(more, `Show more (${plural(left, "more prompt")} waiting)`);
  setText(byId("count"), String(all.length));
  byId("count").classList.toggle("some", all.length > 0);
  document.title = `${all.length ? `(${all.length}) ` : isTrusted() ? "" : "(?) "}Inbox`;
  offer(runtime, "All runtimes", [
    ...all.map(({ prompt }) => prompt.runtime),
    ...[...known.runtimes.values()].map((each) => each.name),
  ]);
  byId("waiting-tools").hidden = Boolean(link);
  byId("linked").hidden = !link;
  if (link && list.isEmpty && known.isListed) link.lookUp ??= lookUp(link);
  const words = wanted.length ? null : link ? linkWords(all.length) : emptyWords(all.length);
  redraw(byId("waiting-empty"), words, () => words && [el("h3", words[0]), el("p", words[1])]);
  drawSequel(!wanted.length && !byId("waiting-view").hidden);
  const found = list.isEmpty && link?.record;
  redraw(byId("linked-record"), Boolean(found), () => found && record(found, { open: true }));
}

const isOfRuntime = (prompt) => link || !runtime.value || prompt.runtime === runtime.value;

const isLinked = (prompt) =>
  Object.entries(link.names).every(([name, value]) => prompt[name] === value);

function emptyWords(count) {
  if (count)
    return ["Nothing matches", `${plural(count, "prompt")} hidden by your search or filter.`];
  if (!known.doubts && !known.outage) return ["Connecting…", ""];
  if (!isTrusted())
    return ["Nothing is listed", "But a prompt may be waiting: see the warning below."];
  if (!known.runtimes.size)
    return ["No agent is connected", "The Agents tab shows how to connect one."];
  return ["Nothing is waiting", "Prompts appear here the moment an agent asks."];
}

function linkWords(count) {
  const others = count ? `${plural(count, "other prompt")} waiting.` : "";
  if (link.record || !list.isEmpty) return ["This prompt is over", others];
  if (link.record === null && isTrusted())
    return ["No such prompt", "It has left the history, or your token cannot see it."];
  if (known.outage || known.doubts?.length)
    return ["It is unknown whether this prompt waits", "See the warning below."];
  return ["Looking for this prompt…", ""];
}

async function lookUp(wanted) {
  try {
    wanted.record = await recordOf(wanted.names);
  } catch ({ kind }) {
    if (kind === "UnknownRequest" || kind === "SettingError") wanted.record = null;
    else wanted.lookUp = null;
    return;
  }
  changed();
}

function linkInAddress() {
  const query = new URLSearchParams(location.search);
  const names = Object.entries({ request_id: "request", runtime: "runtime", stream: "stream" })
    .map(([name, parameter]) => [name, query.get(parameter)])
    .filter(([, value]) => value);
  return query.get("request") ? { names: Object.fromEntries(names) } : null;
}

export function show() {
  if (JSON.stringify(link?.names) !== JSON.stringify(linkInAddress()?.names)) startOver();
}

function startOver() {
  link = linkInAddress();
  limit = AT_ONCE;
  list.clear();
  draw();
}

function showMore() {
  limit += AT_ONCE;
  draw();
}

search.oninput = startOver;
runtime.onchange = startOver;
more.onclick = showMore;
new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), {
  rootMargin: "600px",
}).observe(more);
byId("show-all").onclick = () => {
  history.replaceState(null, "", location.pathname);
  startOver();
};
onChange(draw);
