// @ts-check
// A stream's snapshot with its shapes, whose points move by pointer or keyboard.

import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { html } from "./html.js";
import { clampPoint, getMidpoint, getShapeTitle, hasName } from "./shapes.js";

/**
 * @import { Point } from "./types.js"
 * @import { Shape } from "./shapes.js"
 * @typedef {{ shapeId: number, pointIndex: number }} FocusTarget
 * @typedef {(shape: Shape, focusedPointIndex?: number) => void} ShapeListener
 */

/** @type {Record<string, Point | undefined>} */
const OFFSETS_BY_KEY = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MIN_POLYGON_POINTS = 3;
const DEFAULT_ASPECT_RATIO = 16 / 9;

/** @param {Point} point */
const getPositionStyle = ([x, y]) => ({ left: `${x * 100}%`, top: `${y * 100}%` });

/**
 * `imageRotation` is the clockwise rotation, in degrees, that the snapshot does not have yet.
 * @param {{ imageUrl: string, imageRotation: number, shapes: Shape[], focusTarget?: FocusTarget, onChange: ShapeListener }} props
 */
export function ShapeCanvas({ imageUrl, imageRotation, shapes, focusTarget, onChange }) {
  const [imageAspectRatio, setImageAspectRatio] = useState(DEFAULT_ASPECT_RATIO);
  const [isImageMissing, setImageMissing] = useState(false);
  const isSideways = imageRotation % 180 !== 0;
  const aspectRatio = isSideways ? 1 / imageAspectRatio : imageAspectRatio;
  /** @param {{ currentTarget: HTMLImageElement }} event */
  const handleLoad = ({ currentTarget }) =>
    setImageAspectRatio(currentTarget.naturalWidth / currentTarget.naturalHeight);
  return html`
    ${isImageMissing && html`<div class="notice info" role="status">This stream has no picture yet. Shapes can still be drawn.</div>`}
    <div class="canvas" style=${{ "--aspect-ratio": aspectRatio }}>
      <img src=${imageUrl} alt="" class=${isSideways ? "sideways" : ""} style=${{ rotate: `${imageRotation}deg` }}
        hidden=${isImageMissing} onLoad=${handleLoad} onError=${() => setImageMissing(true)} />
      <svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
        ${shapes.map(({ kind, points }) => html`<polygon class=${kind} points=${points.join(" ")} />`)}
      </svg>
      ${shapes.filter(hasName).map((shape) => html`<${ShapeLabel} shape=${shape} aspectRatio=${aspectRatio} />`)}
      <div class="write">
        ${shapes.map((shape) => html`<${ShapeHandles} key=${shape.id} title=${getShapeTitle(shape, shapes)} ...${{ shape, focusTarget, onChange }} />`)}
      </div>
    </div>`;
}

/**
 * The shape's name and, for a line, an arrow in the `forward` direction.
 * @param {{ shape: Shape, aspectRatio: number }} props
 */
function ShapeLabel({ shape: { kind, name, points }, aspectRatio }) {
  const centre = clampPoint([0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length));
  const [[x1, y1], [x2, y2]] = points;
  // A line that points down has a rightward arrow. `aspectRatio` converts x to the unit of y.
  const arrowAngle = Math.atan2((x1 - x2) * aspectRatio, y2 - y1);
  const arrowStyle = { ...getPositionStyle(centre), rotate: `${arrowAngle}rad` };
  return html`
    ${
      kind === "lines" &&
      html`<svg class="arrow lines" viewBox="0 0 48 48" style=${arrowStyle} aria-hidden="true">
      <path d="M6 24h36m-9-8 9 8-9 8" />
    </svg>`
    }
    ${name && html`<bdi class="shape-name clipped ${kind}" style=${getPositionStyle(centre)}>${name}</bdi>`}`;
}

/** @param {{ shape: Shape, title: string, focusTarget?: FocusTarget, onChange: ShapeListener }} props */
function ShapeHandles({ shape, title, focusTarget, onChange }) {
  const { id, kind, points } = shape;
  const isLine = kind === "lines";
  return points.map((point, index) => {
    const midpoint = getMidpoint(point, points[(index + 1) % points.length]);
    /** @param {number[]} coordinates */
    const movePoint = (coordinates) => onChange({ ...shape, points: points.with(index, clampPoint(coordinates)) });
    const insertPoint = () => onChange({ ...shape, points: points.toSpliced(index + 1, 0, midpoint) }, index + 1);
    const removePoint = () => {
      if (points.length <= MIN_POLYGON_POINTS) return;
      onChange({ ...shape, points: points.toSpliced(index, 1) }, index % (points.length - 1));
    };
    const label = `${title}, ${isLine ? ["start", "end"][index] : `corner ${index + 1}`}`;
    const focusRequest = focusTarget?.shapeId === id && focusTarget.pointIndex === index ? focusTarget : undefined;
    return html`
      <${PointHandle} ...${{ kind, label, point, focusRequest }} onMove=${movePoint} onRemove=${removePoint} />
      ${
        !isLine &&
        html`<button type="button" class="midpoint ${kind}" style=${getPositionStyle(midpoint)}
        aria-label="${title}, add a corner after ${index + 1}" onClick=${insertPoint} />`
      }`;
  });
}

/**
 * Takes the focus whenever `focusRequest` becomes a new object.
 * @param {{ kind: string, label: string, point: Point, focusRequest?: object, onMove: (coordinates: number[]) => void, onRemove: () => void }} props
 */
function PointHandle({ kind, label, point, focusRequest, onMove, onRemove }) {
  const button = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    if (focusRequest) button.current?.focus();
  }, [focusRequest]);

  /** @param {PointerEvent} event */
  const handlePointerDown = ({ pointerId }) => button.current?.setPointerCapture(pointerId);
  /** @param {PointerEvent} event */
  function handlePointerMove({ pointerId, clientX, clientY }) {
    const canvas = button.current?.hasPointerCapture(pointerId) && button.current.closest(".canvas");
    if (!canvas) return;
    const { left, top, width, height } = canvas.getBoundingClientRect();
    onMove([(clientX - left) / width, (clientY - top) / height]);
  }
  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    if (event.key === "Delete" || event.key === "Backspace") return onRemove();
    const offset = OFFSETS_BY_KEY[event.key];
    if (!offset) return;
    event.preventDefault();
    onMove(point.map((value, axis) => value + offset[axis] * (event.shiftKey ? 0.1 : 0.01)));
  }

  return html`<button type="button" class="corner ${kind}" ref=${button} aria-label=${label}
    style=${getPositionStyle(point)} onDblClick=${onRemove} onKeyDown=${handleKeyDown}
    onPointerDown=${handlePointerDown} onPointerMove=${handlePointerMove} />`;
}
