// @ts-check
// Draws the region or line that an entry names, without leaving the unsaved definitions.

import { formOf } from "../components/controls.js";
import { dialog } from "../components/dialog.js";
import { savebar } from "../components/savebar.js";
import { failure } from "../components/states.js";
import { toast } from "../components/toasts.js";
import { get, path, post, withQuery } from "../lib/api.js";
import { createPatcher, getChanges } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { SelectField } from "./fields.js";
import { GeometryEditor } from "./geometry-editor.js";
import { DomElement, html, mountComponent } from "./html.js";

/**
 * @import { Conditions, Definitions, Geometry, Stream } from "./types.js"
 * @typedef {[kind: "regions" | "lines", name: string]} ShapeReference
 * @typedef {{ conditions: Conditions, streams: Stream[], onSaved: () => void }} DrawingProps
 */

/**
 * Returns each shape that `conditions` names and the stream lacks. The gateway decides which names are equivalent.
 * @param {Conditions} conditions
 * @param {string} streamId
 * @param {AbortSignal} signal
 */
async function findMissingShapes(conditions, streamId, signal) {
  const entries = /** @type {const} */ (["region", "line"]);
  const body = {
    abnormal: entries,
    conditions: { region: { region: conditions.region }, line: { line: conditions.line } },
  };
  /** @type {Required<Definitions>} */
  const { warnings } = await post(withQuery("definitions/understand", { stream: streamId }), body, { signal });
  return entries
    .filter((entry) => warnings.some(({ label, code }) => label === entry && code === "undefined_region"))
    .map((entry) => /** @type {ShapeReference} */ ([`${entry}s`, conditions[entry]]));
}

/** @param {DrawingProps} props */
export function openDrawingDialog({ conditions, streams, onSaved }) {
  const names = [conditions.region, conditions.line].filter(Boolean).map((name) => `“${name}”`);
  dialog(`Draw ${names.join(" and ")}`, (/** @type {() => void} */ close) => {
    const handleSaved = () => {
      close();
      onSaved();
    };
    return mountComponent(CameraChooser, { conditions, streams, onSaved: handleSaved });
  });
}

/** @param {DrawingProps} props */
function CameraChooser({ conditions, streams, onSaved }) {
  const [streamId, setStreamId] = useState(streams.length === 1 ? streams[0].id : "");
  const [content, setContent] = useState(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    setContent(null);
    if (!streamId) return;
    const controller = new AbortController();
    const { signal } = controller;
    Promise.all([get(path`streams/${streamId}`, {}, signal), findMissingShapes(conditions, streamId, signal)]).then(
      ([stream, newShapes]) => setContent(createDrawingForm(stream, newShapes, onSaved)),
      (error) => signal.aborted || setContent(failure(error)),
    );
    return () => controller.abort();
  }, [streamId]);
  if (!streams.length) return html`<p>There is no camera to draw on. Add one on the wall first.</p>`;
  const options = [["", "Choose…"], ...streams.map(({ id, name }) => [id, name])];
  return html`<div class="stack">
    <${SelectField} label="Camera" value=${streamId} options=${options} onChange=${setStreamId} />
    ${content && html`<${DomElement} create=${() => content} />`}
  </div>`;
}

/**
 * @param {Stream} stream
 * @param {ShapeReference[]} newShapes
 * @param {() => void} onSaved
 */
function createDrawingForm(stream, newShapes, onSaved) {
  const patchStream = createPatcher(path`streams/${stream.id}`, stream, { nestedFields: ["rules"] });
  const rules = { ...stream.rules };
  const onChange = (/** @type {Geometry} */ geometry) => Object.assign(rules, geometry);
  const editor = mountComponent(GeometryEditor, { stream, newShapes, onChange });
  async function saveRules() {
    await patchStream({ rules: getChanges(stream.rules, rules) });
    toast("good", `Saved on ${stream.name}.`);
    onSaved();
  }
  const output = h("div");
  return formOf(saveRules, output, editor, savebar(h("small.grow", "Applies to this camera at once."), output));
}
