// One of a prompt's questions, as a group of fields.

import { el } from "./dom.js";
import { visible } from "./text.js";

let groups = 0;

/** `read()` gives the chosen labels, or null if the question is unanswered. */
export function question({ question: text, header, options, multiple, custom }) {
  const name = `question-${groups++}`;
  const box = () => el("input", { type: multiple ? "checkbox" : "radio", name });
  const boxes = options.map(box);
  const own = custom !== false && el("textarea", { rows: 2, ariaLabel: "Your answer" });
  // Beside options, typed words are one more option, so that the marks show what will be sent.
  const ownBox = own && options.length > 0 && box();
  if (ownBox)
    own.oninput = () => {
      ownBox.checked = Boolean(own.value.trim());
    };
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
    ownBox ? el("div.option.own", el("label", ownBox, "In my own words"), own) : own,
  );

  function read() {
    const chosen = options.filter((_, place) => boxes[place].checked).map((each) => each.label);
    if (own.value?.trim() && (!ownBox || ownBox.checked)) chosen.push(own.value.trim());
    return chosen.length ? chosen : null;
  }

  return { element, read };
}
