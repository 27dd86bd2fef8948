// The frame around every view, and which view each address shows.

import { announce } from "../components/announcer.js";
import { banner } from "../components/banner.js";
import { iconButton } from "../components/controls.js";
import { icon } from "../components/icon.js";
import { badge, brand, readOnly } from "../components/layout.js";
import { empty, loaded } from "../components/states.js";
import { toasts } from "../components/toasts.js";
import { remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { route } from "../lib/router.js";
import { channelsView } from "./channels.js";
import { definitionsView } from "./definitions.js";
import { graphsView } from "./graphs.js";
import { incidentView } from "./incident.js";
import { incidentsView } from "./incidents.js";
import { settingsView } from "./settings.js";
import { streamView } from "./stream.js";
import { wallView } from "./wall.js";

const TABS = [
  ["", "Wall", "wall"],
  ["incidents", "Incidents", "alert"],
  ["definitions", "Definitions", "words"],
  ["graphs", "Graphs", "graph"],
  ["channels", "Notifications", "bell"],
];

const VIEWS = new Map([
  ["", wallView],
  ["streams/ID", streamView],
  ["settings/ID", settingsView],
  ["incidents", incidentsView],
  ["incidents/ID", incidentView],
  ["definitions", definitionsView],
  ["definitions/ID", definitionsView],
  ["graphs", graphsView],
  ["channels", channelsView],
]);

const lost = async () =>
  empty(
    "search",
    "There is no such page",
    "The link may be incomplete.",
    h("a.button", { href: "#/" }, "Go to the wall"),
  );

export function shell(status, onSignedOut, signal) {
  const main = h("main", { tabIndex: -1 });
  const links = TABS.map(([section, name, shape]) => h("a", { href: `#/${section}` }, icon(shape), name));
  const [degraded, link] = banner(status, signal);
  const signOut = iconButton("exit", "Sign out", () => remove("session").then(onSignedOut), "quiet");

  function show(place) {
    const view = VIEWS.get(place.id ? `${place.section}/ID` : place.section) ?? lost;
    const current = Math.max(
      0,
      TABS.findIndex(([section]) => section === place.section),
    );
    links.forEach((tab, index) => (tab.ariaCurrent = index === current ? "page" : null));
    fill(
      main,
      loaded(() => view(place)),
    ).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  announce(signal);
  route(show, signal);
  return h(
    "div.shell",
    h("button.skip", { type: "button", onclick: () => main.focus() }, "Skip to content"),
    h(
      "div.side",
      brand(),
      h("nav", { "aria-label": "Main" }, links),
      h("footer", h("div.row", link, readOnly() && badge("plain", "Read-only")), signOut),
    ),
    h("div", degraded, main),
    fill(toasts),
  );
}
