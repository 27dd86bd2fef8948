// @ts-check
// Marks: feedback that suppresses or boosts similar alerts on a stream.

import { absent, get, path, remove } from "../lib/api.js";
import { capital, moment } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { Button } from "./fields.js";
import { html } from "./html.js";

/** @import { Mark } from "./types.js" */

const REFRESH_MS = 3000;

/** @param {Mark} mark */
function describeMark({ label, true_label, state, reason }) {
  const effects = [
    true_label !== label && `suppressing similar “${label}” alerts`,
    true_label !== null && `boosting similar “${true_label}” alerts`,
  ]
    .filter(Boolean)
    .join(" and ");
  if (state === "active") return `This mark is ${effects}.`;
  if (state === "pending") return `This mark is about to start ${effects}.`;
  return `This mark is not ${effects}. ${capital(reason ?? "")}`;
}

/**
 * Polls the marks of a stream until `signal` aborts. A change of `refreshKey` fetches them at once.
 * @param {string} streamId
 * @param {AbortSignal} signal
 * @param {string} [refreshKey]
 */
function useMarks(streamId, signal, refreshKey) {
  const [marks, setMarks] = useState(/** @type {Mark[]} */ ([]));
  const [removalCount, setRemovalCount] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const pollSignal = AbortSignal.any([signal, controller.signal]);
    const fetchMarks = async () =>
      setMarks((await get(path`streams/${streamId}/marks`, {}, pollSignal).catch(absent))?.marks ?? []);
    poll(fetchMarks, REFRESH_MS, pollSignal);
    return () => controller.abort();
  }, [streamId, refreshKey, removalCount]);

  /** @param {Mark} mark */
  async function removeMark({ incident_id }) {
    await remove(path`streams/${streamId}/marks/${incident_id}`);
    setRemovalCount((count) => count + 1);
  }
  return { marks, removeMark };
}

/** @param {{ streamId: string, signal: AbortSignal }} props */
export function StreamMarks({ streamId, signal }) {
  const { marks, removeMark } = useMarks(streamId, signal);
  if (!marks.length) return null;
  /** @param {Mark} mark */
  const renderMark = (mark) => html`<li key=${mark.incident_id} class="row spread">
    <div class="grow">
      <a href=${path`#/incidents/${mark.incident_id}`}><bdi>${mark.label}</bdi>, marked ${moment(mark.created_at)}</a>
      <p class="muted">${describeMark(mark)}</p>
    </div>
    <${Button} class="write" action=${() => removeMark(mark)}>Remove mark<//>
  </li>`;
  return html`<section class="card stack" aria-label="Marks">
    <header><h2>Marks</h2><p>Incidents marked right or wrong change similar alerts here.</p></header>
    <ul class="divided capped">${marks.map(renderMark)}</ul>
  </section>`;
}

/** @param {{ incident: { id: string, stream_id: string, feedback: object | null }, signal: AbortSignal }} props */
export function IncidentMark({ incident, signal }) {
  const { marks, removeMark } = useMarks(incident.stream_id, signal, JSON.stringify(incident.feedback));
  const mark = marks.find(({ incident_id }) => incident_id === incident.id);
  if (!mark) return null;
  return html`<div class="notice row ${mark.state === "inactive" ? "warn" : "info"}" role="status">
    <span class="grow">${describeMark(mark)}</span>
    <${Button} class="write" action=${() => removeMark(mark)}>Remove mark<//>
  </div>`;
}
