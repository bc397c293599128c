// Starts the page, and shows the view that the address names: `#NAME`, or `#NAME?QUERY`.

import { whenSignedIn } from "./account.js";
import "./agents.js";
import * as devices from "./devices.js";
import { byId } from "./dom.js";
import * as feed from "./feed.js";
import * as records from "./history.js";
import "./keys.js";
import { holdAll } from "./place.js";
import * as sessions from "./sessions.js";
import { changed } from "./state.js";
import * as waiting from "./waiting.js";

/** Each has a section `NAME-view` and a link to `#NAME`. It may have `show(query)` and `hide()`. */
const VIEWS = { waiting, sessions, history: records, agents: {}, devices };

let shown;

function showView() {
  const [hash, query] = location.hash.slice(1).split("?");
  const wanted = Object.hasOwn(VIEWS, hash) ? hash : "waiting";
  for (const name of Object.keys(VIEWS)) {
    byId(`${name}-view`).hidden = name !== wanted;
    document.querySelector(`header [href="#${name}"]`).ariaCurrent =
      name === wanted ? "page" : null;
  }
  shown?.hide?.();
  shown = VIEWS[wanted];
  shown.show?.(Object.fromEntries(new URLSearchParams(query)));
  scrollTo(0, 0);
  holdAll();
  changed();
}

whenSignedIn(() => {
  // It also comes after a click on a link to a view.
  addEventListener("popstate", showView);
  showView();
  feed.start();
  devices.start();
});
