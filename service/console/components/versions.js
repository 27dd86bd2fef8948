// Past versions of the definitions, each with what it changed.

import { h } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { button } from "./controls.js";
import { badge } from "./layout.js";
import { differences } from "./lists-editor.js";

/** `history` is newest first. `onRestore(lists)` saves a past version as the newest. */
export function versions(history, inForce, onRestore) {
  if (!history.length) return h("p.muted", "No lists have been saved for this stream.");
  const row = (past, index) => {
    const { version, saved_at, abnormal, normal } = past;
    const before = history[index + 1];
    const whole = `${count(abnormal.length, "abnormal entry", "abnormal entries")}, ${normal.length} normal`;
    const title = h(
      "div",
      h("b", `Version ${version}`),
      h("small", ` ${saved_at ? moment(saved_at) : "the defaults"}`),
    );
    const changes = h("div.changes", before ? differences(before, past) : h("span.muted", whole));
    const restore = (text, lists, properties) =>
      button(text, () => onRestore({ abnormal: lists.abnormal, normal: lists.normal, conditions: lists.conditions }), {
        kind: "write",
        ...properties,
      });
    const actions =
      version === inForce
        ? [badge("good", "In force"), before && restore("Undo", before, { shape: "undo" })]
        : restore("Restore", past, { "aria-label": `Restore version ${version}` });
    return h("li.row.spread", h("div.grow", title, changes), actions);
  };
  return h("ul.divided.capped", history.map(row));
}
