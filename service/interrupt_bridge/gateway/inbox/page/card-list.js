// A list of cards that keeps still. A new card joins at the end, and one that is done keeps its
// size for as long as it is in view. The list closes up when the reader goes on: after their own
// answer, or when they ask to.

import { Card } from "./card.js";
import { holdAll, isInView, isTyping, keepingPlace } from "./place.js";

const RESULTS_KEPT = 3;

export class CardList {
  /** By entry, in the order shown. */
  #cards = new Map();

  constructor(element) {
    this.element = element;
  }

  has(entry) {
    return this.#cards.has(entry);
  }

  get isEmpty() {
    return this.#cards.size === 0;
  }

  clear() {
    this.#cards.clear();
    this.element.replaceChildren();
  }

  /** Adds those of `entries` that it lacks, and brings every card up to date. */
  draw(entries) {
    const waited = this.#waiting();
    keepingPlace(() => {
      for (const entry of entries) if (!this.has(entry)) this.#add(entry);
      for (const card of this.#cards.values()) card.draw();
      const isUnwatched = !isTyping() && (document.hidden || !this.#waiting().length);
      this.#collapse((card) => isUnwatched || !isInView(card.element));
    });
    const answered = waited.find((card) => card.isDone && card.isAttended);
    if (answered && isInView(answered.element)) this.#goOn(answered);
  }

  #waiting() {
    return [...this.#cards.values()].filter((card) => !card.isDone);
  }

  #add(entry) {
    const card = new Card(entry, () => this.#goOn(card));
    this.#cards.set(entry, card);
    this.element.append(card.element);
  }

  #collapse(mayMove) {
    const all = [...this.#cards.values()];
    const done = all.filter((card) => card.isDone);
    // All are measured first, since one that collapses brings the next into view.
    for (const card of all.filter(mayMove)) {
      card.tighten();
      if (!card.isDone) continue;
      card.collapse();
      if (done.slice(-RESULTS_KEPT).includes(card) || card.isAttended) continue;
      card.element.remove();
      this.#cards.delete(card.entry);
    }
  }

  /** Shows this card's result at the top, with the next prompt below it. */
  #goOn(from) {
    const all = [...this.#cards.values()];
    const next = all.slice(all.indexOf(from)).find((card) => !card.isDone) ?? this.#waiting()[0];
    this.#collapse(() => true);
    const target = (next ?? from).element;
    const above = target.previousElementSibling;
    const top = above?.classList.contains("compact") ? above : target;
    top.scrollIntoView({ block: next ? "start" : "nearest" });
    target.focus({ preventScroll: true });
    holdAll();
  }
}
