// A button that asks again before it acts.

import { button, el, setText } from "./dom.js";
import { keepingPlace, setBusy } from "./place.js";
import { spelled } from "./text.js";
import { sentence } from "./words.js";

/** The button that confirms is guarded, so a double tap does not reach it. `act` may fail. */
export function confirmed(name, label, confirmation, act) {
  const problem = el("p.error", { role: "alert" });
  const ask = button(name, label, () => show(true));
  const yes = button(`${name}.danger`, confirmation, async () => {
    setBusy(choice, true);
    const failure = await act().then(
      () => null,
      (error) => error,
    );
    setBusy(choice, false);
    show(
      false,
      failure && `${sentence(failure.message)} Try again, or use the agent's own screen.`,
    );
  });
  const no = button(name, "Keep it going", () => show(false));
  const choice = el("span.choice.guarded", no, yes);
  const element = el("span.confirm", ask, problem);

  function show(isAsking, why) {
    const hadFocus = element.contains(document.activeElement);
    keepingPlace(() => {
      element.firstChild.replaceWith(isAsking ? choice : ask);
      setText(problem, spelled(why ?? ""));
    });
    if (hadFocus) (isAsking ? no : ask).focus({ preventScroll: true });
  }

  return element;
}
