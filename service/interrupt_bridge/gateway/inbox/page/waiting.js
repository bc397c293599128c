// The list of prompts that wait. New ones only ever join at its end.

import { get } from "./api.js";
import { Card } from "./card.js";
import {
  announce,
  button,
  byId,
  el,
  offerRuntimes,
  plural,
  setText,
  spelled,
  visible,
} from "./dom.js";
import { session } from "./session.js";
import { closeGaps, hasMouse } from "./stillness.js";
import { outcome, sentence } from "./words.js";

const AT_ONCE = 25;
const OUTCOME_MS = 4000;
const OWN_OUTCOME_MS = 1200;

const list = byId("cards");
const search = byId("waiting-search");
const runtime = byId("waiting-runtime");
const more = byId("more-cards");
/** By key, oldest first: `{prompt, card}`. A card is made when it is first shown, and then kept. */
const waiting = new Map();
let limit = AT_ONCE;
let trusted = false;
let link = linkInAddress();
let linkNote = "";

export const keyOf = ({ stream, runtime, request_id }) =>
  JSON.stringify([stream, runtime, request_id]);

/** True if the prompt is new. */
export function add(prompt) {
  if (waiting.has(keyOf(prompt))) return false;
  waiting.set(keyOf(prompt), { prompt });
  return true;
}

export function resolve(ending) {
  const card = waiting.get(keyOf(ending))?.card;
  waiting.delete(keyOf(ending));
  if (!card?.element.isConnected) return;
  const { element } = card;
  const focused = element.contains(document.activeElement);
  const words = el("p", { role: "status" }, visible(outcome(ending)));
  const cover = el("div.outcome", words);
  element.style.height = `${element.getBoundingClientRect().height}px`;
  for (const child of element.children) child.inert = true;
  element.append(cover);
  if (focused) element.focus({ preventScroll: true });
  announce(`A prompt from ${ending.runtime} has ended.`);
  // Whoever was answering must learn if their answer was not the one.
  card.onfailed = () => {
    cover.append(el("p.error", { role: "alert" }, card.failure));
    clearTimeout(timer);
    timer = setTimeout(leave, 3 * OUTCOME_MS);
  };
  let timer = setTimeout(leave, card.answered || card.sending ? OWN_OUTCOME_MS : OUTCOME_MS);

  function leave() {
    if (card.sending) {
      timer = setTimeout(leave, OWN_OUTCOME_MS);
      return;
    }
    element.classList.add("gap");
    element.ariaLabel = "A prompt that has ended";
    cover.replaceChildren(
      button("button", "Show the next", () => closeGaps(list, { asked: true })),
    );
    element.replaceChildren(cover);
    // A finger has lifted by now, and its owner expects the next card. A mouse is still there.
    closeGaps(list, { asked: card.answered && !hasMouse() });
    render();
  }
}

/** After a new connection: whatever it did not list has ended meanwhile. */
export function keepOnly(keys) {
  for (const [key, { prompt }] of waiting)
    if (!keys.has(key)) resolve({ ...prompt, resolution: null });
  if (link && ![...waiting.values()].some(({ prompt }) => matches(prompt))) explainLink();
}

export function clear() {
  waiting.clear();
  list.replaceChildren();
  trusted = false;
  document.title = "Inbox";
}

/** Whether an empty list means that nothing waits. */
export function trust(value) {
  trusted = value;
}

export function render() {
  const all = [...waiting.values()];
  const wanted = all.filter(({ prompt }) => matches(prompt));
  for (const entry of wanted.slice(0, limit)) {
    entry.card ??= newCard(entry.prompt);
    if (!entry.card.element.isConnected) list.append(entry.card.element);
  }
  const left = wanted.filter(({ card }) => !card?.element.isConnected).length;
  more.hidden = !left;
  setText(more, `Show more (${plural(left, "more prompt")} waiting)`);
  setText(byId("count"), String(all.length));
  byId("count").classList.toggle("some", all.length > 0);
  document.title = `${all.length ? `(${all.length}) ` : trusted ? "" : "(?) "}Inbox`;
  offerRuntimes(runtime, [
    ...all.map(({ prompt }) => prompt.runtime),
    ...(session.runtimes ?? []).map((each) => each.name),
  ]);
  byId("waiting-tools").hidden = Boolean(link);
  byId("linked").hidden = !link;
  showEmpty(list.childElementCount ? null : emptyWords(all.length));
}

function newCard(prompt) {
  const card = new Card(prompt);
  // The stream usually tells first. If it is down, the answer's own result does.
  card.onanswered = ({ reply }) =>
    setTimeout(() => {
      resolve({ ...prompt, resolution: "replied", reply });
      render();
    }, 500);
  return card;
}

function matches(prompt) {
  if (link) return Object.entries(link).every(([name, value]) => prompt[name] === value);
  if (runtime.value && prompt.runtime !== runtime.value) return false;
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = words.length ? textsOf(prompt).join("\n").toLowerCase() : "";
  return words.every((word) => text.includes(word));
}

const textsOf = (value) =>
  value && typeof value === "object" ? Object.values(value).flatMap(textsOf) : [value];

function emptyWords(count) {
  if (link) return ["This prompt is not waiting", linkNote];
  if (count)
    return ["Nothing matches", `${plural(count, "prompt")} hidden by your search or filter.`];
  if (!session.runtimes) return ["Connecting…", ""];
  if (!trusted) return ["Nothing is listed", "But a prompt may be waiting: see the warning below."];
  if (!session.runtimes.length)
    return ["No agent is connected", "The Agents tab shows how to connect one."];
  return ["Nothing is waiting", "Prompts appear here the moment an agent asks."];
}

function showEmpty(words) {
  const empty = byId("waiting-empty");
  empty.hidden = !words;
  if (words && empty.textContent !== words.join(""))
    empty.replaceChildren(el("h3", words[0]), el("p", words[1]));
}

function linkInAddress() {
  const query = new URLSearchParams(location.search);
  const named = {
    request_id: query.get("request"),
    runtime: query.get("runtime"),
    stream: query.get("stream"),
  };
  return named.request_id
    ? Object.fromEntries(Object.entries(named).filter(([, value]) => value))
    : null;
}

async function explainLink() {
  try {
    await get("api/prompt", link);
  } catch ({ kind, message }) {
    const ended = kind === "AlreadyAnswered" || kind === "RequestExpired";
    linkNote = ended
      ? spelled(sentence(`the prompt ${message}`))
      : "It has ended, or your token cannot see it.";
    render();
  }
}

function startOver() {
  list.replaceChildren();
  limit = AT_ONCE;
  render();
}

function showMore() {
  limit += AT_ONCE;
  render();
}

search.oninput = startOver;
runtime.onchange = startOver;
more.onclick = showMore;
new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), {
  rootMargin: "600px",
}).observe(more);
byId("show-all").onclick = () => {
  link = null;
  history.replaceState(null, "", location.pathname);
  startOver();
};
setInterval(() => {
  for (const { card } of waiting.values()) if (card?.element.isConnected) card.tick();
  if (!list.querySelector(".gap")) return;
  closeGaps(list);
  render();
}, 500);
