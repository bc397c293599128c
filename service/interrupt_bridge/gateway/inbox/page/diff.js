// A unified diff, with a section for each file and the lines' numbers. Every line is shown.

import { el } from "./dom.js";
import { folded } from "./fold.js";
import { code, hasOnlyCrlf, visible } from "./text.js";

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const PREAMBLE = /^(diff |Index: )/;
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };
/** Shared among the files, until one is unfolded. */
const LINES = 45;
const LEAST_LINES = 8;

export function diff(text) {
  const files = split(text.replace(/\n$/, "").split("\n"));
  const mostLines = Math.max(Math.floor(LINES / files.length), LEAST_LINES);
  files.at(-1).isCut = !text.endsWith("\n");
  return files.map((file) => section(file, mostLines));
}

/** A hunk's counts tell a file's header from a removed line that begins with two dashes. */
function split(lines) {
  const files = [];
  let [file, oldLeft, newLeft] = [null, 0, 0];
  for (let at = 0; at < lines.length; at++) {
    const line = lines[at];
    const isBetween = oldLeft <= 0 && newLeft <= 0;
    const isHeader = isBetween && line.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
    const begins = isHeader || (isBetween && PREAMBLE.test(line));
    if (!file || (begins && (file.names || file.hasChanges))) {
      file = { lines: [] };
      files.push(file);
    }
    if (isHeader) {
      file.names = [line, lines[++at]].map((each) => each.slice(4).replace(/[\t\r]$/, ""));
      // What only repeats the file's name goes. A line such as `new mode` stays.
      const repeats = [`Index: ${file.names[1]}`, `diff --git ${file.names.join(" ")}`];
      file.lines = file.lines.filter((each) => !repeats.includes(each) && !/^=+$/.test(each));
      continue;
    }
    file.lines.push(line);
    file.hasChanges ||= /^[-+@]/.test(line);
    const hunk = line.match(HUNK);
    if (hunk) [oldLeft, newLeft] = [Number(hunk[2] ?? 1), Number(hunk[4] ?? 1)];
    else if (line[0] !== "\\") {
      oldLeft -= line[0] !== "+";
      newLeft -= line[0] !== "-";
    }
  }
  return files;
}

function section({ names, lines, isCut }, mostLines) {
  const text = lines.join("\n");
  const isCrlf = hasOnlyCrlf(isCut ? text : `${text}\n`);
  const count = (mark) => lines.filter((line) => line[0] === mark).length.toLocaleString();
  const totals = `+${count("+")} −${count("-")}${isCrlf ? " · CRLF" : ""}`;
  return el(
    "div.diff",
    el("p.file", el("span", names ? fileName(names) : "Changes"), el("span.note", totals)),
    lines.length > 0 && folded(isCrlf ? text.replace(/\r(?=\n|$)/g, "") : text, rows, mostLines),
  );
}

function fileName([from, to]) {
  if (from === "/dev/null") return [code(to), " (new)"];
  if (to === "/dev/null") return [code(from), " (deleted)"];
  if (from.startsWith("a/") && to === `b/${from.slice(2)}`) return code(to.slice(2));
  return from === to ? code(to) : [code(from), " → ", code(to)];
}

function rows(text) {
  let [before, after, widest] = [null, null, 0];
  const shown = text.split("\n").map((line) => {
    const hunk = line.match(HUNK);
    if (line[0] === "@") [before, after] = hunk ? [Number(hunk[1]), Number(hunk[3])] : [null, null];
    const kind = KINDS[line[0]] ?? "same";
    const row = el(`span.${kind}`, el("span", visible(line)));
    if (before === null || kind === "hunk") return row;
    // The style sheet draws them, so that they are not copied with the code.
    if (kind !== "added") row.dataset.before = before++;
    if (kind !== "removed") row.dataset.after = after++;
    widest = Math.max(widest, before, after);
    return row;
  });
  const element = el("pre.lines", shown);
  element.style.setProperty("--digits", String(widest).length);
  return element;
}
