// Prose that the gateway has parsed (gateway/api/markdown.py), with its source one tap away.

import { button, el } from "./dom.js";
import { keepingPlace } from "./place.js";
import { code, exact, visible } from "./text.js";

const PLAIN_TAGS = "p ul ol blockquote hr em strong s table thead tbody tr th td".split(" ");

/** `tree` is null if the text has to be shown as it is. */
export function prose({ text, tree }) {
  const source = () => el("div.text", visible(text));
  if (!tree) return source();
  const rendered = el("div.markdown", tree.map(node));
  const isPlain = tree.every(([tag, , ...parts]) => tag === "p" && !parts.some(Array.isArray));
  if (isPlain) return rendered;
  const element = el("div.prose", rendered);
  const toggle = button("button.quiet", "Show source", () =>
    keepingPlace(() => {
      const isRendered = rendered.isConnected;
      element.firstChild.replaceWith(isRendered ? el("pre.source", source()) : rendered);
      toggle.textContent = isRendered ? "Show formatted" : "Show source";
    }),
  );
  element.append(toggle);
  return element;
}

function node(part) {
  if (typeof part === "string") return visible(part);
  const [tag, value, ...parts] = part;
  if (tag === "code") return code(parts[0]);
  if (tag === "pre") return el("pre.block", value && el("small", exact(value)), exact(parts[0]));
  const children = parts.map(node);
  if (tag === "a") return link(value, children);
  if (tag === "li") return el("li", value ? { value: Number(value) } : {}, children);
  // An agent's heading must not pass for one of the page's own.
  if (/^h\d$/.test(tag)) return el(`p.heading.${tag}`, children);
  return el(PLAIN_TAGS.includes(tag) ? tag : "span", children);
}

/** Only the address is the link, so that no label can disguise where it leads. */
function link(href, label) {
  const address = /^https?:\/\/[!-~]+$/i.test(href)
    ? el("a", { href, target: "_blank", rel: "noreferrer" }, href)
    : code(href);
  const words = el("span", label);
  return words.textContent === href ? address : [words, " (", address, ")"];
}
