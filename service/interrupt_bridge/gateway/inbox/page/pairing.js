// The panel with a QR code that signs one more device in as this person.

import { get, post } from "./api.js";
import { button, el, setText } from "./dom.js";
import { thisPage } from "./push.js";
import { known } from "./state.js";
import { spelled } from "./text.js";
import { sentence } from "./words.js";

const SVG = "http://www.w3.org/2000/svg";
const LOCAL =
  "A phone cannot open this address: it works on this machine alone. Put TLS in front of the" +
  " gateway, and give it that address as --public-url.";

const about = el("p");
const begin = button("button.primary", "Show a pairing code", showCode);
const offer = el("div.offer");
const status = el("p", { role: "status" });

export const panel = el("div.panel", el("h3", "Pair a phone"), about, begin, offer, status);

/** While a code is on show: the ids of the devices that were there before it. */
let before = null;
let expiry;

export function reset(words = "") {
  const { name } = known.me;
  const who = name ? `as ${spelled(name)}` : "with the shared token, so its answers bear no name";
  setText(about, `One scan signs a phone in ${who}.`);
  const hadFocus = offer.contains(document.activeElement);
  clearTimeout(expiry);
  before = null;
  offer.replaceChildren();
  begin.hidden = false;
  setText(status, words);
  if (hadFocus) begin.focus();
}

export function noteDevices(devices) {
  const added = before && devices.find((each) => each.paired && !before.has(each.id));
  if (added) reset(`${added.label} is signed in.`);
}

async function showCode() {
  let devices, made;
  try {
    ({ devices } = await get("devices"));
    made = await post("pair", { page: thisPage() });
  } catch (error) {
    return reset(`No code was made. ${sentence(error.message)}`);
  }
  reset();
  before = new Set(devices.map((each) => each.id));
  expiry = setTimeout(reset, made.seconds * 1000, "The code has expired.");
  const hide = button("button", "Hide the code", () => reset());
  offer.append(
    ...(made.is_local ? [el("p.warning", LOCAL)] : []),
    picture(made.qr),
    el("p", "Scan it, or type this code where the inbox asks for a token:"),
    el("code.pairing-code", made.code),
    el("code.note", made.link),
    el("p.note", "It works once, for ten minutes. Whoever uses it can do all that you can."),
    hide,
  );
  begin.hidden = true;
  hide.focus({ preventScroll: true });
  offer.scrollIntoView({ block: "nearest" });
}

function picture(rows) {
  const [svg, path] = ["svg", "path"].map((name) => document.createElementNS(SVG, name));
  const squares = rows.flatMap((row, y) =>
    [...row].map((square, x) => (square === "1" ? `M${x} ${y}h1v1h-1z` : "")),
  );
  path.setAttribute("d", squares.join(""));
  svg.setAttribute("viewBox", `0 0 ${rows.length} ${rows.length}`);
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", "The QR code of the pairing link");
  svg.classList.add("qr");
  svg.append(path);
  return svg;
}
