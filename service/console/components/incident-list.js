import { patch, path } from "../lib/api.js";
import { arrange, fill, h } from "../lib/dom.js";
import { capital, duration, moment, percent, position } from "../lib/format.js";
import { iconButton } from "./controls.js";
import { icon } from "./icon.js";
import { badge, classTag } from "./layout.js";

const TONES = { confirmed: "bad", suspected: "warn", dismissed: "plain" };

export const badges = ({ status, end_s, feedback, keep }) => [
  badge(TONES[status], capital(status)),
  end_s == null && badge("info", "Ongoing"),
  feedback && badge(feedback.correct ? "good" : "plain", feedback.correct ? "Marked right" : "Marked wrong"),
  keep && badge("plain", "Kept"),
];

/** By the clock on a camera, and by the position in an uploaded video. */
export function when({ started_at, start_s, end_s }) {
  const start = started_at ? moment(started_at) : `at ${position(start_s)}`;
  return end_s == null ? start : `${start} · ${duration(end_s - start_s)}`;
}

/** A better peak frame replaces the snapshot, so the address names the peak. */
export const snapshotOf = ({ id, peak_s }) => `${path`incidents/${id}/snapshot`}?peak=${peak_s}`;

/** `.show(incidents)` sets the rows. Acknowledging one dispatches "annotated", with the incident as it now is. */
export function incidentList(kind) {
  const element = h(`ul.incidents.${kind}`, { onkeydown: step });
  let rows = new Map();

  function show(incidents) {
    rows = new Map(incidents.map(({ id }) => [id, rows.get(id) ?? row(id)]));
    for (const incident of incidents) rows.get(incident.id).show(incident);
    arrange(element, [...rows.values()]);
  }

  return Object.assign(element, { show });
}

function row(id) {
  const link = h("a", { href: path`#/incidents/${id}` });
  let [shown, acknowledged] = ["", false];
  const toggle = async () => {
    const detail = await patch(path`incidents/${id}`, { acknowledged: !acknowledged });
    element.dispatchEvent(new CustomEvent("annotated", { detail, bubbles: true }));
  };
  const tick = iconButton("check", "Acknowledge", toggle);
  const element = h("li.incident", link, tick);
  const [screen, summary, score] = [h("div.screen", icon("film")), h("div.grow"), h("b.score")];
  link.append(screen, summary, score);

  function show(incident) {
    if (shown === (shown = JSON.stringify(incident))) return;
    tick.ariaPressed = acknowledged = incident.acknowledged;
    element.classList.toggle("unseen", !acknowledged);
    if (incident.has_snapshot && screen.firstChild.getAttribute("src") !== snapshotOf(incident)) {
      fill(screen, h("img", { loading: "lazy", src: snapshotOf(incident), alt: "" }));
    }
    fill(
      summary,
      h("div.row", h("b.clipped", classTag(incident.label)), badges(incident)),
      h("p.where", h("span.source", h("bdi", incident.stream_name), " · "), when(incident)),
      h("p.explanation.clipped", incident.explanation),
    );
    score.textContent = percent(incident.score);
  }

  return Object.assign(element, { show });
}

function step(event) {
  const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = sibling && event.target.closest("li")[sibling];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
}
