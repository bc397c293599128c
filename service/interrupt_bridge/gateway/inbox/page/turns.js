// A session's turns: what the person and the agent wrote, with each prompt in its place.

import { CardList } from "./card-list.js";
import { el, redraw } from "./dom.js";
import { folded } from "./fold.js";
import { prose } from "./markdown.js";
import { entries } from "./prompts.js";
import { keyOf } from "./state.js";
import { visible } from "./text.js";
import { outcome } from "./words.js";

const DELIVERIES = {
  sent: "Sent, not confirmed yet",
  delivered: "Delivered",
  unconfirmed: "Sent, and never confirmed",
  failed: "Not delivered",
};
const ENDINGS = { failed: "The turn failed", canceled: "The turn was stopped" };
const DRAW = {
  message,
  text: (item) => prose(item),
  reasoning: ({ text }) => el("details", el("summary", "Reasoning"), el("p.text", visible(text))),
  tool_call: ({ text }) => el("code", visible(text)),
  prompt: pastPrompt,
  remark: ({ text }) => visible(text),
};

export class Turns {
  element = el("div.turns");
  /** By item: its element, and for a prompt that has waited here, the list with its card. */
  #slots = new Map();

  /** An item keeps its element, so that a card, a selection and an open fold all stay. */
  draw({ session, turns, earlier }) {
    const items = [
      earlier && remark("earlier", "Earlier turns are not shown."),
      ...turns.flatMap(itemsOf),
    ].filter(Boolean);
    const slots = new Map(items.map((item) => [item.key, this.#slot(item)]));
    for (const [key, { element }] of this.#slots) if (!slots.has(key)) element.remove();
    this.#slots = slots;
    for (const [place, item] of items.entries()) {
      const slot = slots.get(item.key);
      const there = this.element.children[place] ?? null;
      if (there !== slot.element) this.element.insertBefore(slot.element, there);
      const entry =
        item.kind === "prompt" && entries.get(keyOf({ ...session, request_id: item.id }));
      if (entry && !slot.cards) {
        slot.element.replaceChildren();
        slot.cards = new CardList(slot.element);
      }
      const words = entry?.prompt?.details.reason_given;
      const isRepeated = Boolean(words && items[place - 1]?.text.trim().endsWith(words.trim()));
      slot.element.classList.toggle("after-its-words", isRepeated);
      if (slot.cards) slot.cards.draw(entry ? [entry] : []);
      else redraw(slot.element, item, DRAW[item.kind]);
    }
  }

  #slot({ key, kind }) {
    return this.#slots.get(key) ?? { element: el(`div.item-${kind}`) };
  }
}

const remark = (key, text) => ({ key, kind: "remark", text });

function itemsOf({ task_id, items, cut, state, note }) {
  const last = [ENDINGS[state], note].filter(Boolean).join(": ");
  return [
    cut && remark(`${task_id} cut`, "The start of this turn is not shown."),
    ...items.map((item) => ({ ...item, key: `${task_id} ${item.kind} ${item.id}` })),
    last && remark(`${task_id} end`, last),
  ];
}

function message({ text, via, sent_by, delivery, problem }) {
  const facts = via === "terminal" ? ["Typed in the terminal"] : [sent_by, DELIVERIES[delivery]];
  const isSure = delivery === "sent" || delivery === "delivered";
  return [
    folded(text, (part) => el("p.text", visible(part))),
    el(
      isSure ? "p.note" : "p.note.urgent",
      visible([...facts, problem].filter(Boolean).join(" · ")),
    ),
  ];
}

function pastPrompt({ text, outcome: kind, answered_by }) {
  const reply = ["once", "always", "reject"].includes(kind) ? kind : null;
  const ending = { resolution: reply ? "replied" : kind, reply, answered_by };
  const words = !kind ? "Waiting" : kind === "expired" ? "Expired" : outcome(ending);
  const tone =
    !kind || kind === "expired" ? "expired" : /^reject/.test(kind) ? "rejected" : "allowed";
  return el(
    "div.card.done.compact",
    el("div.said", el(`strong.badge.${tone}`, visible(words)), el("span.about", visible(text))),
  );
}
