// Views live in the address's fragment: #/incidents/ID?label=fall.

import { withQuery } from "./api.js";

const UNSAVED = "You have changes that are not saved. Leave without them?";

let guards = [];

export const go = (address) => location.assign(`#/${address}`);

/** Keeps a view's filters in the address, without a new history entry or a new render. */
export const remember = (address, query) => history.replaceState(null, "", `#/${withQuery(address, query)}`);

/** Asks before the current view is left while `isDirty()`. */
export const guard = (isDirty) => guards.push(isDirty);

/** Calls `show({ section, id, query, signal })` now and on each change. That signal aborts when the view is left. */
export function route(show, signal) {
  let leaving = new AbortController();
  const dirty = () => guards.some((isDirty) => isDirty());
  const render = (event) => {
    if (event && dirty() && !confirm(UNSAVED)) return history.replaceState(null, "", event.oldURL);
    leaving.abort();
    [leaving, guards] = [new AbortController(), []];
    const [address, search] = location.hash.replace(/^#\/?/, "").split("?");
    const [section, id] = address.split("/");
    const query = Object.fromEntries(new URLSearchParams(search));
    show({ section, id, query, signal: AbortSignal.any([signal, leaving.signal]) });
  };
  addEventListener("hashchange", render, { signal });
  addEventListener("beforeunload", (event) => dirty() && event.preventDefault(), { signal });
  render();
}
