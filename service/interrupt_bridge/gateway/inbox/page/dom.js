// Building elements. Text only ever becomes a text node, so no agent's words can be markup.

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

/** Pairs of a name and a value. One with no value is left out. */
export function facts(pairs, name = "dl.facts") {
  const rows = pairs.filter(([, value]) => value);
  return (
    rows.length > 0 &&
    el(
      name,
      rows.map(([term, value]) => [el("dt", term), el("dd", value)]),
    )
  );
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

/** Fills `element` with `build(data)`, unless it shows that data already. */
export function redraw(element, data, build) {
  const json = JSON.stringify(data);
  if (drawn.get(element) === json) return;
  drawn.set(element, json);
  element.replaceChildren(...[build(data)].flat(Infinity).filter(Boolean));
}

/** For a screen reader. */
export function announce(text) {
  byId("announcer").replaceChildren(el("span", text));
}
