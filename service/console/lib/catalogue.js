// What there is to choose from in filters and forms.

import { get, path } from "./api.js";

/** The label of whatever departs from a camera's normal footage without matching a class. */
const UNUSUAL = "unusual";

export const definitionsAddress = (streamId) => (streamId ? path`streams/${streamId}/definitions` : "definitions");

/** Every page of a reply that has a `next` cursor. */
async function getPages(address, query, signal) {
  const page = await get(address, query, signal);
  return page.next === null ? [page] : [page, ...(await getPages(address, { ...query, cursor: page.next }, signal))];
}

const ownDefinitions = async () =>
  Object.assign({}, ...(await getPages("definitions/streams")).map(({ streams }) => streams));

export async function getDefinitionsHistory(streamId, signal) {
  const pages = await getPages("definitions/history", { stream: streamId }, signal);
  return { history: pages.flatMap(({ history }) => history) };
}

/** The labels that a stream's incidents can have; without a stream, those of every stream. */
export async function labelsOf(streamId) {
  const [first, own] = await Promise.all([get(definitionsAddress(streamId)), streamId ? {} : ownDefinitions()]);
  return [...new Set([...[first, ...Object.values(own)].flatMap(({ abnormal }) => abnormal), UNUSUAL])];
}

/** Those of the `streamChoices` that have definitions of their own. */
export async function withOwnLists(choices) {
  const own = await ownDefinitions();
  return choices.filter(([id]) => id in own);
}

/** All streams, sorted by name. */
export const getStreams = async () => (await get("streams")).streams.sort((a, b) => byName(a.name, b.name));

/** [id, name] pairs, by name. */
export const streamChoices = async () => (await getStreams()).map(({ id, name }) => [id, name]);

export const byName = new Intl.Collator([], { numeric: true }).compare;

/** A stream's scores over a span, however many replies that takes. */
export async function scoresOf(streamId, from_s, to_s, signal) {
  const { scores, truncated } = await get(path`streams/${streamId}/scores`, { from_s, to_s }, signal);
  if (!truncated) return scores;
  return (await scoresOf(streamId, from_s, scores[0].t, signal)).concat(scores.slice(1));
}

/** On a camera, `t` counts from its creation. */
export const secondsAt = (stream, when) => (Date.parse(when) - Date.parse(stream.created_at)) / 1000;
