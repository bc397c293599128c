// The service worker. It shows what Web Push brings, and opens it on a tap. It caches and
// intercepts nothing, and offers no button: a notification cannot show the whole prompt.

const ROOT = new URL("../../", self.location);
const INBOX = new URL("inbox", ROOT);
const UNREADABLE = { title: "Something is waiting", body: "Open the inbox to see it." };

self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("push", (event) => event.waitUntil(show(read(event.data))));
self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openInInbox(inInbox(event.notification.data?.link)));
});

/** Safari ends a subscription whose message shows nothing, so even a damaged one is shown. */
function read(data) {
  try {
    return { ...UNREADABLE, ...data.json() };
  } catch {
    return UNREADABLE;
  }
}

async function show({ title, body, link }) {
  const query = inInbox(link).searchParams;
  // A prompt's tag is the page's key for it, by which the page closes it once it is answered.
  const key = JSON.stringify(["stream", "runtime", "request"].map((name) => query.get(name)));
  const tag = query.has("request") ? key : "";
  const earlier = tag ? await self.registration.getNotifications({ tag }) : [];
  await self.registration.showNotification(title, {
    body,
    tag,
    // A reminder sounds again. A prompt that an open page has just announced does not.
    renotify: earlier.some((each) => each.data?.isPushed),
    data: { link, isPushed: true },
    icon: "icon-192.png",
  });
}

const isInbox = (url) => url.origin === INBOX.origin && url.pathname === INBOX.pathname;

function inInbox(link) {
  const url = new URL(link ?? INBOX, ROOT);
  return isInbox(url) ? url : INBOX;
}

/** An open tab is told where to go, and is not loaded anew. */
async function openInInbox(url) {
  const windows = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const tab = windows.find((each) => isInbox(new URL(each.url)));
  if (!tab) return self.clients.openWindow(url.href);
  tab.postMessage({ open: url.href });
  await tab.focus();
}
