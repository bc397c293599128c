// All that a prompt asks: the command, the files, the diff and the arguments.

import { el, facts, folded, visible } from "./dom.js";

const CHANGES = { add: "Create", edit: "Edit", delete: "Delete", move: "Move" };
const LONGEST_COMMAND = 50000;

const code = (text) => el("code", visible(text));

export function origin({ runtime, subagent, details }) {
  const project = details.directory?.split("/").filter(Boolean).pop();
  const helper = subagent && `subagent ${subagent.title ?? subagent.session_id}`;
  const rest = [project, details.session_title, helper].filter(Boolean);
  return el(
    "p.origin",
    el("strong", visible(runtime)),
    rest.map((each) => [" · ", el("bdi", visible(each))]),
  );
}

export function subject(details) {
  const { command, patterns = [], files = [] } = details;
  const repeats = (pattern) => files.some(({ path }) => `/${path}`.endsWith(`/${pattern}`));
  const others = patterns.filter((pattern) => pattern !== command && !repeats(pattern));
  // With no command, file or argument, the patterns are what is asked for.
  const alone = command === undefined && !files.length && others.length === 1 && others[0] !== "*";
  const main = alone ? others[0] : command;
  return el(
    "div.subject",
    main !== undefined &&
      (main.length > LONGEST_COMMAND
        ? folded("pre.command", main)
        : el("pre.command", visible(main))),
    details.input_unknown &&
      warning(
        "The arguments of this call are unknown. Check them in the agent's own screen, or reject.",
      ),
    facts([
      ...files.map(({ path, change, to }) => [
        CHANGES[change],
        [code(path), to && [" to ", code(to)]],
      ]),
      ...(alone ? [] : others).map((pattern) => ["Pattern", code(pattern)]),
      ["Directory", details.directory && code(details.directory)],
    ]),
    details.diff_truncated && cut("diff", details.diff_bytes, details.diff_sha256),
    details.diff && folded("pre.diff", details.diff.replace(/\n$/, ""), diffLines),
    details.input_truncated && cut("arguments", details.input_bytes, details.input_sha256),
    details.arguments.length > 0 &&
      el("div", el("p.label", "Arguments"), facts(details.arguments.map(argument))),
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

const warning = (text) => el("p.warning", text);

function cut(what, bytes, digest) {
  const whole = bytes
    ? ` The whole has ${bytes.toLocaleString()} bytes and SHA-256 ${digest}.`
    : "";
  return warning(`Only part of the ${what} reached the bridge.${whole}`);
}

const argument = ({ name, text, json }) => [
  code(name || "input"),
  text ? folded(json ? "pre.json" : "pre", text) : el("span.note", "empty"),
];

function diffLines(text) {
  let inHunk = false;
  return text.split("\n").map((line) => {
    const heading = !inHunk && /^(\+\+\+ |--- |Index: |={10})/.test(line);
    inHunk ||= line.startsWith("@@");
    const kind = heading ? "hunk" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
    return el(kind ? `span.${kind}` : "span", visible(line));
  });
}
