// A card that has left becomes a gap of the same size. This closes gaps, but never moves a card
// that a pointer or a finger could be about to press.

const SETTLE_MS = 600;
const MARGIN = 48;

let movedAt = -Infinity;
/** Where the mouse is. It is undefined until one has moved, and again after a touch. */
let mouse;

addEventListener("pointermove", notePointer);
addEventListener("pointerdown", notePointer);
document.documentElement.addEventListener("pointerleave", (event) => {
  if (event.pointerType === "mouse") mouse = { x: -Infinity, y: -Infinity };
});

function notePointer(event) {
  mouse = event.pointerType === "mouse" ? { x: event.clientX, y: event.clientY } : undefined;
}

export const hasMouse = () => Boolean(mouse);

/** Cards have just moved, so a press was meant for something else. */
export const isSettling = () => performance.now() - movedAt < SETTLE_MS;

export function closeGaps(list, { asked = false } = {}) {
  for (const gap of [...list.querySelectorAll(":scope > .gap")].reverse()) {
    // A page that became shorter than where it is scrolled to would move every card.
    document.body.style.minHeight = `${scrollY + innerHeight}px`;
    const next = gap.nextElementSibling;
    const box = gap.getBoundingClientRect();
    const focused = gap.contains(document.activeElement);
    if (!next || !box.height || box.top > innerHeight) {
      gap.remove();
    } else if (box.bottom < 0) {
      const before = next.getBoundingClientRect().top;
      gap.remove();
      scrollBy(0, next.getBoundingClientRect().top - before);
    } else if (asked || document.hidden || mouseIsAway(list)) {
      gap.remove();
      movedAt = performance.now();
    } else {
      continue;
    }
    // The card itself, and never its button: a second Enter must approve nothing.
    if (focused)
      (next ?? list.lastElementChild ?? list.parentElement.firstElementChild).focus({
        preventScroll: true,
      });
  }
  if (!list.childElementCount) document.body.style.minHeight = "";
}

function mouseIsAway(list) {
  const { left, right, top } = list.getBoundingClientRect();
  return (
    mouse &&
    (mouse.x < left - MARGIN || mouse.x > right + MARGIN || mouse.y < Math.max(top, 0) - MARGIN)
  );
}
