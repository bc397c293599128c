// The keyboard. No single key answers: a letter only moves the focus.

import { isInView } from "./place.js";

const view = () => document.querySelector("main > section:not([hidden])");
const waitingCards = () => [...view().querySelectorAll(".card:not(.done)")];
const focusedCard = () => document.activeElement.closest(".card");

const KEYS = {
  j: () => move(waitingCards(), Node.DOCUMENT_POSITION_FOLLOWING),
  k: () => move(waitingCards().reverse(), Node.DOCUMENT_POSITION_PRECEDING),
  a: () => focusIn("input, fieldset textarea, .actions button"),
  r: () => focusIn("textarea"),
  "/": () => view().querySelector('[type="search"]')?.focus(),
};

function move(cards, direction) {
  const from = focusedCard();
  const next = from
    ? cards.find((card) => from.compareDocumentPosition(card) & direction)
    : (cards.find(isInView) ?? cards[0]);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "start" });
}

function focusIn(selector) {
  (focusedCard() ?? waitingCards().find(isInView))?.querySelector(selector)?.focus();
}

addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (!view() || event.isComposing) return;
  const isField = target.matches('textarea, select, input:not([type="radio"], [type="checkbox"])');
  if (key === "Enter" && event.repeat && !isField) {
    event.preventDefault();
  } else if (
    key === "Enter" &&
    (ctrlKey || metaKey) &&
    target.matches("textarea, fieldset input")
  ) {
    target.closest(".card, form").querySelector(".submit")?.click();
  } else if (key === "Escape" && isField) {
    target.blur();
    target.closest(".card")?.focus({ preventScroll: true });
  } else if (!isField && !ctrlKey && !metaKey && !altKey && Object.hasOwn(KEYS, key)) {
    event.preventDefault();
    KEYS[key]();
  }
});
