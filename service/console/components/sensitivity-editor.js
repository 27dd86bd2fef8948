import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { iconButton } from "./controls.js";
import { classTag } from "./layout.js";

/** Edits `rules.sensitivity`, `.class_sensitivity` and `.min_duration_s` in place. */
export function sensitivityEditor(rules, labels) {
  const all = new Set([...labels, ...Object.keys(rules.class_sensitivity), ...Object.keys(rules.min_duration_s)]);
  const read = (name, label) => new Map(Object.entries(rules[name])).get(label);
  const write = (name, label, value) => {
    const others = Object.entries(rules[name]).filter(([key]) => key !== label);
    rules[name] = Object.fromEntries(value == null ? others : [...others, [label, value]]);
  };
  const row = (label) => {
    const setSensitivity = (value) => write("class_sensitivity", label, value);
    const seconds = h("input", {
      type: "number",
      min: 0,
      step: "any",
      placeholder: "0",
      value: read("min_duration_s", label),
      "aria-label": `Minimum duration of ${label}, in seconds`,
      oninput: (event) => write("min_duration_s", label, event.target.valueAsNumber || null),
    });
    return h(
      "div.class-rule",
      classTag(label),
      slider(`Sensitivity of ${label}`, read("class_sensitivity", label), "As above", setSensitivity),
      h("label.seconds", h("small", "at least"), seconds, h("small", "s")),
    );
  };
  const overall = slider(
    "Sensitivity of all classes",
    rules.sensitivity,
    "Default",
    (value) => (rules.sensitivity = value),
  );
  return h("div", h("div.class-rule", h("b", "All classes"), overall), [...all].map(row));
}

/** A value in 0..1, or null while it is inherited. */
function slider(name, value, inherited, onChange) {
  const input = h("input", { type: "range", min: 0, max: 1, step: 0.05, "aria-label": name });
  const shown = h("span");
  const show = (next) => {
    input.value = next ?? 0.5;
    input.ariaValueText = shown.textContent = next == null ? inherited : percent(next);
    element.classList.toggle("inherited", next == null);
  };
  const set = (next) => {
    show(next);
    onChange(next);
  };
  input.addEventListener("input", () => set(input.valueAsNumber));
  const element = h(
    "div.slider",
    input,
    shown,
    iconButton("undo", `Reset ${name.toLowerCase()}`, () => set(null)),
  );
  show(value);
  return element;
}
