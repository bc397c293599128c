// Keeps one of the gateway's streams of events open.

import { get, socket } from "./api.js";

const SILENT_MS = 9000;
const RETRY_MS = 1000;

export class Stream {
  #socket;
  #timer;
  #heardAt;

  /**
   * `on` has a function for each kind of event that matters, and may have `opened`, and `lost`,
   * which is given the reason: the failure of a plain request, or null if that works.
   */
  constructor(path, query, on) {
    Object.assign(this, { path, query, on, ended: new AbortController() });
    // Timers stand still while a phone sleeps.
    const wake = () => this.#socket && Date.now() - this.#heardAt > SILENT_MS && this.#lose();
    document.addEventListener("visibilitychange", wake, { signal: this.ended.signal });
    this.#connect();
  }

  stop() {
    this.ended.abort();
    const last = this.#socket;
    // A browser counts it as a failure if a socket is closed before it has opened.
    if (last?.readyState === WebSocket.CONNECTING) {
      Object.assign(last, { onopen: () => last.close(), onclose: null, onmessage: null });
      this.#socket = null;
    }
    this.#drop();
  }

  #connect() {
    this.#socket = Object.assign(socket(this.path, this.query), {
      onopen: () => this.on.opened?.(),
      onclose: () => this.#lose(),
      onmessage: ({ data }) => {
        this.#expectMore();
        for (const block of data.split("\n\n").filter(Boolean)) {
          const [, name, json] = block.match(/^event: (\w+)\ndata: (.*)$/s);
          this.on[name]?.(JSON.parse(json));
        }
      },
    });
    this.#expectMore();
  }

  // A connection that died in a sleep or a tunnel gives no error, only silence.
  #expectMore() {
    this.#heardAt = Date.now();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lose(), SILENT_MS);
  }

  #drop() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    Object.assign(this.#socket, { onopen: null, onclose: null, onmessage: null }).close();
    this.#socket = null;
  }

  #lose() {
    this.#drop();
    this.on.lost?.(null);
    this.#retry();
  }

  // A WebSocket does not tell why it failed, and a browser delays it more after each failure.
  async #retry() {
    const failure = await get("completeness").then(
      () => null,
      (error) => error,
    );
    if (this.ended.signal.aborted) return;
    if (failure) this.on.lost?.(failure);
    this.#timer = setTimeout(() => (failure ? this.#retry() : this.#connect()), RETRY_MS);
  }
}

/** A stream that rests while the page is out of sight. Returns the function that ends it. */
export function whileVisible(path, query, on) {
  let stream;
  const follow = () => {
    stream?.stop();
    stream = document.hidden ? null : new Stream(path, query, on);
  };
  document.addEventListener("visibilitychange", follow);
  follow();
  return () => {
    document.removeEventListener("visibilitychange", follow);
    stream?.stop();
  };
}
