// The two lists of definitions, one entry to a row.

import { isEqual } from "../lib/changes.js";
import { colourOf } from "../lib/colours.js";
import { fill, h } from "../lib/dom.js";
import { describeConditions } from "../ui/conditions-summary.js";
import { iconButton } from "./controls.js";
import { card } from "./layout.js";

const SIDES = {
  abnormal: {
    title: "Abnormal",
    text: "Each entry is a class that raises alerts.",
    example: "Such as: a broken window",
    other: "normal",
  },
  normal: {
    title: "Normal",
    text: "Everyday sights that should not.",
    example: "Such as: a van unloading",
    other: "abnormal",
  },
};

/**
 * `.read()` gives the lists as they stand, with whatever is half typed; `.write(lists)` replaces them.
 * `.updateDetails()` calls `renderDetails(entry, side, container)` for the container below each entry.
 */
export function listsEditor(lists, onChange, renderDetails) {
  const holders = { abnormal: h("ul.entries"), normal: h("ul.entries") };
  const inputs = (side) => [...holders[side].querySelectorAll("textarea")];
  const entries = (side) =>
    inputs(side)
      .map(({ value }) => value.trim())
      .filter(Boolean);
  const read = () => ({ abnormal: entries("abnormal"), normal: entries("normal") });

  function write(next, focusedSide) {
    for (const side of Object.keys(SIDES)) {
      fill(
        holders[side],
        next[side].map((text, index) => row(side, text, index)),
        adder(side),
      );
    }
    if (focusedSide) inputs(focusedSide).at(-1).focus();
  }

  function updateDetails() {
    for (const side of Object.keys(SIDES)) {
      for (const { value, parentElement } of inputs(side)) {
        renderDetails(value.trim(), side, parentElement.querySelector(".entry-details"));
      }
    }
  }

  function change(side, edit = () => {}) {
    edit();
    write(read(), side);
    onChange();
  }

  function input(side, properties) {
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      change(side);
    };
    // Each pasted line is an entry of its own.
    const onpaste = (event) => {
      const lines = event.clipboardData
        .getData("text")
        .split(/[\r\n]+/)
        .filter((line) => line.trim());
      if (lines.length < 2) return;
      event.preventDefault();
      change(side, () => holders[side].append(...lines.map((line) => row(side, line))));
    };
    return h("textarea.grow", {
      rows: 1,
      enterKeyHint: "done",
      dir: "auto",
      oninput: onChange,
      onkeydown,
      onpaste,
      ...properties,
    });
  }

  function row(side, text, index = 0) {
    const { title, other } = SIDES[side];
    const move = () => change(other, () => holders[other].append(element));
    const element = h(
      "li",
      h("span.tag", { "--colour": side === "abnormal" ? colourOf(text) : "var(--muted)" }),
      input(side, { value: text, "aria-label": `${title} entry ${index + 1}` }),
      iconButton("swap", `Move “${text}” to ${other}`, move),
      iconButton("close", `Remove “${text}”`, () => change(side, () => element.remove())),
      h("div.entry-details"),
    );
    return element;
  }

  function adder(side) {
    const field = input(side, { placeholder: SIDES[side].example, "aria-label": `New ${side} entry` });
    return h(
      "li.adder.write",
      field,
      iconButton("plus", `Add to ${side}`, () => change(side), "write"),
      h("div.entry-details"),
    );
  }

  write(lists);
  const cards = Object.entries(SIDES).map(([side, { title, text }]) => card(title, text, holders[side]));
  return Object.assign(h("div.pair.wide", cards), { read, write, updateDetails });
}

/** What `after` adds to `before`, takes from it and changes in its conditions, as elements. */
export function differences(before, after) {
  const [oldConditions, newConditions] = [before, after].map((one) => new Map(Object.entries(one.conditions ?? {})));
  const hasNewConditions = (text) => newConditions.has(text) && !isEqual(oldConditions.get(text), newConditions.get(text));
  return Object.keys(SIDES).flatMap((side) => {
    const only = (a, b) => a[side].filter((text) => !b[side].includes(text));
    const note = side === "normal" ? " (normal)" : "";
    return [
      ...only(after, before).map((text) => h("ins", `+ ${text}${note}`)),
      ...only(before, after).map((text) => h("del", `${text}${note}`)),
      ...after[side]
        .filter((text) => before[side].includes(text) && hasNewConditions(text))
        .map((text) => h("ins", `${text}${note} → ${describeConditions(newConditions.get(text))}`)),
    ];
  });
}
