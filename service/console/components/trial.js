// "Try it": what the lists would have flagged in the recent past.

import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital, count, duration, percent } from "../lib/format.js";
import { button, select } from "./controls.js";
import { when } from "./incident-list.js";
import { card, classTag } from "./layout.js";
import { notice, waiting } from "./states.js";

const SPANS = [
  [900, "Last 15 minutes"],
  [3600, "Last hour"],
  [21_600, "Last 6 hours"],
  [86_400, "Last 24 hours"],
];
const MOST_SHOWN = 50;

/** `names` maps stream ids to names. `.clear()` drops a result that the lists have outdated. */
export function trial(readLists, streamId, names, signal) {
  const [span, output] = [select(SPANS, { value: 3600, "aria-label": "How far back" }), h("div.stack")];

  async function run() {
    fill(output, waiting("Going through the stored footage…"));
    const lists = readLists();
    const body = { ...lists, streams: streamId && [streamId], last_s: Number(span.value) };
    const found = await post("definitions/try", body, { signal });
    const stale = JSON.stringify(lists) !== JSON.stringify(readLists());
    fill(output, stale ? notice("warn", "The lists changed meanwhile. Try them again.") : result(found, names));
  }

  const text = "See what these lists would have flagged, before review. Nothing is saved.";
  const element = card("Try it", text, h("div.row", span, button("Try it", run, { shape: "play", output })), output);
  return Object.assign(h("div.write", element), { clear: () => output.querySelector(".waiting") || fill(output) });
}

function result({ incidents, analysed_s, warnings = [] }, names) {
  const notices = warnings.map((warning) => notice("warn", capital(warning)));
  if (!analysed_s) return [notices, notice("warn", "There is no stored footage from that time to try them on.")];
  const strongest = incidents.sort((a, b) => b.score - a.score).slice(0, MOST_SHOWN);
  const row = (incident) => {
    const stream = h(
      "a",
      { href: path`#/streams/${incident.stream_id}`, target: "_blank" },
      names.get(incident.stream_id),
    );
    const what = h("div.grow", h("b", classTag(incident.label)), h("br"), h("small", stream, ` · ${when(incident)}`));
    return h("li.row", what, h("b", percent(incident.score)));
  };
  const rest = incidents.length > MOST_SHOWN ? ` The ${MOST_SHOWN} strongest are shown.` : "";
  return [
    notices,
    notice("info", `${count(incidents.length, "incident")} in ${duration(analysed_s)} of footage.${rest}`),
    h("ul.divided.capped", strongest.map(row)),
  ];
}
