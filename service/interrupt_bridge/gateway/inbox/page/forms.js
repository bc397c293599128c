// What a prompt asks, with the controls that answer it.

import { button, el, setText } from "./dom.js";
import { keepingPlace } from "./place.js";
import { question } from "./questions.js";
import { may, runtimeOf } from "./state.js";
import { always, subject } from "./subject.js";
import { visible } from "./text.js";

const REPLIES = [
  ["once", "Allow once", "button.primary"],
  ["always", "Always allow", "button"],
  ["reject", "Reject", "button.danger"],
];

/** `send` is given the fields of the answer. */
export function answerForm(prompt, send) {
  const build = prompt.type === "question" ? questionForm : permissionForm;
  return el("div.subject", prompt.details.answer_in ? terminalOnly(prompt) : build(prompt, send));
}

function terminalOnly({ details }) {
  return [
    el("p.warning", "Answer this in the agent's terminal. It cannot be answered here."),
    (details.questions ?? []).map(({ question: text, options }) => [
      el("p.text", visible(text)),
      options.length > 0 &&
        el(
          "ul",
          options.map(({ label }) => el("li", visible(label))),
        ),
    ]),
    subject(details),
  ];
}

function permissionForm(prompt, send) {
  const { details } = prompt;
  const offered = REPLIES.filter(([reply]) => details.replies?.includes(reply) ?? true);
  const offers = (wanted) => offered.some(([reply]) => reply === wanted);
  const isPartial = details.input_unknown || details.input_truncated || details.diff_truncated;
  const consent = isPartial && el("input.unsaved", { type: "checkbox", required: true });
  const isHeard = (details.passes_messages ?? runtimeOf(prompt)?.passes_messages) !== false;
  const message = offers("reject") && isHeard && el("textarea", { rows: 2 });

  function reply(name) {
    if (name === "reject") send({ reply: name, message: message.value?.trim() || null });
    else if (!consent || consent.reportValidity()) send({ reply: name });
  }

  const buttons = offered.map(([name, label, tag]) => {
    const element = button(tag, label, () => reply(name));
    // Ctrl+Enter in the message presses the button that sends it.
    element.classList.toggle("submit", name === "reject");
    if (name !== "reject") element.dataset.needs = name === "once" ? "may_approve" : "may_always";
    return element;
  });
  const scope = always(details);
  scope.dataset.needs = "may_always";
  return [
    subject(details),
    offers("always") && scope,
    details.reject_means && el("p.note.text", "“Reject” means: ", visible(details.reject_means)),
    controls(prompt, [
      message && el("label.field", "Message for the agent, sent only if you reject", message),
      consent && el("label.option", consent, "I cannot see all of this, and allow it anyway"),
      el("div.actions.guarded", buttons),
    ]),
  ];
}

function questionForm(prompt, send) {
  const { details } = prompt;
  const asked = details.questions.length ? details.questions : [{ question: "", options: [] }];
  const questions = asked.map(question);
  const problem = el("p.error", { role: "alert" });

  function submit() {
    const answers = questions.map((each) => each.read());
    const open = questions[answers.indexOf(null)];
    keepingPlace(() => setText(problem, open ? "Answer each question, or dismiss them all." : ""));
    if (open) open.element.querySelector("input, textarea")?.focus();
    else send({ answers });
  }

  const buttons = [
    button("button.primary.submit", "Send answer", submit),
    button("button.danger", "Dismiss", () => send({ reply: "reject" })),
  ];
  buttons[0].dataset.needs = "may_approve";
  return [
    subject(details),
    questions.map((each) => each.element),
    controls(prompt, [el("div.actions.guarded", buttons), problem]),
  ];
}

const controls = ({ stream }, elements) =>
  may("answer", stream)
    ? elements
    : el("p.note", "Your token can read this prompt, but not answer it.");
