// The page's side of the service worker. Phones show a notification only through one.

export const canNotify = "Notification" in window && "serviceWorker" in navigator;

let registered;

/** Its registration, once it is active. */
export async function worker() {
  registered ??= navigator.serviceWorker.register("inbox/static/alert-worker.js", {
    scope: "inbox",
  });
  try {
    await registered;
  } catch (error) {
    registered = undefined;
    throw error;
  }
  return navigator.serviceWorker.ready;
}

/** Closes each notification that `isStale` picks. It starts no worker. */
export async function closeNotifications(isStale) {
  const registration =
    canNotify && (await navigator.serviceWorker.getRegistration().catch(() => {}));
  if (!registration?.active) return;
  for (const each of await registration.getNotifications()) if (isStale(each)) each.close();
}

if (canNotify) {
  // A notification has been tapped.
  navigator.serviceWorker.onmessage = ({ data }) => {
    history.pushState(null, "", data.open);
    dispatchEvent(new PopStateEvent("popstate"));
  };
}
