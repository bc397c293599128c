// Long content shows its start, above a button that says how much is left.

import { button, el } from "./dom.js";
import { keepingPlace } from "./place.js";
import { plural } from "./words.js";

const LINES = 40;
const CHARACTERS = 4000;

/** `render` makes an element of the text, or of its start. */
export function folded(text, render, mostLines = LINES) {
  const lines = text.split("\n");
  // It does not end in the middle of a character.
  const start = lines
    .slice(0, mostLines)
    .join("\n")
    .slice(0, CHARACTERS)
    .replace(/\p{Surrogate}$/u, "");
  if (text.length - start.length < 200) return render(text);
  const left = lines.length - start.split("\n").length;
  const amount = left
    ? plural(left, "more line")
    : plural(text.length - start.length, "more character");
  const unfold = button("button.unfold", `Not all is shown. Show ${amount}`, () => {
    element.focus({ preventScroll: true });
    keepingPlace(() => element.replaceChildren(render(text)));
  });
  const element = el("div.fold", { tabIndex: -1 }, render(start), unfold);
  return element;
}
