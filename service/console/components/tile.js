// One stream on the wall.

import { get, path } from "../lib/api.js";
import { secondsAt } from "../lib/catalogue.js";
import { fill, h, setText } from "../lib/dom.js";
import { percent, position } from "../lib/format.js";
import { classTag } from "./layout.js";
import { streamScreen } from "./stream-screen.js";
import { describe, isFinished, isWatched } from "./stream-state.js";
import { GAP_S, trace } from "./trace.js";

export const SPAN_S = 60;
const MOST_SCORES = 4000;

/** `.show(stream)` updates its words. `.advance(stream, now)` also takes new scores, and redraws. */
export function tile(first) {
  const screen = streamScreen(first);
  const [name, state, lines, lead, review] = [h("b.clipped"), h("span"), h("div.lines"), h("span.clipped"), h("span")];
  const address = path`#/streams/${first.id}`;
  const element = h(
    "a.tile",
    { href: address },
    screen,
    h("div.row.spread", name, state),
    lines,
    h("footer", lead, review),
  );
  let [scores, advancedAt, whole] = [[], -Infinity, false];

  function show(stream) {
    const [tone, word] = describe(stream);
    element.stream = stream;
    element.classList.toggle("alarmed", stream.open_labels.length > 0);
    state.className = `badge ${tone}`;
    setText(state, word);
    setText(name, stream.name);
    setText(review, stream.reviewed_share == null ? "" : `${percent(stream.reviewed_share)} reviewed`);
    screen.update(stream, stream.open_labels);
  }

  function advance(stream, now) {
    show(stream);
    screen.refresh();
    advancedAt = performance.now();
    if (stream.kind === "upload" && isFinished(stream)) return void drawWhole(stream);
    const newest = stream.scores.at(-1);
    const to = stream.kind === "camera" ? secondsAt(stream, now) : Math.max(newest?.t ?? 0, SPAN_S);
    const known = scores.filter(({ t }) => t >= to - SPAN_S && t < (stream.scores[0]?.t ?? Infinity));
    scores = stream.kind === "camera" ? known.concat(stream.scores) : stream.scores;
    fill(lines, trace(scores, to - SPAN_S, to, { columns: SPAN_S }));
    fill(lead, isWatched(stream) && newest && to - newest.t < GAP_S ? highest(newest) : null);
  }

  async function drawWhole(stream) {
    if (whole) return;
    whole = true;
    const reply = await get(path`streams/${stream.id}/scores`, { limit: MOST_SCORES }).catch(() => (whole = false));
    if (!reply) return;
    const [from, to] = [reply.truncated ? reply.scores[0].t : 0, stream.duration_s ?? stream.analysed_s ?? 0];
    fill(lines, trace(reply.scores, from, to));
    fill(lead, to ? `${position(from)} to ${position(to)}` : null);
  }

  const ageS = () => Math.min(SPAN_S, (performance.now() - advancedAt) / 1000);

  /** How many seconds of scores it lacks. */
  function wantedS() {
    if (first.kind === "upload") return whole ? 0 : SPAN_S;
    return Math.min(SPAN_S, ageS() + GAP_S);
  }

  return Object.assign(element, { show, advance, ageS, wantedS });
}

function highest({ classes }) {
  const [top] = Object.entries(classes).sort((a, b) => b[1] - a[1]);
  return top && [h("b", percent(top[1])), " ", classTag(top[0])];
}
