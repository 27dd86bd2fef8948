// @ts-check
// The upload form: videos, with an optional start time and the rules of a camera.

import { submit } from "../components/controls.js";
import { dialog } from "../components/dialog.js";
import { useState } from "../vendor/hooks.js";
import { SelectField, TextField } from "./fields.js";
import { DomElement, html, mountComponent } from "./html.js";

/**
 * @import { Stream } from "./types.js"
 * @typedef {{ cameras: Stream[], onSubmit: (files: File[], formFields: Record<string, string>) => void }} UploadProps
 */

/** @param {UploadProps} props */
export function openUploadDialog({ cameras, onSubmit }) {
  dialog("Add video", (/** @type {() => void} */ close) =>
    mountComponent(UploadForm, {
      cameras,
      onSubmit(files, formFields) {
        close();
        onSubmit(files, formFields);
      },
    }),
  );
}

/** @param {UploadProps} props */
function UploadForm({ cameras, onSubmit }) {
  const [startTime, setStartTime] = useState("");
  const [cameraId, setCameraId] = useState("");

  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  function handleSubmit(event) {
    event.preventDefault();
    const camera = cameras.find(({ id }) => id === cameraId);
    onSubmit(/** @type {File[]} */ (new FormData(event.currentTarget).getAll("file")), {
      ...(startTime && { start_time: new Date(startTime).toISOString() }),
      ...(camera && { rules: JSON.stringify(camera.rules) }),
    });
  }

  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const options = [["", "None"], ...cameras.map(({ id, name }) => [id, name])];
  return html`<form class="stack" onSubmit=${handleSubmit}>
    <div class="field"><label><span>Videos</span><input type="file" name="file" multiple required /></label></div>
    <${TextField} label="Start time" type="datetime-local" step="1" max="9999-01-01T00:00" value=${startTime} onChange=${setStartTime}
      hint="Optional. When the recording began, in ${timeZone} time. Hours and schedules apply only if it is given." />
    <${SelectField} label="Rules of a camera" value=${cameraId} options=${options} onChange=${setCameraId}
      hint="Copies its regions, lines, zones, masks, rotation, schedule and sensitivity. The shared definitions apply." />
    <div class="row end"><${DomElement} create=${() => submit("Upload")} /></div>
  </form>`;
}
