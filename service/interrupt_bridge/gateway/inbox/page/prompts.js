// The prompts that wait, and what has been done about each. status.js puts that into words.

import { get, post } from "./api.js";
import { dropDraft } from "./drafts.js";
import { changed, keyOf, known } from "./state.js";

/**
 * By key, oldest first: `{key, prompt, attempt, ending}`. `attempt` is this page's last answer,
 * and `ending` says how the prompt was resolved. An entry that has one leaves this map.
 */
export const entries = new Map();

/** The entry that the reader has answered last. */
export let lastAnswered;

/** True if the prompt is new. */
export function add(prompt) {
  const key = keyOf(prompt);
  if (entries.get(key)?.prompt.at === prompt.at) {
    entries.get(key).prompt.policy = prompt.policy;
    return false;
  }
  // An id may have been forgotten and used again, while the page slept. Its card must not stay.
  end(key, { resolution: null });
  entries.set(key, { key, prompt });
  return true;
}

export function end(key, ending) {
  const entry = entries.get(key);
  if (!entry) return;
  entries.delete(key);
  dropDraft(key);
  entry.ending = ending;
  // The history knows what the stream has missed, and whether an answer in doubt was delivered.
  if (entry.attempt ? !entry.attempt.taken : entry.wasShown && !ending.resolution) lookUp(entry);
}

export async function answer(entry, said) {
  const { request_id, runtime, stream } = entry.prompt;
  const attempt = { said };
  entry.attempt = attempt;
  lastAnswered = entry;
  changed();
  try {
    attempt.taken = await post("answer", { request_id, runtime, stream, ...said });
  } catch (failure) {
    Object.assign(attempt, { failure, reports: known.reports });
  }
  changed();
}

/** A prompt's record in the history, or null. */
export async function recordOf({ request_id, runtime = "", stream }) {
  const query = { request_id, runtime, ...(stream && { stream }) };
  for (;;) {
    const { records, before } = await get("history", query);
    if (records.length || !before) return records[0] ?? null;
    query.before = JSON.stringify(before);
  }
}

async function lookUp(entry) {
  entry.ending = (await recordOf(entry.prompt).catch(() => null)) ?? entry.ending;
  changed();
}
