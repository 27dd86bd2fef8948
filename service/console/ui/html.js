// @ts-check
// The template tag of every component, and adapters between components and the elements that lib/dom.js builds.

import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import htm from "../vendor/htm.js";
import { h, render } from "../vendor/preact.js";

/** Interpolated strings become text nodes or attribute values, never markup. */
export const html = htm.bind(h);

/**
 * Renders `component` into `container`. A later call with the same container updates its props.
 * @template {object} Props
 * @param {import("preact").FunctionComponent<Props>} component
 * @param {Props} props
 * @param {HTMLElement} container
 */
export function mountComponent(component, props, container = document.createElement("div")) {
  render(h(component, props), container);
  return container;
}

/**
 * Shows the element that `create` returns. `create` runs once: change the `key` to run it again.
 * @param {{ create: () => Node }} props
 */
export function DomElement({ create }) {
  const container = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => container.current?.replaceChildren(create()), []);
  return html`<div class="contents" ref=${container} />`;
}
