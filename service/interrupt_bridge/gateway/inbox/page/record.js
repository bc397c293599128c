// One record of the history: a line that opens to all that was asked and answered.

import { el, facts } from "./dom.js";
import { agentsWords, origin, subject } from "./subject.js";
import { code, spelled, visible } from "./text.js";
import { deliveryWords, moment, outcome, span, summary } from "./words.js";

export function record(entry, { open = false } = {}) {
  const { details, answered_by: by, outcome: kind } = entry;
  // The mark goes first, where no name can imitate it.
  const who = by && `${entry.verified ? "verified" : "unverified"}: ${by}`;
  const about = [moment(entry.resolved_at), entry.runtime, who].filter(Boolean).join(" · ");
  const label = kind[0].toUpperCase() + kind.slice(1);
  const isSure = !entry.delivery || entry.delivery === "confirmed";
  const doubt = entry.delivery === "presumed" ? "Presumed" : "Sent, not confirmed";
  const element = el(
    "details.record",
    { open },
    el(
      "summary",
      el(isSure ? `span.badge.${kind}` : "span.badge", label),
      el("code", spelled(summary(details))),
      el("span.origin", !isSure && [el("strong", doubt), " · "], visible(about)),
    ),
  );
  element.addEventListener("toggle", () => element.append(whole(entry)), { once: true });
  return element;
}

function whole(entry) {
  const text = (words) => words && el("span.text", visible(words));
  const questions = (entry.details.questions ?? []).flatMap(({ question, options }, place) => [
    ["Question", text(question)],
    ["Options", text(options.map((each) => each.label).join("\n"))],
    ["Answer", text(entry.answers?.[place]?.join("\n"))],
  ]);
  return el(
    "div.subject",
    origin(entry),
    agentsWords(entry.details),
    subject(entry.details),
    facts([
      ...questions,
      ["Tool", entry.details.permission && code(entry.details.permission)],
      ["Outcome", text(outcome(entry))],
      ["Answered via", text(entry.via)],
      ["Requested by", text(entry.requested_by)],
      ["Delivery", text(deliveryWords(entry.delivery))],
      [
        "Always",
        entry.reply === "always" &&
          text(entry.details.always_means ?? entry.details.always.join("\n")),
      ],
      ["Message", text(entry.message)],
      ["Waited", span(Date.parse(entry.resolved_at) - Date.parse(entry.asked_at))],
      ["Request", code(entry.request_id)],
    ]),
  );
}
