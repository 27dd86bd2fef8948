// @ts-check
// Edits a stream's zones, masks, named regions and lines, and rotation.

import { path } from "../lib/api.js";
import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { Button, SelectField, TextField } from "./fields.js";
import { html } from "./html.js";
import { ShapeCanvas } from "./shape-canvas.js";
import {
  buildGeometry,
  createShape,
  findShapeError,
  getShapeTitle,
  hasName,
  KIND_TITLES,
  listShapes,
  rotatePoint,
} from "./shapes.js";

/**
 * @import { Geometry, Stream } from "./types.js"
 * @import { Shape, ShapeKind } from "./shapes.js"
 * @import { FocusTarget, ShapeListener } from "./shape-canvas.js"
 */

const MAX_NAME_CHARS = 200;
const ROTATIONS = [0, 90, 180, 270].map((degrees) => [String(degrees), degrees ? `${degrees}° clockwise` : "None"]);
const HELP =
  "Drag a corner, or move it with the arrow keys. Press a small dot to add a corner, and Delete to remove one. " +
  "A line's arrow shows the forward direction.";

/**
 * `newShapes` are added to those of `stream`. `onChange` receives the initial geometry too.
 * @param {{ stream: Stream, newShapes?: [kind: ShapeKind, name: string][], onChange: (geometry: Geometry) => void }} props
 */
export function GeometryEditor({ stream, newShapes = [], onChange }) {
  const [shapes, setShapes] = useState(() => {
    const initialShapes = listShapes(stream.rules);
    for (const [kind, name] of newShapes) initialShapes.push(createShape(kind, initialShapes, name));
    return initialShapes;
  });
  const [rotation, setRotation] = useState(stream.rules.rotation);
  const [focusTarget, setFocusTarget] = useState(/** @type {FocusTarget | undefined} */ (undefined));
  useLayoutEffect(() => {
    onChange(buildGeometry(shapes, rotation));
  }, [shapes, rotation]);

  /** @type {ShapeListener} */
  function updateShape(shape, pointIndex) {
    setShapes(shapes.map((other) => (other.id === shape.id ? shape : other)));
    if (pointIndex !== undefined) setFocusTarget({ shapeId: shape.id, pointIndex });
  }

  /** @param {ShapeKind} kind */
  function addShape(kind) {
    const shape = createShape(kind, shapes);
    setShapes([...shapes, shape]);
    setFocusTarget({ shapeId: shape.id, pointIndex: 0 });
  }

  /**
   * Rotates the shapes too, so that each covers the same part of the scene.
   * @param {string} value
   */
  function changeRotation(value) {
    const degrees = (Number(value) - rotation + 360) % 360;
    setShapes(shapes.map((shape) => ({ ...shape, points: shape.points.map((point) => rotatePoint(point, degrees)) })));
    setRotation(Number(value));
  }

  /** @param {Shape} shape */
  function renderShapeControls(shape) {
    const title = getShapeTitle(shape, shapes);
    /** @type {(iconName: string, label: string, action: () => void) => unknown} */
    const renderButton = (iconName, label, action) =>
      html`<${Button} class="quiet write" title=${label} aria-label=${label} ...${{ iconName, action }} />`;
    const removeShape = () => setShapes(shapes.filter((other) => other !== shape));
    const reverseLine = () => updateShape({ ...shape, points: shape.points.toReversed() });
    const removeButton = renderButton("close", `Remove ${title.toLowerCase()}`, removeShape);
    if (!hasName(shape)) return html`<span key=${shape.id} class="chip ${shape.kind}">${title}${removeButton}</span>`;
    return html`<div key=${shape.id} class="named-shape ${shape.kind}">
      <${TextField} label="${title} name" value=${shape.name} maxLength=${MAX_NAME_CHARS}
        error=${findShapeError(shape, shapes)} onChange=${(/** @type {string} */ name) => updateShape({ ...shape, name })} />
      ${shape.kind === "lines" && renderButton("swap", `Reverse ${title.toLowerCase()}`, reverseLine)}${removeButton}
    </div>`;
  }

  const addButtons = Object.entries(KIND_TITLES).map(
    ([kind, title]) =>
      html`<${Button} iconName="plus" action=${() => addShape(/** @type {ShapeKind} */ (kind))}>Add ${title.toLowerCase()}<//>`,
  );
  return html`<div class="stack">
    <${ShapeCanvas} imageUrl=${path`streams/${stream.id}/snapshot`} ...${{ shapes, focusTarget }}
      imageRotation=${(rotation - stream.rules.rotation + 360) % 360} onChange=${updateShape} />
    <div class="row write">${addButtons}</div>
    <div class="row">${shapes.filter((shape) => !hasName(shape)).map(renderShapeControls)}</div>
    <div class="pair top">${shapes.filter(hasName).map(renderShapeControls)}</div>
    <p class="muted write">${shapes.length ? HELP : "The whole picture is watched."}</p>
    <${SelectField} label="Rotation" hint="Turns the picture upright before it is analysed."
      value=${String(rotation)} options=${ROTATIONS} onChange=${changeRotation} />
  </div>`;
}
