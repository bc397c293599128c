// The Away switch, for every runtime that the token can send to.

import { post } from "./api.js";
import { byId, setText } from "./dom.js";
import { changed, known, may, onChange } from "./state.js";
import { spelled } from "./text.js";
import { sentence } from "./words.js";

const SHOWN_MS = 5000;

const toggle = byId("away");
/** The last press, which is shown until the gateway's reports have caught up with it. */
let asked;

onChange(() => {
  const all = [...known.runtimes.values()];
  const ours = all.filter(({ stream }) => may("send", stream));
  const away = (ours.length ? ours : all).filter((each) => each.away);
  const isFresh = asked && Date.now() - asked.at < SHOWN_MS;
  toggle.checked = isFresh ? asked.on : away.length > 0;
  toggle.disabled = !ours.length;
  const isPartial = !isFresh && away.length > 0 && away.length < ours.length;
  const which = isPartial ? `It is on only for ${away.map((each) => each.name).join(", ")}.` : "";
  const limit = all.length ? "Your token cannot change it." : "No agent is connected.";
  setText(byId("away-note"), spelled(ours.length ? which : limit));
});

toggle.onchange = async () => {
  asked = { on: toggle.checked, at: Date.now() };
  setText(byId("away-error"), "");
  try {
    await post("away", { on: asked.on });
  } catch ({ message }) {
    asked = null;
    setText(byId("away-error"), spelled(`Away may be unchanged. ${sentence(message)}`));
  }
  changed();
};
