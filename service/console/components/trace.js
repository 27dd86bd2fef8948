// Scores over time, one line for each class. Time that was not watched is a shaded gap, never a low score.

import { colourOf } from "../lib/colours.js";
import { svg } from "../lib/dom.js";

const HEIGHT = 100;
export const GAP_S = 5;

/** `marks` are [from, to] spans in seconds, such as incidents. Fewer `columns` draw faster. */
export function trace(scores, from, to, { marks = [], columns = 600 } = {}) {
  const x = (t) => Math.round(Math.min(1, Math.max(0, (t - from) / (to - from || 1))) * columns);
  const band = (kind, [start, end]) =>
    svg(`rect.${kind}`, { x: x(start), width: Math.max(1, x(end) - x(start)), height: HEIGHT });
  const gapS = Math.max(GAP_S, (2 * (to - from)) / columns);
  const shown = scores.filter(({ t }) => t >= from && t <= to);
  return svg(
    "svg.trace",
    { viewBox: `0 0 ${columns} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
    gaps(shown, from, to, gapS).map((span) => band("gap", span)),
    marks.filter(([, end]) => end >= from).map((span) => band("mark", span)),
    [...byClass(shown)].map(([label, points]) => svg("path", { d: line(points, x, gapS), stroke: colourOf(label) })),
  );
}

function gaps(scores, from, to, gapS) {
  const times = [from, ...scores.map(({ t }) => t), to];
  return times
    .slice(1)
    .map((t, index) => [times[index], t])
    .filter(([start, end]) => end - start > gapS);
}

function byClass(scores) {
  const lines = new Map();
  for (const { t, classes } of scores) {
    for (const [label, score] of Object.entries(classes)) {
      if (!lines.has(label)) lines.set(label, []);
      lines.get(label).push([t, score]);
    }
  }
  return lines;
}

/** Keeps the highest score in each column, so that a brief event shows in a long trace. */
function line(points, x, gapS) {
  const steps = [];
  let before = -Infinity;
  for (const [t, score] of points) {
    const [last, broken] = [steps.at(-1), t - before > gapS];
    if (!broken && last.x === x(t)) last.score = Math.max(last.score, score);
    else steps.push({ broken, x: x(t), score });
    before = t;
  }
  const y = (score) => (HEIGHT - 3 - score * (HEIGHT - 6)).toFixed(1);
  return steps.map((step) => `${step.broken ? "M" : "L"}${step.x} ${y(step.score)}${step.broken ? "h0" : ""}`).join("");
}
