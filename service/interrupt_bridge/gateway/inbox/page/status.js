// All that a card says about its answer, worked out anew from what is known now.

// The gateway makes this module from its table of errors.
import { ERRORS } from "./errors.js";
import { known, runtimeOf } from "./state.js";
import { deliveryWords, outcome, sentence } from "./words.js";

const IN_DOUBT = ["AnswerUnconfirmed", "Unreachable"];
const NOT_USED = "Your answer was not used.";

/**
 * `stage` is `open` (it takes an answer), `sending`, `blocked` (an answer is under way) or `done`.
 * A prompt that is done has a `result` and its `tone`. Any stage may have a `note`.
 */
export function statusOf({ key, prompt, attempt, ending }) {
  const given = known.answers.get(key);
  if (attempt?.taken) return done(prompt, attempt.taken, unheard(attempt));
  if (ending) return done(prompt, ending, fate(attempt, ending));
  if (["confirmed", "presumed"].includes(given?.state))
    return done(prompt, given, fate(attempt, given));
  if (attempt && !attempt.failure) return { stage: "sending" };
  const blocker = given && whyBlocked(prompt, given);
  if (blocker) return { stage: "blocked", note: blocker };
  return { stage: "open", note: whyStillOpen(prompt, attempt, given) };
}

export const isWaiting = (entry) => statusOf(entry).stage !== "done";

function done({ type }, ending, note) {
  // An answer that the agent has taken is not resolved until the worker has heard of it.
  const taken = type === "question" && ending.reply === "reject" ? "rejected" : "replied";
  const whole = { resolution: taken, ...ending };
  const isRejected = whole.reply === "reject" || whole.resolution === "rejected";
  const isAnswered = whole.reply || whole.resolution === "replied";
  const tone = isRejected ? "rejected" : isAnswered ? "allowed" : "expired";
  return { stage: "done", result: outcome(whole), tone, note };
}

const unheard = ({ said, taken }) =>
  said.message && !taken.message_passed && "This agent takes no message, so only History has it.";

/** What became of an answer from this page that was not confirmed to it. */
function fate(attempt, ending) {
  const kind = attempt?.failure?.kind;
  if (!kind) return "";
  if (!IN_DOUBT.includes(kind)) return kind === "AlreadyAnswered" ? ERRORS[kind] : NOT_USED;
  if (ending.delivery === "unconfirmed") return `${deliveryWords(ending.delivery)}.`;
  const isRecord = "delivery" in ending;
  if (!isRecord && [null, "expired"].includes(ending.resolution))
    return "Your answer may have reached the agent.";
  const wasRejected = ending.reply === "reject" || ending.resolution === "rejected";
  const isOurs =
    (ending.delivery || ending.resolution !== "expired") &&
    wasRejected === (attempt.said.reply === "reject") &&
    (!ending.answered_by || ending.answered_by === known.me.name);
  return isOurs ? "" : NOT_USED;
}

function whyBlocked(prompt, { state, holds, reply, answered_by }) {
  const answer = `“${outcome({ resolution: "replied", reply, answered_by })}”`;
  if (state === "refused" || state.endsWith("expired"))
    return "The agent no longer waits for an answer to this prompt.";
  if (state === "sent")
    return `The answer ${answer} was sent, and the agent has not confirmed it. ${hindrance(prompt)}`;
  if (holds && state !== "void")
    return `The answer ${answer} is on its way, and may still take effect. ${hindrance(prompt)}`;
  return null;
}

function hindrance(prompt) {
  const runtime = runtimeOf(prompt);
  if (known.outage) return "The connection is lost.";
  if (!runtime?.answers) return "Its agent has gone offline.";
  const worker = known.doubts?.find((doubt) => doubt.includes("no worker"));
  const cause = worker ?? runtime.problems.map((problem) => `its connector ${problem}`)[0];
  return cause ? sentence(cause) : "";
}

function whyStillOpen(prompt, attempt, given) {
  const { kind, message } = attempt?.failure ?? {};
  // The report that was under way at the failure may not know of it.
  const isSettled = attempt && known.reports > attempt.reports + 1;
  if (IN_DOUBT.includes(kind) && !isSettled) return ERRORS[kind];
  const isHeard = prompt.durable || runtimeOf(prompt)?.answers;
  const isOffline = !isHeard || (kind === "RuntimeOffline" && !isSettled);
  if (isOffline && !prompt.details.answer_in)
    return `${kind === "RuntimeOffline" ? "Nothing was sent. " : ""}${whatIsGone(prompt)}`;
  if (kind && !IN_DOUBT.includes(kind))
    return ERRORS[kind] ?? `Nothing was sent: ${message}. Change your answer, and try again.`;
  if (given?.state === "posted") return "An earlier answer was never confirmed. Answer again.";
  if (given) return "An earlier answer never reached the agent. Answer again.";
  return kind ? "Your answer did not arrive. Answer again." : "";
}

function whatIsGone(prompt) {
  const { provider, linked, connected, holds_prompts } = runtimeOf(prompt) ?? {};
  const name = `“${prompt.runtime}”`;
  if (!provider || connected)
    return `Nothing that takes answers is connected for ${name}. Answer in the agent's own screen, or start a connector for it.`;
  if (linked)
    return `The machine of ${name} is offline. Wake it, and check that “interrupt-bridge connect” runs there.`;
  if (provider === "opencode")
    return `OpenCode or its connector is down. Check that “opencode serve” runs, and then the connector of ${name}.`;
  if (["claude-code", "codex"].includes(provider))
    return `The connector of ${name} is offline. Answer in the agent's terminal, or start the connector again.`;
  if (holds_prompts)
    return `The program behind ${name} has gone, and this prompt ends with it. Run the program again, and it will ask anew.`;
  return `The connector of ${name} is offline. Start it again, and then answer.`;
}
