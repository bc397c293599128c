// One prompt that waits, the means to answer it, and then its result.

import { button, el, redraw, setText } from "./dom.js";
import { keepDraft } from "./drafts.js";
import { answerForm } from "./forms.js";
import { keepingPlace, setBusy } from "./place.js";
import { answer } from "./prompts.js";
import { now } from "./state.js";
import { statusOf } from "./status.js";
import { agentsWords, origin } from "./subject.js";
import { taskTools } from "./task.js";
import { code, spelled, visible } from "./text.js";
import { moment, span, summary, title } from "./words.js";

const SOON_MS = 120000;

export class Card {
  /** `goOn` takes the reader from this card, once it is done, to the next that waits. */
  constructor(entry, goOn) {
    const { prompt } = entry;
    const heading = title(prompt.details);
    const { permission } = prompt.details;
    const tool = permission !== "ask" && !heading.includes(`“${permission}”`) && permission;
    entry.wasShown = true;
    this.entry = entry;
    this.waited = el("span", { title: moment(prompt.at) });
    this.deadline = el("span", { title: moment(prompt.expires_at * 1000) });
    this.sending = el("span.note.sending", { role: "status" });
    this.note = el("p.status", { role: "alert" });
    this.policy = el("p.warning.text");
    this.result = el("div.said", { role: "status" });
    this.next = button("button", "Go to the next prompt", goOn);
    const form = answerForm(prompt, (said) => this.send(said));
    keepDraft(entry.key, form);
    this.actions = form.querySelector(".actions");
    this.body = el(
      "div.body",
      el(
        "header",
        origin(prompt),
        el("div.title", el("h3", visible(heading)), tool && code(tool)),
        el("p.times", this.waited, this.deadline),
      ),
      this.policy,
      agentsWords(prompt.details),
      form,
      this.note,
      taskTools(prompt, this.sending),
    );
    const ariaLabel = spelled(`${prompt.runtime}, ${summary(prompt.details)}`);
    this.element = el("article.card", { tabIndex: -1, ariaLabel }, this.body);
  }

  get isDone() {
    return this.element.classList.contains("done");
  }

  /** The card has the focus from its answer until the reader turns to something else. */
  get isAttended() {
    return this.entry.attempt && this.element.contains(document.activeElement);
  }

  async send(said) {
    if (statusOf(this.entry).stage !== "open") return;
    // Off the button, so that a second Enter presses nothing.
    this.element.focus({ preventScroll: true });
    await answer(this.entry, said);
    if (statusOf(this.entry).stage === "done" || !this.isAttended) return;
    keepingPlace(() => this.draw());
    this.note.scrollIntoView({ block: "nearest" });
  }

  /** A card never shrinks here, since that would move the cards below it. */
  draw() {
    const status = statusOf(this.entry);
    if (status.stage === "done") return this.drawResult(status);
    const { at, expires_at, policy } = this.entry.prompt;
    setText(this.policy, spelled(policy?.text ?? ""));
    for (const each of this.element.querySelectorAll("[data-needs]"))
      each.hidden = policy?.[each.dataset.needs] === false;
    const left = expires_at * 1000 - now();
    setText(this.waited, `Waiting ${span(now() - Date.parse(at))} · `);
    setText(this.deadline, `expires in ${span(left)}`);
    this.deadline.classList.toggle("urgent", left < SOON_MS);
    setText(this.sending, status.stage === "sending" ? "Sending…" : "");
    if (this.actions) setBusy(this.actions, status.stage !== "open");
    const note = spelled(status.note ?? "").trim();
    if (note === this.note.textContent) return;
    this.note.style.minHeight = `${this.note.getBoundingClientRect().height}px`;
    this.note.classList.add("used");
    this.note.textContent = note;
  }

  drawResult(status) {
    if (!this.isDone) {
      if (this.element.contains(document.activeElement))
        this.element.focus({ preventScroll: true });
      this.body.inert = true;
      this.element.classList.add("done");
      this.element.append(el("div.result", el("div", this.result, this.next)));
    }
    const { runtime, details } = this.entry.prompt;
    redraw(this.result, status, ({ result, tone, note }) => [
      el(`strong.badge.${tone}`, visible(result)),
      el("span.about", visible(`${runtime} · ${summary(details)}`)),
      note && el("p.error", note),
    ]);
  }

  /** Gives back the room that a longer note had. */
  tighten() {
    this.note.style.minHeight = "";
    this.note.classList.toggle("used", this.note.textContent !== "");
  }

  /** Leaves only the result. */
  collapse() {
    this.body.remove();
    this.next.remove();
    this.element.classList.add("compact");
  }
}
