// One prompt that waits, and the means to answer it.

import { post } from "./api.js";
import { button, el, setText, spelled, visible } from "./dom.js";
import { question } from "./questions.js";
import { may, now, runtimeOf } from "./session.js";
import { isSettling } from "./stillness.js";
import { always, origin, subject } from "./subject.js";
import { taskTools } from "./task.js";
import { answerError, moment, span, summary } from "./words.js";

const REPLIES = [
  ["once", "Allow once", "button.primary"],
  ["always", "Always allow", "button"],
  ["reject", "Reject", "button.danger"],
];
const SOON_MS = 120000;

export class Card {
  constructor(prompt) {
    const { details, type } = prompt;
    this.prompt = prompt;
    this.sending = false;
    this.waited = el("span", { title: moment(prompt.at) });
    this.deadline = el("span", { title: moment(prompt.expires_at * 1000) });
    this.state = el("span.urgent");
    this.error = el("p.error", { role: "alert" });
    const title =
      type === "question" ? "A question for you" : ["Allow ", visible(details.permission), "?"];
    this.element = el(
      "article.panel.card",
      { tabIndex: -1, ariaLabel: spelled(`${prompt.runtime}, ${summary(details)}`) },
      el(
        "header",
        origin(prompt),
        el("h3", title),
        el("p.times", this.state, this.waited, this.deadline),
      ),
      type === "question" ? this.questionForm() : this.permissionForm(),
      this.error,
      taskTools(prompt, this.error),
    );
    this.tick();
  }

  tick() {
    const left = this.prompt.expires_at * 1000 - now();
    const offline = runtimeOf(this.prompt)?.answers === false;
    setText(this.state, this.sending ? "Sending… · " : offline ? "Agent offline · " : "");
    setText(this.waited, `Waiting ${span(now() - Date.parse(this.prompt.at))} · `);
    setText(this.deadline, `expires in ${span(left)}`);
    this.deadline.classList.toggle("urgent", left < SOON_MS);
  }

  permissionForm() {
    const { details } = this.prompt;
    const offered = REPLIES.filter(([reply]) => details.replies?.includes(reply) ?? true);
    const hint = "If you reject: tell the agent why";
    const heard = runtimeOf(this.prompt)?.passes_messages !== false;
    const message =
      heard &&
      el("input", {
        type: "text",
        placeholder: hint,
        ariaLabel: "Message for the agent, sent with a rejection",
      });
    const buttons = offered.map(([reply, label, name]) =>
      button(name, label, () =>
        this.send({ reply, message: (reply === "reject" && message.value?.trim()) || null }),
      ),
    );
    return [
      subject(details),
      offered.some(([reply]) => reply === "always") && always(details),
      this.actions(buttons, message),
    ];
  }

  questionForm() {
    const { details } = this.prompt;
    const asked = details.questions.length ? details.questions : [{ question: "", options: [] }];
    const questions = asked.map(question);
    const submit = () => {
      const answers = questions.map((each) => each.read());
      const open = answers.indexOf(null);
      if (open < 0) return this.send({ answers });
      setText(this.error, "Answer each question first, or dismiss them all.");
      questions[open].element.querySelector("input")?.focus();
    };
    const buttons = [
      button("button.primary", "Send answer", submit),
      button("button.danger", "Dismiss", () => this.send({ reply: "reject" })),
    ];
    return [questions.map((each) => each.element), subject(details), this.actions(buttons)];
  }

  actions(...controls) {
    return may("answer", this.prompt.stream)
      ? el("div.actions", controls)
      : el("p.note", "Your token can read this prompt, but not answer it.");
  }

  async send(said) {
    if (this.sending || isSettling()) return;
    const { request_id, runtime, stream } = this.prompt;
    this.setSending(true);
    setText(this.error, "");
    try {
      await post("api/answer", { request_id, runtime, stream, ...said });
      this.answered = true;
      this.onanswered?.(said);
    } catch (failure) {
      this.failure = answerError(failure);
      setText(this.error, this.failure);
      this.onfailed?.();
    }
    this.setSending(false);
  }

  setSending(sending) {
    this.sending = sending;
    // Not `disabled`, which would take the keyboard's focus away.
    for (const each of this.element.querySelectorAll(".actions button"))
      each.ariaDisabled = String(sending);
    this.tick();
  }
}
