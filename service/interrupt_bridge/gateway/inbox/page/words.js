// What the page says of outcomes, errors and time.

const REPLIES = { once: "Allowed once", always: "Always allowed", reject: "Rejected" };
const REASONS = {
  deadline: "Expired: nobody answered before the deadline",
  canceled: "Withdrawn: the task was canceled",
  turn_ended: "Withdrawn: the agent's turn ended",
  runtime_lost: "Expired: the agent no longer has this prompt",
};
const ERRORS = {
  AlreadyAnswered: "Another answer came first, so yours was not used. History shows which.",
  RequestExpired: "This prompt is over, so your answer was not used. The agent may ask again.",
  UnknownRequest: "The bridge does not know this prompt. Look for it in History.",
  RuntimeOffline:
    "The agent is not connected, so nothing was sent. Start its connector, then try again.",
  AnswerUnconfirmed:
    "Not confirmed: your answer may still take effect within a minute. Wait, or give the same answer again.",
  Unreachable:
    "The connection failed, so your answer may or may not have arrived. When the page is back, this card stays only if it still waits.",
  RedisUnavailable: "The bridge cannot reach Redis, so nothing was sent. Try again in a moment.",
  Forbidden:
    "Your token may not do this, so nothing was sent. Ask for a token with a higher level.",
  SignedOut: "You are signed out, so nothing was sent. Sign in again.",
  TooLarge: "Your answer is too long, so nothing was sent. Shorten it.",
};
const WITH_CAUSE = ["AnswerUnconfirmed"];

export function outcome({ resolution, reply, reason, answered_by: by }) {
  if (!resolution) return "No longer waiting. History shows how it ended";
  if (resolution === "expired" && !reply) return REASONS[reason] ?? `Expired (${reason})`;
  const what = REPLIES[reply] ?? (resolution === "rejected" ? "Dismissed" : "Answered");
  return by ? `${what} by ${by}` : what;
}

export function answerError({ kind, message }) {
  const known = ERRORS[kind];
  if (!known) return `Nothing was sent: ${message}. Change your answer, and try again.`;
  return WITH_CAUSE.includes(kind) ? `${known} Cause: ${message.split("effect: ").pop()}.` : known;
}

export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

export function span(milliseconds) {
  const seconds = Math.max(Math.round(milliseconds / 1000), 0);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 48 * 3600
    ? `${Math.floor(seconds / 3600)} h`
    : `${Math.floor(seconds / 86400)} days`;
}

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** One line for a list or a notification. It is never what a person decides on. */
export function summary({ command, permission, patterns, questions }) {
  if (questions) return questions.map((each) => each.question).join(" ") || "A question";
  const subject = command ?? patterns.join(", ");
  const line = subject ? `${permission}: ${subject}` : permission;
  return line.length > 200 ? `${line.slice(0, 199)}…` : line;
}
