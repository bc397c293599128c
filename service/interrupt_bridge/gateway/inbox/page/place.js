// Keeps the reader's place, and keeps a press from landing on a button that has just arrived.
//
// Buttons that act for good are in an element of the class `guarded`. Once that has appeared or
// moved, it ignores presses until it has been left alone for a moment.

const HOLD_MS = 700;

/** For each element that is held, the timer that frees it. */
const holds = new WeakMap();

const allGuarded = () => [...document.querySelectorAll(".guarded")];
const topOf = (element) => element.getBoundingClientRect().top;

export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

export const isTyping = () => document.activeElement.matches("textarea, input");

/** Runs `change`, and scrolls so that what the person types in, or reads, stays where it was. */
export function keepingPlace(change) {
  const anchors = [
    ...(isTyping() ? [document.activeElement] : []),
    ...document.querySelectorAll(".card:not(.done):hover"),
    ...document.querySelectorAll(".card:not(.done), .anchor"),
  ];
  const anchor = anchors.find(isInView);
  const anchorTop = anchor && topOf(anchor);
  const tops = new Map(allGuarded().map((each) => [each, topOf(each)]));
  change();
  const shift = anchor?.offsetParent ? topOf(anchor) - anchorTop : 0;
  if (shift) scrollBy(0, shift);
  const moved = allGuarded().filter((each) => !(Math.abs(topOf(each) - tops.get(each)) < 2));
  moved.forEach(hold);
}

export const holdAll = () => allGuarded().forEach(hold);

export function hold(guarded) {
  clearTimeout(holds.get(guarded));
  const free = () => {
    holds.delete(guarded);
    reflect(guarded);
  };
  holds.set(guarded, setTimeout(free, HOLD_MS));
  reflect(guarded);
}

export function setBusy(guarded, isBusy) {
  guarded.classList.toggle("busy", isBusy);
  reflect(guarded);
}

// Not `disabled`, which would take the keyboard's focus away, and hide presses from this module.
function reflect(guarded) {
  const isOff = String(holds.has(guarded) || guarded.classList.contains("busy"));
  for (const each of guarded.querySelectorAll("button"))
    if (each.ariaDisabled !== isOff) each.ariaDisabled = isOff;
}

function ignoreIfHeld(event) {
  const guarded = event.target.closest?.('button[aria-disabled="true"]')?.closest(".guarded");
  if (!guarded) return;
  // However many clicks follow one another, none gets through.
  if (holds.has(guarded)) hold(guarded);
  if (event.type === "click") event.stopPropagation();
}

addEventListener("pointerdown", ignoreIfHeld, true);
addEventListener("click", ignoreIfHeld, true);
document.addEventListener("visibilitychange", holdAll);
