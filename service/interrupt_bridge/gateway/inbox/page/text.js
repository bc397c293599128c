// An agent's or a person's text, with each character that cannot be seen spelled out.
// display/visible_text.py has the same rules, and tests/display/spelling.json holds both to them.

import { el } from "./dom.js";

const EMOJI =
  "\\xa9\\xae\\u203c\\u2049\\u2122\\u2139\\u2194-\\u21aa\\u231a-\\u23ff\\u24c2\\u25aa-\\u27bf\\u2934\\u2935\\u2b05-\\u2b55\\u3030\\u303d\\u3297\\u3299\\u{1f300}-\\u{1faff}";
const IN_EMOJI = [
  `(?<=[${EMOJI}\\u{1f170}-\\u{1f251}])[\\ufe0e\\ufe0f]`,
  "(?<=[0-9#*])\\ufe0f(?=\\u20e3)",
  `(?<=[${EMOJI}\\ufe0f])\\u200d(?=[${EMOJI}])`,
  "[\\u{1f300}-\\u{1faff}]",
].join("|");
const IN_WORDS = "(?<=[\\u0620-\\u0dff])[\\u200c\\u200d](?=[\\u0620-\\u0dff])";
const UNSEEN = "[^\\P{C}\\n]|[^\\P{Z} ]|[\\p{Default_Ignorable_Code_Point}\\u2800]";
const unseenBut = (ordinary) => new RegExp(`((?!${ordinary})(?:${UNSEEN}))`, "u");
const IN_EXACT = unseenBut(IN_EMOJI);
const IN_PROSE = unseenBut(`${IN_EMOJI}|${IN_WORDS}`);
const ORDINARY_SPACES = "\t\xa0\u202f\u3000";
const DIFF_HEADING = /^(--- |\+\+\+ |@@|\\|diff |index |Index: |====)/;

function marked(text, unseen, spaces) {
  return text.split(unseen).map((piece, place) => {
    if (place % 2 === 0) return piece;
    return spaces.includes(piece) ? el("span.space", piece) : el("span.spelled", escapeOf(piece));
  });
}

/** For a command, a path or an argument, where a no-break space would change what runs. */
export const exact = (text) => marked(text, IN_EXACT, "\t");

/** For prose and for a file's lines. */
export const visible = (text) =>
  marked(hasOnlyCrlf(text) ? text.replaceAll("\r\n", "\n") : text, IN_PROSE, ORDINARY_SPACES);

export const code = (text) => el("code", exact(text));

/** For a place that takes no elements. */
export const spelled = (text) => el("span", visible(text)).textContent;

/** Where line ends are mixed, each is spelled out, since they may be what a diff changes. */
export function hasOnlyCrlf(text) {
  if (!text.includes("\r\n")) return false;
  const lines = text.split("\n");
  return lines
    .slice(0, -1)
    .every(
      (line, at) => line.endsWith("\r") || DIFF_HEADING.test(line) || lines[at + 1][0] === "\\",
    );
}

function escapeOf(character) {
  if (character === "\r") return "\\r";
  const hex = character.codePointAt(0).toString(16);
  if (hex.length > 4) return `\\U${hex.padStart(8, "0")}`;
  return hex.length > 2 ? `\\u${hex.padStart(4, "0")}` : `\\x${hex.padStart(2, "0")}`;
}
