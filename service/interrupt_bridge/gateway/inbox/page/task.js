// A card's way to its task: reading the recent output, and canceling.

import { get, post } from "./api.js";
import { confirmed } from "./confirm.js";
import { button, el } from "./dom.js";
import { keepingPlace } from "./place.js";
import { may, runtimeOf } from "./state.js";
import { visible } from "./text.js";
import { plural } from "./words.js";

export function taskTools(prompt, ...more) {
  // A script's ask has no output, and is over once it is rejected.
  if (prompt.durable) return el("footer", more);
  const task = { task_id: prompt.task_id, stream: prompt.stream };
  const output = el("div.output", { hidden: true });

  const show = button("button.quiet", "Recent output", async () => {
    const opens = output.hidden;
    const shown = opens
      ? await get("output", task).then(pieces, () => ["It could not be loaded. Try again."])
      : [];
    show.ariaExpanded = String(opens);
    keepingPlace(() => Object.assign(output, { hidden: !opens }).replaceChildren(...shown));
  });
  show.ariaExpanded = "false";

  // A cancel refuses the prompt too. After a rejection of its own, the next tool could already run.
  const cancel =
    may("send", prompt.stream) &&
    runtimeOf(prompt)?.commands.includes("cancel") &&
    confirmed("button.quiet", "Reject and stop", "Yes, stop the task", () => post("cancel", task));
  return [el("footer", show, cancel, more), output];
}

function pieces({ pieces: found, earlier }) {
  if (!found.length) return ["The agent has written nothing in this task."];
  const note = earlier ? [el("p.note", `${plural(earlier, "earlier part")} not shown`)] : [];
  return [...note, ...found.map(({ kind, text }) => el(`p.text.${kind}`, visible(text)))];
}
