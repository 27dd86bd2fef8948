import { h } from "../lib/dom.js";
import { button, iconButton } from "./controls.js";

/** Opens a modal dialog. `build(close, signal)` gives its content; the signal aborts when it closes. */
export function dialog(title, build) {
  const closed = new AbortController();
  const close = () => element.close();
  const onclose = () => {
    closed.abort();
    element.remove();
  };
  const header = h("header.row.spread", h("h2", title), iconButton("close", "Close", close, "quiet"));
  const element = h("dialog", { "aria-label": title, onclose }, h("div.stack", header, build(close, closed.signal)));
  document.body.append(element);
  addEventListener("hashchange", close, { signal: closed.signal });
  element.showModal();
  element.querySelector("input:not([hidden]), select, textarea")?.focus();
  return element;
}

/** Asks before something that cannot be undone. */
export function confirmThen(title, text, verb, action) {
  dialog(title, (close) => {
    const output = h("div");
    const proceed = button(verb, () => action().then(close), { kind: "danger", output });
    return [h("p", text), output, h("div.row.end", button("Cancel", close), proceed)];
  });
}
