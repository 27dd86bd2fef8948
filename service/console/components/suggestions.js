// Entries from prose or from an example. What was understood is shown before it reaches the lists.

import { form, post, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { mountComponent } from "../ui/html.js";
import { Proposal } from "../ui/proposal.js";
import { button, fileButton } from "./controls.js";
import { card } from "./layout.js";
import { notice, waiting } from "./states.js";

const SIDES = ["abnormal", "normal"];
const EXAMPLE = "Staff may use the side door. Tell me if anyone climbs the fence or a forklift gets near a person.";

/** `onUse(lists, replace)` gets the entries that the operator ticked, with their conditions. */
export function suggestions(onUse, streamId, signal) {
  const text = h("textarea", { rows: 3, placeholder: EXAMPLE, "aria-label": "Definitions in your own words" });
  const output = h("div.stack");

  async function understand() {
    if (!text.value.trim()) throw new Error("write a sentence or a list first.");
    fill(output, waiting("Reading… Prose can take a minute on a small machine."));
    const address = withQuery("definitions/understand", { partial: true, stream: streamId });
    offer("What was understood", await post(address, text.value, { signal }), true);
  }

  const example =
    (side) =>
    async ([file]) => {
      fill(output, waiting(`Looking at ${file.name}…`));
      const { entries } = await post("definitions/examples", form({ side, file }), { signal });
      if (entries.length) offer(`Seen in ${file.name}`, { [side]: entries }, false);
      else fill(output, notice("warn", "Nothing could be proposed from that example."));
    };

  function offer(title, reply, canReplace) {
    const onAccept = (lists, replace) => {
      onUse(lists, replace);
      fill(output);
    };
    fill(output, mountComponent(Proposal, { title, reply, canReplace, onAccept }));
  }

  const examples = SIDES.map((side) =>
    fileButton(`${capital(side)} example`, example(side), { accept: "image/*,video/*", output }),
  );
  const hint = "Write prose, paste a list, or give a picture or a video as an example.";
  const actions = h("div.row", button("Read it", understand, { output }), examples);
  return h("div.write", card("In your own words", hint, text, actions, output));
}
