// What stands in for content that is empty, on its way or failed.

import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "./icon.js";

export const empty = (shape, title, text, ...actions) =>
  h("div.empty", icon(shape), h("h2", title), h("p", text), h("div.row", actions));

export const waiting = (text = "Loading…") => h("p.waiting", { role: "status" }, h("span.spinner"), text);

/** `tone` is "good", "bad", "warn" or "info". */
export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, content);

export const failure = (error) => notice("bad", capital(error.message));

/** An element that shows what `build` resolves to, or its error with a way to try again. */
export function loaded(build) {
  const holder = h("div.stack");
  let latest = 0;
  holder.reload = async () => {
    const turn = ++latest;
    if (!holder.hasChildNodes()) fill(holder, waiting());
    const content = await build().catch((error) => {
      const retry = h("button", { type: "button", onclick: () => fill(holder).reload() }, "Try again");
      return empty("alert", "This could not be loaded", capital(error.message), retry);
    });
    if (turn === latest) fill(holder, content);
  };
  holder.reload();
  return holder;
}
