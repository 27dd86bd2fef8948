// The incidents that match some filters: paged, and kept up to date by the alert socket.

import { onEvent } from "../lib/alerts.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { coalesce, poll, sleep } from "../lib/poll.js";
import { button } from "./controls.js";
import { incidentList } from "./incident-list.js";

const CATCH_UP_MS = 400;
/** What other operators mark is not announced. */
const RECHECK_MS = 15_000;

/** `none` stands in for an empty list. Only the `kind` "full" is paged. `.incidents()` gives those shown. */
export async function incidentFeed(filters, { kind = "full", limit = 50, none, signal }) {
  const [list, element] = [incidentList(kind), h("div.stack")];
  const more = button("Show older", older);
  const fetchPage = (cursor) => get("incidents", { ...filters, limit, cursor }, signal);
  let [shown, next, paged] = [[], null, false];

  function draw() {
    list.show(shown);
    more.hidden = kind !== "full" || !next;
    if (!shown.length) fill(element, none);
    else if (!element.contains(list)) fill(element, list, more);
  }

  async function newest() {
    const page = await fetchPage();
    const joint = paged ? shown.findIndex(({ id }) => id === page.incidents.at(-1)?.id) : -1;
    if (joint < 0) [shown, next, paged] = [page.incidents, page.next, false];
    else shown = page.incidents.concat(shown.slice(joint + 1));
    draw();
  }

  async function older() {
    const [cursor, page] = [next, await fetchPage(next)];
    if (cursor !== next) return older(); // New incidents moved the end of the list meanwhile.
    [shown, next, paged] = [shown.concat(page.incidents), page.next, true];
    draw();
    list.children[shown.length - page.incidents.length]?.querySelector("a").focus({ preventScroll: true });
  }

  const catchUp = coalesce(() => newest().catch(() => {}), CATCH_UP_MS); // The banner reports an outage.
  const change = (incident) => {
    shown = shown.map((old) => (old.id === incident?.id ? incident : old));
    draw();
    catchUp();
  };
  list.addEventListener("annotated", ({ detail }) => change(detail));
  onEvent("incident.", ({ incident }) => change(incident), signal);
  await newest();
  sleep(RECHECK_MS, signal).then(() => poll(newest, RECHECK_MS, signal));
  return Object.assign(element, { incidents: () => shown });
}
