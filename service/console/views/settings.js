// When, where and how keenly one stream is watched.

import { sourceFields } from "../components/camera-form.js";
import { button, field, formOf } from "../components/controls.js";
import { confirmThen } from "../components/dialog.js";
import { card, guarded, heading } from "../components/layout.js";
import { savebar } from "../components/savebar.js";
import { scheduleEditor } from "../components/schedule-editor.js";
import { sensitivityEditor } from "../components/sensitivity-editor.js";
import { toast } from "../components/toasts.js";
import { get, path, remove } from "../lib/api.js";
import { labelsOf } from "../lib/catalogue.js";
import { createPatcher, getChanges } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { go, guard } from "../lib/router.js";
import { GeometryEditor } from "../ui/geometry-editor.js";
import { mountComponent } from "../ui/html.js";

export async function settingsView({ id, signal }) {
  const address = path`streams/${id}`;
  const [stream, labels] = await Promise.all([get(address, {}, signal), labelsOf(id)]);
  const rules = structuredClone(stream.rules);
  const name = h("input", { value: stream.name, required: true });
  const source = stream.kind === "camera" && sourceFields(stream.url);
  const read = () => ({ name: name.value, rules, ...(source && source.read()) });
  const output = h("div");
  let saved = JSON.stringify(read());

  function leave(to, message) {
    saved = JSON.stringify(read());
    toast("good", message);
    go(to);
  }

  const secretFields = ["url", "username", "password"];
  const patchStream = createPatcher(address, stream, { secretFields, nestedFields: ["rules"] });

  async function save() {
    const changes = { ...getChanges(stream, { name: name.value }), ...(source && source.read()) };
    await patchStream({ ...changes, rules: getChanges(stream.rules, rules) });
    leave(address, "Settings saved.");
  }

  const drop = () =>
    confirmThen(
      "Delete this stream?",
      `“${stream.name}” and its scores will be gone. Its incidents stay.`,
      "Delete",
      () => remove(address).then(() => leave("", "Stream deleted.")),
    );

  const geometry = mountComponent(GeometryEditor, { stream, onChange: (changes) => Object.assign(rules, changes) });
  const own = h("a", { href: path`#/definitions/${id}` }, "Choose its classes under Definitions");
  const columns = h(
    "div.pair.wide.top",
    h(
      "div.stack",
      card(
        "Areas and lines",
        "If there are zones, only they are watched. Masks are never watched. Definitions name regions and lines.",
        geometry,
      ),
      source && card("Schedule", "No incident opens outside it.", scheduleEditor(rules)),
    ),
    h(
      "div.stack",
      card(source ? "Camera" : "Video", null, field("Name", name), source),
      card(
        "Sensitivity",
        "Higher finds more, with more false alerts. A minimum duration ignores brief events.",
        sensitivityEditor(rules, labels),
        own,
      ),
    ),
  );

  guard(() => JSON.stringify(read()) !== saved);
  const summary = h("small.grow", source ? "Applies with no restart." : "New rules scan the video again. Feedback stays.");
  const actions = button("Delete stream", drop, { kind: "danger write", shape: "trash" });
  return [
    heading("Settings", { back: [`#/${address}`, stream.name], actions }),
    formOf(save, output, guarded(columns), savebar(summary, output, h("a.button", { href: `#/${address}` }, "Cancel"))),
  ];
}
