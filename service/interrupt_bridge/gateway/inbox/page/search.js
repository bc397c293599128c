// Searching and filtering. gateway/api/history.py searches the history by the same rules.

import { redraw } from "./dom.js";
import { spelled } from "./text.js";

const EDGE = "(?:(?<![a-z0-9])|(?![a-z0-9]))";

const fold = (text) =>
  text.normalize("NFKC").toLowerCase().replace(/[“”„]/g, '"').replace(/[‘’]/g, "'");

/** A test for prompts. A word is found anywhere, and a "phrase" only as whole words. */
export function finder(query) {
  const patterns = [...fold(query).matchAll(/"([^"]*)"?|(\S+)/g)].map(([, phrase, word]) => {
    const literal = (word ?? phrase).trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return new RegExp(word ? literal : EDGE + literal.replace(/\s+/g, "\\s+") + EDGE);
  });
  return (prompt) => patterns.every((pattern) => pattern.test(textOf(prompt)));
}

const texts = new WeakMap();

function textOf(prompt) {
  if (!texts.has(prompt)) texts.set(prompt, fold(shown(prompt).flat(Infinity).join("\0")));
  return texts.get(prompt);
}

/** What a card shows of the agent's text. */
const shown = ({ runtime, subagent, details: d }) => [
  [runtime, subagent?.title, d.permission, d.command, d.diff, d.directory, d.session_title],
  [d.reason_given, d.plan?.text, d.patterns],
  d.files?.map(({ path, to }) => [path, to]),
  d.questions?.map(({ question, header, options }) => [
    question,
    header,
    options.map(Object.values),
  ]),
  d.arguments.map(({ name, text }) => [name, text]),
];

/** Fills a filter's list, and keeps its choice. */
export function offer(select, any, names) {
  const chosen = select.value;
  redraw(select, [...new Set([...names, chosen])].filter(Boolean).sort(), (all) => [
    new Option(any, ""),
    all.map((name) => new Option(spelled(name), name, false, name === chosen)),
  ]);
}
