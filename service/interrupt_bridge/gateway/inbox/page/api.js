// Calls to the gateway. A failure has a `kind`, which is the name of the bridge's error.

class Failure extends Error {
  constructor(kind, text) {
    super(text);
    this.kind = kind;
  }
}

const KINDS = {
  401: "SignedOut",
  403: "Forbidden",
  413: "TooLarge",
  414: "TooLarge",
  429: "TooMany",
};
// The sign-in's cookie goes to every port of this host. Its key is kept where only this page reads.
const KEY = `key of ${location.pathname}`;

let key = storage()?.getItem(KEY) ?? "";

export const get = (path, query = {}) => call(`${path}?${new URLSearchParams(query)}`, {});

export const post = (path, body = {}) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export async function signIn(token) {
  adoptKey((await post("sign-in", { token })).key);
}

export const currentKey = () => key;

export function adoptKey(given) {
  key = given;
  storage()?.setItem(KEY, key);
}

export async function signOut() {
  await post("sign-out");
  storage()?.removeItem(KEY);
}

/** Another tab has signed in or out. Until it follows, this tab keeps its own key, which has ended. */
export function onOtherSignIn(follow) {
  addEventListener("storage", (event) => {
    if (event.storageArea === storage() && storage().getItem(KEY) !== (key || null)) follow();
  });
}

/** A WebSocket can be given no header but its subprotocols. */
export function socket(path, query = {}) {
  const address = new URL(`api/v1/${path}?${new URLSearchParams(query)}`, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  return new WebSocket(address, ["inbox", key]);
}

/** A reply that has begun well. Its body has yet to be read, and may still break off. */
export async function open(path, options = {}) {
  const headers = { ...options.headers, "Inbox-Key": key };
  const response = await orUnreachable(fetch(`api/v1/${path}`, { ...options, headers }));
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const body = isJson ? await orUnreachable(response.json()) : {};
  // A proxy's error page says nothing of what the gateway did.
  throw new Failure(body.error ?? KINDS[response.status] ?? "Unreachable", body.text ?? "");
}

async function call(path, options) {
  const response = await open(path, { ...options, signal: AbortSignal.timeout(30000) });
  return orUnreachable(response.json());
}

const orUnreachable = (step) =>
  step.catch(() => {
    throw new Failure("Unreachable", "the gateway does not answer");
  });

/** A browser that blocks this site's cookies blocks its storage too, by throwing. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}
