// One session: its recent turns, live, above one reply field and Stop.

import { post } from "./api.js";
import { confirmed } from "./confirm.js";
import { el, redraw, setText } from "./dom.js";
import { whileVisible } from "./live.js";
import { failureOf, messageForm } from "./message-form.js";
import { keepingPlace } from "./place.js";
import { addressOf, badge, nameOf } from "./session-row.js";
import { onChange } from "./state.js";
import { code, spelled, visible } from "./text.js";
import { Turns } from "./turns.js";
import { sentence } from "./words.js";

/** Draws the session that is open, if any. */
let drawOpen;

onChange(() => drawOpen?.());

/** Returns the function that closes it. */
export function openSession({ runtime, session_id, stream }, container) {
  const which = { runtime, session_id, ...(stream && { stream }) };
  const header = el("header.session-header", el("p.note", "Loading…"));
  const turns = new Turns();
  const reply = messageForm(addressOf(which), "Your reply", "Send", () => which, noteSent);
  const stop = confirmed("button", "Stop", "Yes, stop it", () =>
    post("cancel", { task_id: view.session.task_id, stream: view.session.stream }),
  );
  const limits = el("p.note", { role: "status" });
  const noStop = el("button", { type: "button", disabled: true }, "Stop");
  reply.buttons.append(stop, noStop);
  reply.element.append(limits);
  reply.element.hidden = true;
  let view;
  /** The turn that a reply will begin. The gateway lists it only once the agent has begun it. */
  let coming;

  async function noteSent(sent, text) {
    const message = { kind: "message", id: "coming", text, delivery: sent.delivery };
    const watch = new AbortController();
    coming?.watch.abort();
    coming = { task_id: sent.task_id, items: [message], watch };
    draw();
    const problem = await failureOf(sent, watch.signal);
    if (problem) Object.assign(message, { delivery: "failed", problem });
  }

  function draw() {
    if (!view) return;
    const { session } = view;
    keepingPlace(() => {
      redraw(header, [nameOf(session), session.state], () => heading(session));
      if (view.turns.some((turn) => turn.task_id === coming?.task_id)) {
        coming.watch.abort();
        coming = null;
      }
      turns.draw(coming ? { ...view, turns: [...view.turns, coming] } : view);
      reply.element.hidden = false;
      reply.allow(session.takes_messages);
      stop.hidden = !session.can_stop;
      noStop.hidden = !session.why_no_stop;
      const reasons = new Set([session.why_no_messages, session.why_no_stop].filter(Boolean));
      setText(limits, spelled([...reasons].join(" ")));
    });
  }

  const close = whileVisible("session/events", which, {
    session(latest) {
      const isFirst = !view;
      view = latest;
      draw();
      const waiting = container.querySelector(".card:not(.done)");
      if (isFirst) (waiting ?? reply.element).scrollIntoView({ block: "nearest" });
    },
    refused: ({ text }) => redraw(header, text, () => el("p.warning", visible(sentence(text)))),
  });
  const back = el("a.back", { href: "#sessions" }, "All sessions");
  container.replaceChildren(back, header, turns.element, reply.element);
  drawOpen = draw;
  return () => {
    close();
    coming?.watch.abort();
    drawOpen = null;
    container.replaceChildren();
  };
}

const heading = (session) => [
  el("div.heading-line", el("h3", visible(nameOf(session))), badge(session.state)),
  el("p.origin", visible(session.runtime), session.directory && [" · ", code(session.directory)]),
];
