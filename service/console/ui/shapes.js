// @ts-check
// A stream's zones, masks, regions and lines as one list. Points are fractions of the rotated frame's size.

import { normalizeGeometryName } from "./phrases.js";

/**
 * @import { Geometry, Point } from "./types.js"
 * @typedef {"zones" | "masks" | "regions" | "lines"} ShapeKind
 * @typedef {{ id: number, kind: ShapeKind, name: string, points: Point[] }} Shape
 */

export const KIND_TITLES = { zones: "Zone", masks: "Mask", regions: "Region", lines: "Line" };

let lastShapeId = 0;

/** @param {Shape} shape */
export const hasName = ({ kind }) => kind === "regions" || kind === "lines";

/** @param {number[]} coordinates */
export const clampPoint = (coordinates) =>
  /** @type {Point} */ (coordinates.map((value) => Number(Math.min(1, Math.max(0, value)).toFixed(4))));

/**
 * @param {Point} start
 * @param {Point} end
 */
export const getMidpoint = ([x1, y1], [x2, y2]) => clampPoint([(x1 + x2) / 2, (y1 + y2) / 2]);

/**
 * @param {Geometry} geometry
 * @returns {Shape[]}
 */
export const listShapes = (geometry) =>
  /** @type {ShapeKind[]} */ (Object.keys(KIND_TITLES)).flatMap((kind) =>
    Object.entries(geometry[kind]).map(([name, points]) => ({ id: ++lastShapeId, kind, name, points })),
  );

/**
 * @param {Shape[]} shapes
 * @param {number} rotation
 * @returns {Geometry}
 */
export function buildGeometry(shapes, rotation) {
  const { zones = [], masks = [], regions = [], lines = [] } = Object.groupBy(shapes, ({ kind }) => kind);
  /** @param {Shape[]} group */
  const indexByName = (group) => Object.fromEntries(group.map(({ name, points }) => [name.trim(), points]));
  return {
    zones: zones.map(({ points }) => points),
    masks: masks.map(({ points }) => points),
    regions: indexByName(regions),
    lines: indexByName(lines),
    rotation,
  };
}

/**
 * Returns a square, or a line from top to bottom, that is offset from the most recently added `shapes`.
 * @param {ShapeKind} kind
 * @param {Shape[]} shapes
 * @returns {Shape}
 */
export function createShape(kind, shapes, name = "") {
  const min = 0.2 + (shapes.length % 5) * 0.08;
  const max = min + 0.4;
  const points =
    kind === "lines"
      ? [
          [min + 0.2, 0.1],
          [min + 0.2, 0.9],
        ]
      : [
          [min, min],
          [max, min],
          [max, max],
          [min, max],
        ];
  return { id: ++lastShapeId, kind, name, points: points.map(clampPoint) };
}

/**
 * Returns `point` in a frame that is rotated clockwise by `degrees`: 0, 90, 180 or 270.
 * @param {Point} point
 * @param {number} degrees
 * @returns {Point}
 */
export const rotatePoint = ([x, y], degrees) => (degrees ? rotatePoint(clampPoint([1 - y, x]), degrees - 90) : [x, y]);

/**
 * Returns the kind and position of `shape`, such as "Zone 2".
 * @param {Shape} shape
 * @param {Shape[]} shapes
 */
export const getShapeTitle = (shape, shapes) =>
  `${KIND_TITLES[shape.kind]} ${shapes.filter(({ kind }) => kind === shape.kind).indexOf(shape) + 1}`;

/**
 * Returns the validation error of a region or a line. The gateway cannot detect a duplicate name, which is a JSON key.
 * @param {Shape} shape
 * @param {Shape[]} shapes
 */
export function findShapeError({ id, kind, name, points }, shapes) {
  const noun = KIND_TITLES[kind].toLowerCase();
  const key = normalizeGeometryName(name);
  if (!name.trim()) return `Enter a name for this ${noun}.`;
  if (shapes.some((other) => other.kind === kind && other.id < id && normalizeGeometryName(other.name) === key)) {
    return `Another ${noun} already has this name.`;
  }
  if (kind === "lines" && String(points[0]) === String(points[1])) return "Move the line's start and end apart.";
}
