import { h } from "../lib/dom.js";
import { icon } from "./icon.js";

const MOST_SHOWN = 3;
const SHOWN_MS = { good: 4000, warn: 10_000, bad: 12_000 };

export const toasts = h("div.toasts", { role: "log", "aria-label": "Messages" });

export function toast(tone, ...content) {
  const dismiss = () => element.remove();
  const close = h("button.quiet", { type: "button", "aria-label": "Dismiss", onclick: dismiss }, icon("close"));
  const element = h(`div.toast.${tone}`, h("div.grow", content), close);
  toasts.append(element);
  while (toasts.childElementCount > MOST_SHOWN) toasts.firstElementChild.remove();
  setTimeout(() => element.matches(":hover, :focus-within") || dismiss(), SHOWN_MS[tone]);
  return element;
}
