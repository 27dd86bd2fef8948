import { h } from "../lib/dom.js";
import { submit } from "./controls.js";

/** Stays in sight at the foot of a form. `summary` says what would be saved, and `output` takes the error. */
export const savebar = (summary, output, ...buttons) =>
  h("div.card.savebar.stack.tight.write", output, h("div.row", summary, h("div.row", buttons, submit("Save"))));
