// What the page knows of its token, the runtimes and the time.

const LEVELS = ["read", "answer", "send"];

export const session = {
  /** The token's level, by stream. */
  can: {},
  /** Null until the gateway has told. */
  runtimes: null,
  /** The gateway's clock minus ours. */
  skew: 0,
};

export const may = (level, stream) => LEVELS.indexOf(session.can[stream]) >= LEVELS.indexOf(level);

export const now = () => Date.now() + session.skew;

/** One that has only ever produced events has no connector, and takes no answers. */
export function runtimeOf({ stream, runtime }) {
  if (!session.runtimes) return undefined;
  return (
    session.runtimes.find((each) => each.stream === stream && each.name === runtime) ?? {
      answers: false,
      commands: [],
    }
  );
}
