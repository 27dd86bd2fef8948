// One incident: its evidence, why it was raised, and what the operator makes of it.

import { button, download } from "../components/controls.js";
import { feedback } from "../components/feedback.js";
import { badges, snapshotOf, when } from "../components/incident-list.js";
import { card, facts, heading } from "../components/layout.js";
import { failure } from "../components/states.js";
import { timeline } from "../components/timeline.js";
import { absent, get, patch, path } from "../lib/api.js";
import { labelsOf, scoresOf } from "../lib/catalogue.js";
import { fill, h } from "../lib/dom.js";
import { duration, moment, percent } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { EvidenceScreen } from "../ui/evidence-screen.js";
import { mountComponent } from "../ui/html.js";
import { IncidentMark } from "../ui/marks.js";
import { listAddress } from "./incidents.js";

const REFRESH_MS = 1500;
const CONTEXT_S = 20;
const IDLE_TURNS = 5;
const STATUS = {
  suspected: "Review has not judged it.",
  confirmed: "Review saw the event itself.",
  dismissed: "Review dismissed it.",
};

export async function incidentView({ id, signal }) {
  const address = path`incidents/${id}`;
  let incident = await get(address, {}, signal);
  const labels = (await labelsOf(incident.stream_id).catch(absent)) ?? (await labelsOf());
  const [summary, why, details, mark] = [h("span.row"), h("div.stack"), h("div"), h("div")];
  const [evidence, verdict] = [evidenceOf(address), feedback(incident, labels, show)];
  const toggle = (name) => () => patch(address, { [name]: !incident[name] }).then(show);
  const acknowledge = button("Acknowledge", toggle("acknowledged"), { kind: "write", shape: "check" });
  const keep = button("Keep", toggle("keep"), { kind: "write", shape: "keep", title: "Never delete it automatically" });
  let shown = "";

  function show(next) {
    incident = next;
    if (shown === (shown = JSON.stringify(incident))) return;
    const stream = h("a", { href: path`#/streams/${incident.stream_id}` }, h("bdi", incident.stream_name));
    [acknowledge.ariaPressed, keep.ariaPressed] = [incident.acknowledged, incident.keep];
    fill(summary, h("span", stream, ` · ${when(incident)}`), badges(incident));
    fill(why, h("p", incident.explanation), pathsOf(incident));
    fill(details, facts(about(incident)));
    evidence.show(incident);
    verdict.show(incident);
    mountComponent(IncidentMark, { incident, signal }, mark);
  }

  show(incident);
  poll(() => get(address, {}, signal).then(show), REFRESH_MS, signal);
  return [
    heading(incident.label, { back: [listAddress(), "Incidents"], text: summary, actions: [acknowledge, keep] }),
    h(
      "div.columns",
      h(
        "div.stack",
        evidence,
        card(
          "Timeline",
          null,
          scoresAround(() => incident, signal),
        ),
      ),
      h(
        "div.stack",
        card("Why", null, why),
        card("Was this alert right?", "Your answer changes similar alerts, and refinement learns from it.", verdict, mark),
        card("Details", null, details),
      ),
    ),
  ];
}

/** Follows the scores while the incident is open, and then until the context after it has stopped growing. */
function scoresAround(current, signal) {
  const [element, plot] = [h("div"), timeline()];
  let [scores, idleTurns] = [[], 0];

  async function extend() {
    const { stream_id, start_s, end_s } = current();
    if (idleTurns > IDLE_TURNS) return;
    const [from, last] = [Math.max(0, start_s - CONTEXT_S), scores.at(-1)?.t];
    const until = end_s == null ? undefined : end_s + CONTEXT_S;
    const fetched = (await scoresOf(stream_id, last ?? from, until, signal).catch(absent)) ?? [];
    const fresh = fetched.filter(({ t }) => t !== last);
    [scores, idleTurns] = [scores.concat(fresh), fresh.length || end_s == null ? 0 : idleTurns + 1];
    if (!scores.length) return fill(element, h("p.muted", "The scores of that time are no longer kept."));
    const to = Math.max(scores.at(-1).t, end_s ?? 0);
    plot.show(scores, from, to, [[start_s, end_s ?? to]]);
    if (!element.contains(plot)) fill(element, plot);
  }

  poll(extend, REFRESH_MS, signal, (error) => fill(element, failure(error)));
  return element;
}

/** The snapshot, until there is a clip. A clip that is playing is never replaced. */
function evidenceOf(address) {
  const [element, below] = [h("div.stack.tight"), h("div.contents")];

  function show(incident) {
    const poster = incident.has_snapshot ? snapshotOf(incident) : null;
    const pending =
      incident.end_s == null || Date.now() - Date.parse(incident.ended_at ?? incident.created_at) < 60_000;
    const missing = pending
      ? "The clip is not ready yet."
      : "There is no clip: it has expired, or could not be stored.";
    const clipUrl = incident.has_clip ? `${address}/clip` : null;
    mountComponent(EvidenceScreen, { snapshotUrl: poster, clipUrl, objects: incident.objects, actions: below }, element);
    fill(
      below,
      !incident.has_clip && h("small.grow", missing),
      poster && Object.assign(download("Frame", poster), { download: `${incident.id}.jpg` }),
      incident.has_clip && Object.assign(download("Clip", `${address}/clip`), { download: `${incident.id}.mp4` }),
    );
  }

  return Object.assign(element, { show });
}

function pathsOf({ paths, label, stream_id }) {
  const steps = (text) => text.split(" → ").map((step, index) => [index > 0 && "→", h("span.node", step)]);
  const graph = h("a", { href: path`#/graphs?label=${label}&stream=${stream_id}` }, "See the whole graph");
  return (
    paths.length > 0 && [
      h("h3", "Graph paths"),
      h(
        "ul.paths.stack.tight",
        paths.map((text) => h("li", steps(text))),
      ),
      graph,
    ]
  );
}

const about = ({ score, status, source, start_s, alert_s, created_at, definitions_version }) => [
  ["Score", percent(score)],
  ["Status", STATUS[status]],
  ["Found by", source === "patrol" ? "Review, on patrol" : "The always-on watch"],
  ["Reported", `${moment(created_at)}, ${duration(Math.max(0, alert_s - start_s))} into the event`],
  ["Definitions", `Version ${definitions_version}`],
];
