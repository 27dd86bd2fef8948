import { form, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { attempt, field, fileButton, formOf, submit } from "./controls.js";
import { dialog } from "./dialog.js";
import { notice } from "./states.js";
import { acceptDrops } from "./uploads.js";

const EXAMPLE = "name, url, username, password\nFront door, rtsp://192.168.1.20/stream1, admin, secret";

export const isCameraList = (file) => /\.(csv|tsv|txt|json|xlsx?)$/i.test(file.name);

/** Opens the dialog, and imports `initialFiles` at once. */
export function importCameras(onAdded, initialFiles = []) {
  dialog("Import cameras", (_, signal) => {
    const text = h("textarea", { rows: 6, required: true, spellcheck: false, wrap: "off", placeholder: EXAMPLE });
    const output = h("div");

    async function send(body) {
      const { streams, updated, skipped, ignored_columns } = await post("streams/import", body);
      const sentences = [
        `Added ${count(streams.length, "camera")}.`,
        updated.length && `Credentials updated: ${updated.join(", ")}.`,
        skipped.length && `Already there: ${skipped.join(", ")}.`,
        ignored_columns.length && `Columns not used: ${ignored_columns.join(", ")}.`,
      ];
      fill(output, notice("good", sentences.filter(Boolean).join("\n")));
      text.value = "";
      onAdded();
    }

    async function sendFiles(files) {
      if (files.length > 1) throw new Error("Import one file at a time.");
      if (files.length) await send(form({ file: files[0] }));
    }

    const hint = "CSV, .xlsx, JSON, or one address to a line. If one camera is at fault, none is added.";
    const chooser = fileButton("Choose a file", sendFiles, { output });
    const importFiles = (files) => attempt(chooser, () => sendFiles(files), output);
    acceptDrops(importFiles, signal);
    importFiles(initialFiles);
    return formOf(
      () => send(text.value),
      output,
      field("Cameras", text, hint),
      output,
      h("div.row.end", chooser, submit("Import")),
    );
  });
}
