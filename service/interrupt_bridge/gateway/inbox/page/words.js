// What the page calls prompts, outcomes and times.

const REPLIES = { once: "Allowed once", always: "Always allowed", reject: "Rejected" };
const REASONS = {
  deadline: "Expired: nobody answered before the deadline",
  canceled: "Withdrawn: the task was canceled",
  turn_ended: "Withdrawn: the agent's turn ended",
  terminal_only: "Withdrawn: the agent takes this answer only in its terminal",
  changed: "Withdrawn: its files changed, so it must be asked again",
  unconfirmed: "Expired: an answer was sent, and the agent never confirmed it",
  runtime_lost: "Expired: the agent no longer has this prompt",
};
const DELIVERIES = {
  confirmed: "Confirmed by the agent",
  presumed: "Presumed: this agent acknowledges no answer",
  unconfirmed: "Sent, not confirmed: the agent may or may not have got it",
};
export const FILE_VERBS = { add: "Create", edit: "Edit", delete: "Delete", move: "Move" };
/** By the tool's name, in lower case and with letters only. */
const TITLES = {
  ...titled("Run a command", "bash shell execute"),
  ...titled("Change files", "edit write multiedit notebookedit"),
  ...titled("Read a file", "read"),
  ...titled("Search files", "grep glob"),
  ...titled("Fetch a web page", "webfetch fetch"),
  ...titled("Search the web", "websearch"),
  ...titled("Reach the network", "network"),
  ...titled("Work outside the project", "externaldirectory"),
  ...titled("Start a subagent", "task agent"),
  ...titled("Type into a running command", "writestdin"),
  ...titled("Stop planning and begin", "exitplanmode"),
  ...titled("Switch to another mode", "switchmode"),
  ...titled("Use a tool", "mcp"),
  ...titled("Confirm", "confirm"),
  ...titled("Approve this request", "ask"),
};

function titled(words, tools) {
  return Object.fromEntries(tools.split(" ").map((tool) => [tool, words]));
}

export function title({ questions, permission, command, plan, files = [] }) {
  if (questions) return questions.length > 1 ? "Answer some questions" : "Answer a question";
  const tool = permission.toLowerCase().replace(/[^a-z]/g, "");
  if (command !== undefined && !["network", "writestdin"].includes(tool)) return "Run a command";
  if (files.length) {
    const isAlike = files.every(({ change }) => change === files[0].change);
    const verb = isAlike ? FILE_VERBS[files[0].change] : "Change";
    return `${verb} ${files.length > 1 ? plural(files.length, "file") : "a file"}`;
  }
  if (plan) return "Approve this plan";
  const [, server, name] = permission.match(/^mcp__(.+?)__(.+)$/) ?? [];
  if (name) return `Use the tool “${name}” of ${server}`;
  return Object.hasOwn(TITLES, tool) ? TITLES[tool] : `Allow “${permission}”`;
}

export const projectOf = (directory) => directory?.split("/").filter(Boolean).pop();

export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function outcome({ resolution, reply, reason, answered_by: by }) {
  if (!resolution) return "No longer waiting. History shows how it ended";
  if (resolution === "expired" && !reply) return REASONS[reason] ?? `Expired (${reason})`;
  const what = resolution === "rejected" ? "Dismissed" : (REPLIES[reply] ?? "Answered");
  return by ? `${what} by ${by}` : what;
}

export const deliveryWords = (delivery) => DELIVERIES[delivery];

export const sentence = (text) =>
  `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;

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
export function summary({ command, permission, patterns, questions, plan }) {
  if (questions) return questions.map((each) => each.question).join(" ") || "A question";
  const subject = command ?? plan?.text.match(/[^#\s].*/)?.[0] ?? patterns.join(", ");
  const line = subject ? `${plan ? "Plan" : permission}: ${subject}` : permission;
  return line.length > 200 ? `${line.slice(0, 199)}…` : line;
}
