// Turns the gateway's events into messages, on whichever view is open.

import { onEvent } from "../lib/alerts.js";
import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, percent } from "../lib/format.js";
import { HEALTH } from "./stream-state.js";
import { toast } from "./toasts.js";

/** A hidden tab counts new incidents in its title. */
const untallied = () => document.title.replace(/^\(\d+\) /, "");

export function announce(signal) {
  const shown = new Map();
  const offline = new Set();
  let missed = 0;

  function onIncident({ type, incident }) {
    const { id, label, stream_name, created_at, score, status } = incident;
    const text = [
      h("b", label),
      h("br"),
      h("small", h("bdi", stream_name), ` · ${moment(created_at)} · ${percent(score)} ${status}`),
    ];
    for (const [other, link] of shown) if (!link.isConnected) shown.delete(other);
    if (type === "incident.opened") {
      const link = h("a", { href: path`#/incidents/${id}`, onclick: () => message.remove() });
      const message = toast("bad", link);
      shown.set(id, link);
      if (document.hidden) document.title = `(${++missed}) ${untallied()}`;
    }
    if (shown.has(id)) fill(shown.get(id), text);
  }

  function onStream({ type, stream }) {
    const say = (tone, text) =>
      toast(tone, h("a", { href: path`#/streams/${stream.id}` }, h("b", stream.name), `: ${text}`));
    if (type === "stream.offline") offline.add(stream.id) && say("warn", "offline");
    if (type === "stream.online" && offline.delete(stream.id)) say("good", "back online");
    if (type === "stream.health" && stream.health !== "ok") say("warn", HEALTH[stream.health]);
    if (type === "stream.done") stream.error ? say("warn", stream.error) : say("good", "scan finished");
  }

  function onAny(event) {
    if (event.incident) onIncident(event);
    else if (event.stream) onStream(event);
    else if (event.type === "replay.expired") {
      toast(
        "warn",
        h("a", { href: "#/incidents" }, "Some alerts were missed while you were disconnected. See the incidents."),
      );
    }
  }

  const onReturn = () => ([missed, document.title] = [0, untallied()]);
  document.addEventListener("visibilitychange", onReturn, { signal });
  onEvent("", onAny, signal);
}
