// A large trace with an axis, and a legend that gives each class's score under the pointer or the arrow keys.

import { fill, h } from "../lib/dom.js";
import { percent, position, timeOfDay } from "../lib/format.js";
import { classTag } from "./layout.js";
import { GAP_S, trace } from "./trace.js";

const MOST_IN_LEGEND = 12;

/** `.show(scores, from, to, marks)` draws. */
export function timeline() {
  let [scores, from, to, cursorS] = [[], 0, 1, null];
  const [lines, axis, legend] = [h("div"), h("div.axis"), h("div.legend")];
  const cursor = h("div.cursor", { hidden: true });

  function point(t) {
    cursorS = t == null ? null : Math.min(to, Math.max(from, t));
    cursor.hidden = t == null;
    const place = (100 * ((cursorS ?? from) - from)) / (to - from);
    cursor.style.left = `${place}%`;
    const score = t == null ? null : scores.findLast((score) => score.t <= cursorS && cursorS - score.t < GAP_S);
    const values = t == null ? peaks(scores) : Object.entries(score?.classes ?? {});
    const lead = t == null ? (values.length ? "Highest" : "Nothing was watched in this time") : clock(cursorS);
    const entries = values.sort((a, b) => b[1] - a[1]).slice(0, MOST_IN_LEGEND);
    fill(
      legend,
      h("span.muted", lead),
      entries.map(([label, value]) => h("span", classTag(label), h("b", percent(value)))),
    );
    if (t != null && !score) legend.append("not watched");
    plot.ariaValueNow = Math.round(place);
    plot.ariaValueText = [...legend.childNodes].map((part) => part.textContent).join(", ");
  }

  function clock(t) {
    const known = scores.find(({ at }) => at);
    return known ? timeOfDay(Date.parse(known.at) + (t - known.t) * 1000) : position(t);
  }

  function under(event) {
    const { left, width } = plot.getBoundingClientRect();
    return from + ((event.clientX - left) / width) * (to - from);
  }

  function onkeydown(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    point((cursorS ?? from) + (direction * (to - from)) / 50);
  }

  const plot = h("div.plot", {
    tabIndex: 0,
    role: "slider",
    "aria-label": "Scores over time",
    onpointermove: (event) => point(under(event)),
    onpointerleave: () => point(null),
    onkeydown,
  });

  function show(newScores, newFrom, newTo, marks) {
    [scores, from, to] = [newScores, newFrom, Math.max(newTo, newFrom + 1)];
    fill(lines, trace(scores, from, to, { marks }));
    fill(axis, scores.length > 0 && [from, (from + to) / 2, to].map((t) => h("span", clock(t))));
    point(cursorS);
  }

  return Object.assign(h("div.timeline", fill(plot, lines, cursor), axis, legend), { show });
}

function peaks(scores) {
  const highest = new Map();
  for (const { classes } of scores) {
    for (const [label, score] of Object.entries(classes)) highest.set(label, Math.max(score, highest.get(label) ?? 0));
  }
  return [...highest];
}
