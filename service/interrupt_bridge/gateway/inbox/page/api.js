// Calls to the gateway. A failure has a `kind`, which is the name of the bridge's error.

export class Failure extends Error {
  constructor(kind, text) {
    super(text);
    this.kind = kind;
  }
}

const KINDS = { 401: "SignedOut", 403: "Forbidden", 413: "TooLarge" };

export const get = (path, query = {}) => call(`${path}?${new URLSearchParams(query)}`, {});

export const post = (path, body = {}) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

async function call(path, options) {
  let response;
  let text;
  try {
    response = await fetch(`inbox/${path}`, { ...options, signal: AbortSignal.timeout(30000) });
    text = await response.text();
  } catch {
    throw new Failure("Unreachable", "the gateway does not answer");
  }
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  if (response.ok) return body;
  // A proxy's error page says nothing of what the gateway did.
  throw new Failure(body.error ?? KINDS[response.status] ?? "Unreachable", body.text ?? "");
}
