import { colourOf } from "../lib/colours.js";
import { h } from "../lib/dom.js";
import { icon } from "./icon.js";

export function heading(title, { text, back, actions } = {}) {
  document.title = `${title} · Watchword`;
  return h(
    "header.heading",
    h("div.grow", back && h("a.back", { href: back[0] }, icon("back"), back[1]), h("h1", title), text && h("p", text)),
    actions && h("div.row", actions),
  );
}

export const card = (title, text, ...content) =>
  h("section.card.stack", { "aria-label": title }, h("header", h("h2", title), text && h("p", text)), content);

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** A class's phrase beside its colour. */
export const classTag = (label) => h("span.tag", { "--colour": colourOf(label) }, h("bdi", label));

/** `pairs` are [name, value]; those without a value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export const brand = () => h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "Watchword");

/** Controls that a read-only token sees but cannot change. */
export const guarded = (...content) => h("fieldset.stack", { disabled: readOnly() }, content);

export const readOnly = () => document.body.dataset.role === "reader";
