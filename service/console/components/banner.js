// Says what is degraded, on every view, and whether live alerts are arriving.

import { AlertSocket } from "../lib/alerts.js";
import { get } from "../lib/api.js";
import { fill, h, setText } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { notice } from "./states.js";

const [REFRESH_MS, PATIENCE_MS] = [3000, 10_000];

/** Gives [the banner, the badge of the alert socket]. */
export function banner(first, signal) {
  const [element, link] = [h("div.banner"), h("span.badge.plain", { role: "status" }, "Connecting")];
  let shown = "";

  function say(tone, lead, sentences) {
    if (shown === (shown = lead + sentences)) return;
    fill(element, sentences.length > 0 && notice(tone, h("b", lead), " ", sentences.join(" ")));
  }

  function show({ ready, degraded, newest_event }) {
    say(ready ? "warn" : "bad", ready ? "Degraded." : "Not watching.", degraded);
    element.classList.remove("outdated");
    socket.compare(newest_event);
  }

  function onOutage(error) {
    say("bad", "Out of date.", [capital(error.message)]);
    element.classList.add("outdated");
  }

  function onLink(connected) {
    link.className = `badge ${connected ? "good" : "bad"}`;
    setText(link, connected ? "Alerts on" : "Reconnecting");
  }

  const socket = new AlertSocket(first.newest_event, onLink, signal);
  const refresh = () => get("status", {}, AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)])).then(show);
  show(first);
  poll(refresh, REFRESH_MS, signal, onOutage);
  return [element, link];
}
