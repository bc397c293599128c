// All that a prompt asks: the command, the files, the diff and the arguments.

import { diff } from "./diff.js";
import { el, facts } from "./dom.js";
import { folded } from "./fold.js";
import { prose } from "./markdown.js";
import { addressOf } from "./session-row.js";
import { code, exact, visible } from "./text.js";
import { FILE_VERBS, projectOf } from "./words.js";

const LONGEST_COMMAND = 50000;

const block = (name) => (text) => el(name, exact(text));

export function origin(prompt) {
  const { runtime, subagent, details } = prompt;
  const helper = subagent && `subagent ${subagent.title ?? subagent.session_id}`;
  const rest = [projectOf(details.directory), details.session_title, helper].filter(Boolean);
  return el(
    "p.origin",
    el("strong", visible(runtime)),
    rest.map((each) => [" · ", el("bdi", visible(each))]),
    !prompt.durable &&
      el("span.to-session", " · ", el("a", { href: addressOf(prompt) }, "Session")),
  );
}

/** The agent can write anything here, so it is set apart from the request, which is what will run. */
export const agentsWords = ({ reason }) =>
  reason &&
  el("figure.words", el("figcaption.label", "The agent wrote, before it asked"), prose(reason));

export function subject(details) {
  const { command, patterns = [], files = [] } = details;
  const repeats = (pattern) => files.some(({ path }) => `/${path}`.endsWith(`/${pattern}`));
  const others = patterns.filter((pattern) => pattern !== command && !repeats(pattern));
  // With no command, file or argument, the patterns are what is asked for.
  const alone = command === undefined && !files.length && others.length === 1 && others[0] !== "*";
  const main = alone ? others[0] : command;
  const label = details.permission === "ask" ? "Request" : "Pattern";
  return el(
    "div.subject",
    main !== undefined &&
      (main.length > LONGEST_COMMAND
        ? folded(main, block("pre.command"))
        : block("pre.command")(main)),
    details.plan && el("div.plan", prose(details.plan)),
    details.input_unknown &&
      warning(
        "The arguments of this call are unknown. Check them in the agent's own screen, or reject.",
      ),
    facts([
      ...files.map(({ path, change, to }) => [
        FILE_VERBS[change],
        [code(path), to && [" to ", code(to)]],
      ]),
      ...(alone ? [] : others).map((pattern) => [label, code(pattern)]),
      ["Directory", details.directory && code(details.directory)],
    ]),
    files.map(({ path, note }) => note && warning(files.length > 1 ? `${path}: ${note}` : note)),
    details.diff_truncated && cut("diff", details.diff_bytes, details.diff_sha256),
    details.diff && diff(details.diff),
    details.input_truncated && cut("arguments", details.input_bytes, details.input_sha256),
    details.arguments.length > 0 &&
      el("div", el("p.label", "Arguments"), facts(details.arguments.map(argument), "dl.arguments")),
  );
}

export function always({ always: patterns = [], always_means: means }) {
  const listed = patterns.map((pattern, place) => [place > 0 && ", ", code(pattern)]);
  const anything = patterns.includes("*") && " (everything of this kind)";
  if (!means && !patterns.length)
    return el("p.note", "The agent does not say what “always” would cover.");
  return el(
    "p.note.text",
    "“Always” covers: ",
    means && visible(means),
    means && listed.length > 0 && "; ",
    listed,
    anything,
  );
}

const warning = (text) => el("p.warning.text", visible(text));

function cut(what, bytes, digest) {
  const whole = bytes
    ? ` The whole has ${bytes.toLocaleString()} bytes and SHA-256 ${digest}.`
    : "";
  return warning(`Only part of the ${what} reached the bridge.${whole}`);
}

const argument = ({ name, text, json }) => [
  code(name || "input"),
  text ? folded(text, block(json ? "pre.json" : "pre")) : el("span.note", "empty"),
];
