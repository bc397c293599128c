// A field that sends an agent a message, at most once.

import { open, post } from "./api.js";
import { el, setText } from "./dom.js";
import { dropDraft, keepDraft } from "./drafts.js";
import { spelled } from "./text.js";
import { sentence } from "./words.js";

const IN_DOUBT =
  "The connection failed, so the message may or may not have arrived. Sending it again, unchanged, is safe.";
const STILL_IN_DOUBT = "The earlier try may have arrived, and this one was refused.";

/** `where()` gives the request's other fields, and `onSent` gets its reply and the text. */
export function messageForm(key, label, action, where, onSent) {
  const field = el("textarea", { rows: 3, required: true });
  const send = el("button.primary.submit", { type: "submit" }, action);
  const buttons = el("div.actions", send);
  const problem = el("p.error", { role: "alert" });
  const element = el("form.message-form.anchor", el("label.field", label, field), buttons, problem);
  let [isAllowed, isSending] = [true, false];
  /** The last request that may have failed. Its repeat has the same id, and so sends nothing twice. */
  let tried;
  keepDraft(key, element);

  function allow(value) {
    isAllowed = value;
    send.ariaDisabled = String(!isAllowed || isSending);
  }

  element.onsubmit = async (event) => {
    event.preventDefault();
    const request = { ...where(), text: field.value.trim() };
    if (!isAllowed || isSending || !request.text) return;
    if (tried?.json !== JSON.stringify(request))
      tried = { json: JSON.stringify(request), id: newId() };
    field.readOnly = isSending = true;
    allow(isAllowed);
    try {
      const sent = await post("send", { ...request, message_id: tried.id });
      [tried, field.value] = [null, ""];
      dropDraft(key);
      setText(problem, spelled(sent.warnings.map(sentence).join(" ")));
      onSent(sent, request.text);
    } catch ({ kind, message }) {
      const isInDoubt = kind === "Unreachable" || kind === "RedisUnavailable";
      // A refusal tells nothing of an earlier try that may have arrived.
      tried.mayHaveArrived ||= isInDoubt;
      const refusal = `${tried.mayHaveArrived ? STILL_IN_DOUBT : "Not sent."} ${sentence(message)}`;
      if (!tried.mayHaveArrived) tried = null;
      setText(problem, isInDoubt ? IN_DOUBT : spelled(refusal));
    }
    field.readOnly = isSending = false;
    allow(isAllowed);
  };

  return { element, buttons, allow };
}

/**
 * A message that never reaches its agent is in no session, so only its own task can tell of that.
 * Resolves to why that task has failed, or to null.
 */
export async function failureOf({ task_id, stream, after }, signal) {
  const query = new URLSearchParams({ task_id, stream, after });
  const lines = await open(`updates?${query}`, { signal })
    .then((response) => response.text())
    .catch(() => "");
  const last = lines.split("\n").findLast((line) => line.startsWith('{"statusUpdate"'));
  const status = last && JSON.parse(last).statusUpdate.status;
  if (status?.state !== "TASK_STATE_FAILED") return null;
  return status.message?.parts[0].text ?? "its turn never began";
}

// `crypto.randomUUID` exists only on TLS and loopback.
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
