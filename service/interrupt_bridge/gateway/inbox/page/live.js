// Keeps the gateway's stream of events open. Each new connection begins with all that waits.

const SILENT_MS = 9000;
const RETRY_MS = 1000;

let source;
let timer;
let heardAt;
let handlers;

/** `on` has a function for each kind of event, and `lost`, which resolves to false to give up. */
export function start(on) {
  handlers = on;
  connect();
}

export function stop() {
  source?.close();
  source = null;
  clearTimeout(timer);
}

function connect() {
  stop();
  source = new EventSource("inbox/api/events");
  source.onopen = () => handlers.opened();
  source.onerror = lost;
  for (const name of ["waiting", "ready", "change", "health"]) {
    source.addEventListener(name, (event) => {
      expectMore();
      handlers[name](JSON.parse(event.data));
    });
  }
  expectMore();
}

// A connection that died in a sleep or a tunnel gives no error, only silence.
function expectMore() {
  heardAt = Date.now();
  clearTimeout(timer);
  timer = setTimeout(lost, SILENT_MS);
}

async function lost() {
  stop();
  if ((await handlers.lost()) && !source) timer = setTimeout(connect, RETRY_MS);
}

// Timers stand still while a phone sleeps.
document.addEventListener("visibilitychange", () => {
  if (source && !document.hidden && Date.now() - heardAt > SILENT_MS) lost();
});
