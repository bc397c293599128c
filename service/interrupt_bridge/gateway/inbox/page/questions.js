// A prompt's questions, as a form.

import { el, visible } from "./dom.js";

let groups = 0;

/** `read()` gives the chosen labels, or null if a question is unanswered. */
export function question({ question: text, header, options, multiple, custom }) {
  const name = `question-${groups++}`;
  const boxes = options.map(() => el("input", { type: multiple ? "checkbox" : "radio", name }));
  const hint = options.length ? "Or in your own words" : "Your answer";
  const own = custom !== false && el("input", { type: "text", placeholder: hint, ariaLabel: hint });
  if (own && !multiple) {
    own.oninput = () => {
      for (const box of boxes) box.checked = false;
    };
  }
  const element = el(
    "fieldset",
    el(
      "legend.text",
      header && [el("span.label", visible(header)), el("br")],
      visible(text),
      multiple && el("span.label", " (choose any)"),
    ),
    options.map(({ label, description }, place) =>
      el(
        "label.option",
        boxes[place],
        el("span.text", visible(label), description && el("small", visible(description))),
      ),
    ),
    own,
  );

  function read() {
    const chosen = options.filter((_, place) => boxes[place].checked).map((each) => each.label);
    // A single choice that was picked after typing wins, and the typed text stays in its field.
    const typed = own ? own.value.trim() : "";
    if (typed && (multiple || !chosen.length)) chosen.push(typed);
    return chosen.length ? chosen : null;
  }

  return { element, read };
}
