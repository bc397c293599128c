// What the page knows of its token, the runtimes and the time. Views draw themselves from it.

const LEVELS = ["read", "answer", "send"];

export const known = {
  /** The reply of `GET me`. Null until signed in. */
  me: null,
  /** By `keyOfRuntime`. */
  runtimes: new Map(),
  /** Why the list may be incomplete. Null until the gateway has told. */
  doubts: null,
  /** By `keyOf`: answers to prompts that are not resolved yet. */
  answers: new Map(),
  /** Whether this connection has given every prompt that waits. */
  isListed: false,
  /** While the connection is down: why. */
  outage: null,
  /** Counts the gateway's reports, to tell which came after some moment. */
  reports: 0,
  /** The gateway's clock minus ours. */
  skew: 0,
};

export const keyOf = ({ stream, runtime, request_id }) =>
  JSON.stringify([stream, runtime, request_id]);

const keyOfRuntime = (stream, name) => JSON.stringify([stream, name]);

export const runtimeOf = ({ stream, runtime }) => known.runtimes.get(keyOfRuntime(stream, runtime));

export const may = (level, stream) => LEVELS.indexOf(known.me.can[stream]) >= LEVELS.indexOf(level);

export const now = () => Date.now() + known.skew;

/** Whether an empty list means that nothing waits. */
export const isTrusted = () => known.isListed && known.doubts?.length === 0;

export function noteRuntimes(runtimes) {
  for (const each of runtimes) known.runtimes.set(keyOfRuntime(each.stream, each.name), each);
}

/** A connection's first report has every part, and a later one only what has changed. */
export function noteHealth({ now: time, doubts, answers, runtimes = [], gone = [] }) {
  if (!known.doubts) known.runtimes.clear();
  noteRuntimes(runtimes);
  for (const [stream, name] of gone) known.runtimes.delete(keyOfRuntime(stream, name));
  if (answers) known.answers = new Map(answers.map((each) => [keyOf(each), each]));
  known.doubts = doubts ?? known.doubts;
  known.skew = time - Date.now();
  known.reports++;
}

const drawers = [];
let isDue = false;

/** `draw` runs after anything has changed, and at least once a second. */
export const onChange = (draw) => drawers.push(draw);

/** A burst of changes is drawn once. */
export function changed() {
  if (isDue || !known.me) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    for (const draw of drawers) draw();
  });
}

setInterval(changed, 1000);
