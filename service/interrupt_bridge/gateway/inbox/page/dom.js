// Building elements. Text only ever becomes a text node, so no agent's words can be markup.

const UNSEEN = /([^\P{C}\n]|[^\P{Z} ]|[\p{Default_Ignorable_Code_Point}\u2800])/u;
const FOLD_LINES = 40;
const FOLD_CHARACTERS = 4000;

export const byId = (id) => document.getElementById(id);

/** `el("p.note", {hidden: true}, "text", child)`. A child that is false or null is left out. */
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  for (const child of rest.flat(Infinity)) if (child) element.append(child);
  return element;
}

export const button = (name, label, onclick) => el(name, { type: "button", onclick }, label);

/** An agent's or a person's text, with each character that cannot be seen spelled out. */
export function visible(text) {
  return text.split(UNSEEN).map((piece, place) => {
    if (place % 2 === 0) return piece;
    return piece === "\t" ? el("span.tab", piece) : el("span.spelled", escapeOf(piece));
  });
}

/** The same, for a place that takes no elements. */
export const spelled = (text) =>
  text
    .split(UNSEEN)
    .map((piece, place) => (place % 2 ? escapeOf(piece) : piece))
    .join("");

function escapeOf(character) {
  const hex = character.codePointAt(0).toString(16);
  if (hex.length > 4) return `\\U${hex.padStart(8, "0")}`;
  return hex.length > 2 ? `\\u${hex.padStart(4, "0")}` : `\\x${hex.padStart(2, "0")}`;
}

/** Long text shows its start, above a button that says how much is left. */
export function folded(name, text, render = visible) {
  const lines = text.split("\n");
  const start = lines.slice(0, FOLD_LINES).join("\n").slice(0, FOLD_CHARACTERS);
  if (text.length - start.length < 200) return el(name, render(text));
  const body = el(name, { tabIndex: -1 }, render(start));
  const left = lines.length - start.split("\n").length;
  const amount = left
    ? plural(left, "more line")
    : plural(text.length - start.length, "more character");
  const unfold = button("button.unfold", `Not all is shown. Show ${amount}`, () => {
    const whole = el(name, { tabIndex: -1 }, render(text));
    body.replaceWith(whole);
    whole.focus({ preventScroll: true });
    unfold.remove();
  });
  return el("div", body, unfold);
}

/** Pairs of a name and a value. One with no value is left out. */
export function facts(pairs) {
  const rows = pairs.filter(([, value]) => value);
  return (
    rows.length > 0 &&
    el(
      "dl.facts",
      rows.map(([name, value]) => [el("dt", name), el("dd", value)]),
    )
  );
}

export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** For a screen reader. */
export function announce(text) {
  byId("announcer").replaceChildren(el("span", spelled(text)));
}

/** Keeps the choice, and leaves the list alone unless it has changed. */
export function offerRuntimes(select, names) {
  const all = [...new Set([...names, select.value])].filter(Boolean).sort();
  if (select.dataset.names === JSON.stringify(all)) return;
  select.dataset.names = JSON.stringify(all);
  const chosen = select.value;
  select.replaceChildren(
    new Option("All runtimes", ""),
    ...all.map((name) => new Option(spelled(name), name)),
  );
  select.value = chosen;
}
