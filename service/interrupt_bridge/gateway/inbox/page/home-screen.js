// Carries a sign-in into an iPhone's Home Screen app. Safari gives a new app its cookies, and not
// its storage, so the sign-in's key goes into the address at which the app starts.

import { adoptKey, currentKey } from "./api.js";

/** Only Safari has this property. Other browsers share all storage with the app. */
export const needsInstalling = navigator.standalone === false;

const handedOver = location.hash.match(/^#key=([\w-]+)$/)?.[1];
if (handedOver) {
  history.replaceState(null, "", location.pathname + location.search);
  if (!currentKey()) adoptKey(handedOver);
}

const keyAtLoad = currentKey();
if (needsInstalling && keyAtLoad)
  document.querySelector("link[rel=manifest]").href += `?key=${keyAtLoad}`;

/** Safari may have read the manifest already, and reads it once for each load. */
export function prepareInstall() {
  if (needsInstalling && currentKey() !== keyAtLoad) location.reload();
}
