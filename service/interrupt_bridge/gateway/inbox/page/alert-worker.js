// A tap on a notification brings the inbox forward. This worker caches and intercepts nothing.

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(showInbox());
});

async function showInbox() {
  const inbox = new URL("../../inbox", self.location).href;
  const windows = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const open = windows.find((each) => each.url.startsWith(inbox));
  await (open ? open.focus() : self.clients.openWindow(inbox));
}
