// Videos on their way up, one at a time. They go on while other views are open.

import { form, upload } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, capital } from "../lib/format.js";
import { iconButton } from "./controls.js";
import { notice } from "./states.js";

export const uploads = h("ul.stack.tight", { "aria-label": "Uploads" });

let queue = Promise.resolve();
const dropHandlers = new Set();

addEventListener("beforeunload", (event) => uploads.querySelector("progress") && event.preventDefault());

/** `formFields` are sent with each file. */
export function sendVideos(files, onSent, formFields = {}) {
  for (const file of files) {
    const cancelled = new AbortController();
    const progress = h("progress", { max: 1, value: 0, "aria-label": `Share of ${file.name} sent` });
    const cancel = () => {
      cancelled.abort();
      row.remove();
    };
    const body = h("div.grow", h("div.clipped", h("bdi", file.name), h("small", ` ${bytes(file.size)}`)), progress);
    const row = h("li.card.row.spread.upload", body, iconButton("close", `Cancel ${file.name}`, cancel));
    const send = async () => {
      cancelled.signal.throwIfAborted();
      const data = form({ ...formFields, file });
      await upload("streams", data, (share) => (progress.value = share), cancelled.signal);
      row.remove();
      onSent();
    };
    const fail = (error) => fill(body, notice("bad", h("b", file.name), ` was not added. ${capital(error.message)}`));
    uploads.append(row);
    queue = queue.then(send).catch(fail);
  }
}

/** Until `signal` aborts, files dropped anywhere on the page go to `onFiles`, unless a later call takes them. */
export function acceptDrops(onFiles, signal) {
  dropHandlers.add(onFiles);
  signal.addEventListener("abort", () => dropHandlers.delete(onFiles));
  const highlight = (on) => document.body.classList.toggle("dropping", on);
  const listen = (type, act) => {
    const listener = (event) => {
      if (!event.dataTransfer.types.includes("Files") || onFiles !== [...dropHandlers].at(-1)) return;
      event.preventDefault();
      act(event);
    };
    addEventListener(type, listener, { signal });
  };
  listen("dragover", () => highlight(true));
  listen("dragleave", (event) => highlight(Boolean(event.relatedTarget)));
  listen("drop", (event) => {
    event.stopImmediatePropagation();
    highlight(false);
    onFiles([...event.dataTransfer.files]);
  });
}
