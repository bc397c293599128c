// A card's way to its task: reading the recent output, and canceling.

import { get, post } from "./api.js";
import { button, el, plural, setText, visible } from "./dom.js";
import { may, runtimeOf } from "./session.js";
import { isSettling } from "./stillness.js";
import { sentence } from "./words.js";

const CANCEL = "Cancel task";

export function taskTools(prompt, error) {
  const task = { task_id: prompt.task_id, stream: prompt.stream };
  const output = el("div.output", { hidden: true });

  const show = button("button.quiet", "Recent output", async () => {
    output.hidden = !output.hidden;
    show.ariaExpanded = String(!output.hidden);
    if (output.hidden) return;
    output.replaceChildren("Loading…");
    output.replaceChildren(
      ...(await get("api/output", task).then(pieces, () => ["It could not be loaded. Try again."])),
    );
  });
  show.ariaExpanded = "false";

  const cancel = button("button.quiet", CANCEL, async () => {
    if (isSettling()) return;
    if (cancel.textContent === CANCEL) return setText(cancel, "Yes, cancel the task");
    setText(cancel, "Canceling…");
    try {
      await post("api/cancel", task);
    } catch (failure) {
      setText(
        error,
        `${sentence(failure.message || "the task was not canceled")} Try again, or stop the agent in its own screen.`,
      );
    }
    setText(cancel, CANCEL);
  });
  cancel.onblur = () => setText(cancel, CANCEL);

  const cancels =
    may("send", prompt.stream) && runtimeOf(prompt)?.commands?.includes("cancel") !== false;
  return [el("footer", show, cancels && cancel), output];
}

function pieces({ pieces: found, earlier }) {
  if (!found.length) return ["The agent has written nothing in this task."];
  const note = earlier ? [el("p.note", `${plural(earlier, "earlier part")} not shown`)] : [];
  return [...note, ...found.map(({ kind, text }) => el(`p.text.${kind}`, visible(text)))];
}
