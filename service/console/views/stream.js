// One stream: its picture, its scores over time, and its incidents.

import { button, segments } from "../components/controls.js";
import { incidentFeed } from "../components/incident-feed.js";
import { badge, card, facts, heading } from "../components/layout.js";
import { streamScreen } from "../components/stream-screen.js";
import { describe, isFinished } from "../components/stream-state.js";
import { timeline } from "../components/timeline.js";
import { GAP_S } from "../components/trace.js";
import { get, patch, path, withQuery } from "../lib/api.js";
import { scoresOf, secondsAt } from "../lib/catalogue.js";
import { fill, h, setText } from "../lib/dom.js";
import { bytes, moment, percent, position } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { mountComponent } from "../ui/html.js";
import { StreamMarks } from "../ui/marks.js";

const REFRESH_MS = 1000;
const SPANS = [
  [120, "2 min"],
  [900, "15 min"],
  [3600, "1 h"],
  [14_400, "4 h"],
];

export async function streamView({ id, signal }) {
  let stream = await get(path`streams/${id}`, {}, signal);
  const none = h("p.muted", "None so far.");
  const feed = await incidentFeed({ stream: id }, { kind: "compact", limit: 6, none, signal });
  const [screen, plot, details] = [streamScreen(stream), timeline(), h("div")];
  const live = stream.kind === "camera";
  let [spanS, scores, loadedFrom, complete, described] = [SPANS[0][0], [], Infinity, false, ""];

  async function refresh() {
    const { now, streams } = await get("wall", { stream: id, last_s: 0 }, signal);
    if (!streams.length) return fill(details, "This stream has been deleted.");
    [stream] = streams;
    screen.update(stream, stream.open_labels);
    screen.refresh();
    setText(pause, stream.paused ? "Resume" : "Pause");
    pause.hidden = !live && isFinished(stream);
    const pairs = about(stream);
    if (described !== (described = JSON.stringify([pairs, describe(stream)]))) fill(details, facts(pairs));
    if (!complete) await drawScores(live ? secondsAt(stream, now) : (stream.duration_s ?? stream.analysed_s ?? 0));
  }

  async function drawScores(to) {
    const [from, finished] = [live ? to - spanS : 0, !live && isFinished(stream)];
    const since = from < loadedFrom || finished ? from : Math.max(from, (scores.at(-1)?.t ?? from) - GAP_S);
    const fresh = await scoresOf(id, Math.max(0, since), undefined, signal);
    scores = scores.filter(({ t }) => t >= from && t < since).concat(fresh);
    [loadedFrom, complete] = [from, finished];
    const marked = feed.incidents().filter(({ status }) => status !== "dismissed");
    plot.show(
      scores,
      from,
      to,
      marked.map(({ start_s, end_s }) => [start_s, end_s ?? to]),
    );
  }

  const pause = button("Pause", () => patch(path`streams/${id}`, { paused: !stream.paused }).then(refresh), {
    kind: "write",
  });
  const actions = [
    pause,
    h("a.button", { href: path`#/definitions/${id}` }, "Definitions"),
    h("a.button", { href: path`#/settings/${id}` }, "Settings"),
  ];
  const all = h("a", { href: withQuery("#/incidents", { stream: id }) }, "All incidents of this stream");
  const spans = live && segments("Time span", SPANS, spanS, (chosen) => (spanS = chosen));
  const marks = mountComponent(StreamMarks, { streamId: id, signal });
  screen.classList.add("large");
  await refresh();
  poll(refresh, REFRESH_MS, signal);
  return [
    heading(stream.name, { back: ["#/", "Wall"], actions }),
    h(
      "div.columns",
      h("div.stack", screen, card("Scores", "Red marks its latest incidents. Grey was not watched.", spans, plot)),
      h("div.stack", card("State", null, details), card("Latest incidents", null, feed, all), marks),
    ),
  ];
}

function about(stream) {
  const [tone, word, explanation] = describe(stream);
  const { zones, masks, schedule, regions, lines, rotation } = stream.rules;
  const limits = [zones.length && "zones", masks.length && "masks", schedule && "a schedule"].filter(Boolean);
  return [
    ["State", [badge(tone, word), " ", explanation]],
    ["Address", stream.url],
    ["Length", stream.duration_s && position(stream.duration_s)],
    ["Size", stream.size_bytes && bytes(stream.size_bytes)],
    ["Reviewed", stream.reviewed_share != null && `${percent(stream.reviewed_share)} of its windows`],
    ["Skipped", stream.dropped && `${stream.dropped.toLocaleString()} frames, for lack of capacity`],
    ["Limited by", limits.join(", ")],
    ["Regions", Object.keys(regions).join(", ")],
    ["Lines", Object.keys(lines).join(", ")],
    ["Rotation", rotation && `${rotation}° clockwise`],
    ["Added", moment(stream.created_at)],
  ];
}
