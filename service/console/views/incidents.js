import { download, searchBox, select } from "../components/controls.js";
import { incidentFeed } from "../components/incident-feed.js";
import { heading } from "../components/layout.js";
import { empty, loaded } from "../components/states.js";
import { withQuery } from "../lib/api.js";
import { labelsOf, streamChoices } from "../lib/catalogue.js";
import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { coalesce } from "../lib/poll.js";
import { remember } from "../lib/router.js";

const TYPING_MS = 200;
const STATUSES = ["confirmed", "suspected", "dismissed"].map((status) => [status, capital(status)]);
const SCORES = [50, 70, 90].map((share) => [String(share / 100), `${share}% or more`]);
const MARKS = {
  new: ["Not acknowledged", { acknowledged: false }],
  open: ["Ongoing", { open: true }],
  kept: ["Kept", { keep: true }],
  unjudged: ["No feedback yet", { feedback: false }],
  judged: ["With feedback", { feedback: true }],
};

let lastQuery = {};

/** Where an incident's page leads back to. */
export const listAddress = () => withQuery("#/incidents", lastQuery);

export async function incidentsView({ query, signal }) {
  const [streams, labels] = await Promise.all([streamChoices(), labelsOf()]);
  const exports = ["csv", "json"].map((format) => Object.assign(download(format.toUpperCase()), { format }));
  let search = new AbortController();

  const results = loaded(() => {
    search.abort();
    search = new AbortController();
    lastQuery = query;
    for (const link of exports) link.href = withQuery("incidents/export", { ...toFilters(query), format: link.format });
    return incidentFeed(toFilters(query), { none: nothing(query), signal: AbortSignal.any([signal, search.signal]) });
  });
  const reload = coalesce(() => signal.aborted || results.reload(), TYPING_MS);

  const bind = (name, title) => {
    const oninput = (event) => {
      query[name] = event.target.value;
      remember("incidents", query);
      reload();
    };
    return { value: query[name], "aria-label": title, oninput };
  };
  const choice = (name, title, any, options) => {
    const known = !query[name] || options.some(([value]) => value === query[name]);
    return select([["", any], ...options, ...(known ? [] : [[query[name], query[name]]])], bind(name, title));
  };
  const day = (name, title) => h("label.day", h("small", title), h("input", { type: "date", ...bind(name, title) }));

  const unfolded = matchMedia("(min-width: 761px)").matches;
  const days = [day("from", "From"), day("to", "To")];
  const filters = h(
    "div.filters",
    choice("stream", "Stream", "All streams", streams),
    choice(
      "label",
      "Class",
      "All classes",
      labels.map((label) => [label, label]),
    ),
    choice("status", "Status", "Any status", STATUSES),
    choice("min_score", "Score", "Any score", SCORES),
    choice(
      "mark",
      "Marks",
      "Any mark",
      Object.entries(MARKS).map(([value, [text]]) => [value, text]),
    ),
    !unfolded && days,
  );
  const words = searchBox(
    "Search in words, such as: person on the floor",
    { maxLength: 200, ...bind("q", "Search") },
    signal,
  );
  return [
    heading("Incidents", { actions: [h("small", "Export"), exports] }),
    h("div.filters", words, unfolded && days),
    unfolded ? filters : h("details", { open: isFiltered({ ...query, q: "" }) }, h("summary", "Filters"), filters),
    results,
  ];
}

const isFiltered = (query) => Object.values(query).some(Boolean);

/** Days are the browser's, from the first moment of one to the last of the other. */
function toFilters({ q, stream, label, status, min_score, mark, from, to }) {
  const instant = (day, time) => day && new Date(`${day}T${time}`).toJSON();
  const [since, until] = [instant(from, "00:00"), instant(to, "24:00")];
  return { q, stream, label, status, min_score, since, until, ...MARKS[mark]?.[1] };
}

function nothing(query) {
  if (!isFiltered(query))
    return empty("check", "No incidents so far", "When a stream shows something abnormal, it appears here at once.");
  const clear = h("a.button", { href: "#/incidents" }, "Clear the filters");
  return empty(
    "search",
    "No incident matches",
    "Every word must appear in its class, explanation, paths or stream name.",
    clear,
  );
}
