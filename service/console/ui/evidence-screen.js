// @ts-check
// An incident's clip or snapshot, with the boxes of its objects.

import { icon } from "../components/icon.js";
import { percent } from "../lib/format.js";
import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { Button } from "./fields.js";
import { DomElement, html } from "./html.js";

/** @import { IncidentObject } from "./types.js" */

/**
 * The boxes are positions in the snapshot, so they cover the clip only while it displays the snapshot as its poster.
 * `actions` is displayed below the screen.
 * @param {{ snapshotUrl: string | null, clipUrl: string | null, objects: IncidentObject[], actions: HTMLElement }} props
 */
export function EvidenceScreen({ snapshotUrl, clipUrl, objects, actions }) {
  const [areBoxesVisible, setBoxesVisible] = useState(true);
  const [aspectRatio, setAspectRatio] = useState(0);
  const video = useRef(/** @type {HTMLVideoElement | null} */ (null));
  const hasBoxes = Boolean(snapshotUrl) && objects.length > 0;
  useEffect(() => {
    if (!snapshotUrl || !hasBoxes) return;
    const image = new Image();
    image.onload = () => setAspectRatio(image.naturalWidth / image.naturalHeight);
    image.src = snapshotUrl;
  }, [snapshotUrl, hasBoxes]);

  const hideBoxes = () => setBoxesVisible(false);
  function toggleBoxes() {
    if (!areBoxesVisible) video.current?.load(); // Displays the poster again.
    setBoxesVisible(!areBoxesVisible);
  }

  function renderMedia() {
    if (clipUrl) {
      return html`<video ref=${video} src=${clipUrl} poster=${snapshotUrl} controls muted playsInline
        onPlay=${hideBoxes} onSeeking=${hideBoxes} />`;
    }
    if (snapshotUrl) return html`<img src=${snapshotUrl} alt="The frame with the highest score" />`;
    return html`<${DomElement} create=${() => icon("film")} />`;
  }

  return html`
    <div class="screen large">
      ${renderMedia()}
      ${
        hasBoxes &&
        areBoxesVisible &&
        aspectRatio > 0 &&
        html`<ul class="object-boxes" aria-label="Objects" style=${{ "--aspect-ratio": aspectRatio }}>
        ${objects.map((object) => html`<${ObjectBox} ...${object} />`)}
      </ul>`
      }
    </div>
    <div class="row end">
      <${DomElement} create=${() => actions} />
      ${hasBoxes && html`<${Button} aria-pressed=${areBoxesVisible} action=${toggleBoxes}>Boxes<//>`}
    </div>`;
}

/** @param {IncidentObject} props */
function ObjectBox({ label, score, box: [left, top, right, bottom] }) {
  const inset = [top, 1 - right, 1 - bottom, left].map((fraction) => `${fraction * 100}%`).join(" ");
  return html`<li style=${{ inset }}><span>${label} ${percent(score)}</span></li>`;
}
