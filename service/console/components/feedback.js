// Right or wrong, and what it really was.

import { path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { attempt, button, field, select } from "./controls.js";
import { guarded } from "./layout.js";

/** `.show(incident)` follows its feedback; `onSaved` gets the incident after a change. */
export function feedback({ id, label }, labels, onSaved) {
  const send = (body) => post(path`incidents/${id}/feedback`, body).then(onSaved);
  const right = button("Right", () => send({ correct: true }), { shape: "check" });
  const wrong = button("Wrong", () => send({ correct: false, label: actual.value || null }), { shape: "close" });
  const undo = button("Undo", () => remove(path`incidents/${id}/feedback`).then(onSaved), { shape: "undo" });
  const others = labels.filter((other) => other !== label).map((other) => [other, other]);
  const onchange = () => attempt(actual, () => send({ correct: false, label: actual.value || null }));
  const actual = select([["", "Nothing abnormal"], ...others], { onchange });
  const correction = field("What was it?", actual);

  function show({ feedback: given }) {
    [right.ariaPressed, wrong.ariaPressed] = [given?.correct === true, given?.correct === false];
    undo.hidden = !given;
    correction.hidden = given?.correct !== false;
    if (given?.label && !others.some(([other]) => other === given.label)) {
      others.push([given.label]);
      actual.append(h("option", { value: given.label }, given.label));
    }
    actual.value = given?.label ?? "";
  }

  return Object.assign(guarded(h("div.halves", right, wrong), correction, undo), { show });
}
