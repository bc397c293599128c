// While nothing waits: what the agent has made of the reader's last answer.

import { byId, redraw } from "./dom.js";
import { whileVisible } from "./live.js";
import { lastAnswered } from "./prompts.js";
import { sessionRow } from "./session-row.js";

const element = byId("sequel");
let followed;
let close;

export function drawSequel(isWanted) {
  const prompt = isWanted ? lastAnswered?.prompt : undefined;
  if (prompt === followed) return;
  followed = prompt;
  close?.();
  redraw(element, null, () => []);
  if (!prompt || prompt.durable) return;
  const { stream, runtime, session_id } = prompt;
  close = whileVisible(
    "session/events",
    { stream, runtime, session_id, turns: 1 },
    { session: ({ session }) => redraw(element, session, sessionRow) },
  );
}
