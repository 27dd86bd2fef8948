// Past versions of one class's graph, each with what it changed.

import { h } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { button } from "./controls.js";
import { badge } from "./layout.js";

const MAX_SHOWN_CHANGES = 8;

/** `history` is newest first, and starts with the version in force. `onRestore(graph)` saves a past one. */
export function graphHistory(history, onRestore) {
  if (!history.length) return h("p.muted", "This graph has not been edited.");
  const createRow = ({ version, saved_at, graph }, index) => {
    const origin = graph?.refined ? "refined" : graph?.source;
    const title = h("div", h("b", `Version ${version}`), h("small", ` ${saved_at ? moment(saved_at) : origin}`));
    const changes = h("div.changes", describeChanges(history[index + 1]?.graph, graph));
    const properties = { kind: "write", "aria-label": `Restore version ${version}` };
    const action = index ? graph && button("Restore", () => onRestore(graph), properties) : badge("good", "In force");
    return h("li.row.spread", h("div.grow", title, changes), action);
  };
  return h("ul.divided.capped", history.map(createRow));
}

function describeChanges(before, after) {
  if (!after) return h("span.muted", "Reset");
  if (!before) return h("span.muted", `${count(after.layers[0].length, "cue")}, ${count(after.edges.length, "edge")}`);
  const [oldFacts, newFacts] = [listFacts(before), listFacts(after)];
  const changes = [
    ...[...newFacts.difference(oldFacts)].map((text) => h("ins", `+ ${text}`)),
    ...[...oldFacts.difference(newFacts)].map((text) => h("del", text)),
  ];
  const hiddenCount = changes.length - MAX_SHOWN_CHANGES;
  return [changes.slice(0, MAX_SHOWN_CHANGES), hiddenCount > 0 && h("span.muted", `and ${hiddenCount} more`)];
}

const listFacts = ({ edges, lookalikes, question, motion }) =>
  new Set([
    ...edges.map(({ source, target, score }) => `${source} → ${target} (${score})`),
    ...lookalikes.map((text) => `${text} (look-alike)`),
    ...(question ? [question] : []),
    `violent movement ${motion}`,
  ]);
