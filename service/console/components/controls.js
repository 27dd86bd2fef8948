// Buttons, fields and forms. Whatever calls the gateway shows that it is busy, and shows its error.

import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "./icon.js";
import { failure } from "./states.js";
import { toast } from "./toasts.js";

/** Runs `action` with `control` marked busy. An error goes into `output` if there is one, else into a toast. */
export async function attempt(control, action, output) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  if (output) fill(output);
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (output) fill(output, failure(error));
    else toast("bad", capital(error.message));
  } finally {
    control.ariaBusy = null;
  }
}

/** `kind` is a list of classes: "primary", "danger", "quiet", and "write" to hide it from a read-only token. */
export function button(text, action, { kind, shape, output, ...properties } = {}) {
  const onclick = () => attempt(element, action, output);
  const spec = ["button", ...(kind?.split(" ") ?? [])].join(".");
  const element = h(spec, { type: "button", onclick, ...properties }, shape && icon(shape), text);
  return element;
}

export const iconButton = (shape, name, action, kind = "quiet write") =>
  button(null, action, { kind, shape, title: name, "aria-label": name });

export function fileButton(text, onFiles, { shape = "upload", output, ...properties } = {}) {
  const onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) attempt(opener, () => onFiles(files), output);
  };
  const input = h("input", { type: "file", hidden: true, onchange, ...properties });
  const opener = h("button", { type: "button", onclick: () => input.click() }, icon(shape), text);
  return h("span.write", opener, input);
}

export const submit = (text) => h("button.primary", { type: "submit" }, text);

export function formOf(action, output, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(event.submitter ?? event.target, action, output);
  };
  return h("form.stack", { onsubmit }, children);
}

let hints = 0;

export function field(name, control, hint) {
  const note = hint && h("small", { id: `hint-${++hints}` }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  control.ariaLabel = name;
  return h("div.field", h("label", h("span", name), control), note);
}

export const checkbox = (name, properties) => h("label.check", h("input", { type: "checkbox", ...properties }), name);

/** `options` are [value, text] pairs. */
export const select = (options, properties = {}) =>
  h(
    "select",
    properties,
    options.map(([value, text]) => h("option", { value }, text)),
  );

/** One choice among a few, shown side by side. */
export function segments(name, options, chosen, onChoose) {
  const choose = (value, pressed) => {
    for (const other of buttons) other.ariaPressed = other === pressed;
    onChoose(value);
  };
  const buttons = options.map(([value, text]) => {
    const onclick = (event) => choose(value, event.currentTarget);
    return h("button", { type: "button", "aria-pressed": value === chosen, onclick }, text);
  });
  return h("div.segments", { role: "group", "aria-label": name }, buttons);
}

/** Pressing "/" anywhere but in a field focuses it. */
export function searchBox(name, properties, signal) {
  const input = h("input", {
    type: "search",
    placeholder: name,
    "aria-label": name,
    "aria-keyshortcuts": "/",
    ...properties,
  });
  const onKey = (event) => {
    if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
    event.preventDefault();
    input.focus();
  };
  addEventListener("keydown", onKey, { signal });
  return h("div.search", icon("search"), input);
}

export const download = (text, href) => h("a.button", { href, download: "" }, icon("download"), text);
