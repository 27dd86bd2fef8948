// Refining the graphs from feedback: starting it, following it, and rolling it back.

import { get, path, post, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital, moment } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { button } from "./controls.js";
import { badge, card } from "./layout.js";

const REFRESH_MS = 1500;
const STATES = {
  queued: ["info", "Queued"],
  running: ["info", "Running"],
  accepted: ["good", "Accepted"],
  rejected: ["warn", "Not accepted"],
  failed: ["bad", "Failed"],
  rolled_back: ["plain", "Rolled back"],
};

/** `onChange` is called when another refinement, or none, comes into force. */
export function refinements(onChange, signal) {
  const [list, output] = [h("ul.divided.capped"), h("div")];
  let [shown, inForce] = ["", undefined];

  async function refresh() {
    const all = (await get("refinements", {}, signal)).refinements;
    if (shown === (shown = JSON.stringify(all))) return;
    const current = all.find(({ in_force }) => in_force)?.id ?? null;
    if (inForce !== undefined && inForce !== current) onChange();
    inForce = current;
    start.disabled = all.some(({ state }) => state === "queued" || state === "running");
    fill(list, all.map(row));
  }

  function row({ id, state, created_at, progress, step, notes, error, in_force }) {
    const undo = (text) => button(text, () => remove(path`refinements/${id}`).then(refresh), { kind: "write", output });
    const title = h(
      "div.row.grow",
      badge(...STATES[state]),
      in_force && badge("info", "In force"),
      h("small", moment(created_at)),
    );
    return h(
      "li.stack.tight",
      h("div.row", title, in_force && undo("Roll back"), state === "queued" && undo("Cancel")),
      state === "running" && [
        h("progress", { max: 1, value: progress, "aria-label": "Progress" }),
        h("small", capital(step)),
      ],
      [error, ...notes].filter(Boolean).map((note) => h("p", capital(note))),
    );
  }

  const start = button("Refine from feedback", () => post("refinements").then(refresh), {
    kind: "primary write",
    output,
  });
  const judge = h("a", { href: "#/incidents?mark=unjudged" }, "Incidents without feedback");
  const text = "Learns from incidents marked right or wrong. It takes effect only if it is no worse on clips held out.";
  poll(refresh, REFRESH_MS, signal);
  return card("Refinement", text, h("div.row", start, judge), output, list);
}
