// A stream's latest picture, with its alerts and whatever is wrong with it written over it.

import { path } from "../lib/api.js";
import { h, setText } from "../lib/dom.js";
import { icon } from "./icon.js";
import { describe, isWatched } from "./stream-state.js";

/** `.update(stream, labels)` takes the labels of its open incidents; `.refresh()` fetches a newer picture. */
export function streamScreen({ id, kind, name }) {
  const [alarm, words] = [h("span.alarm.clipped"), h("span")];
  const progress = h("progress", { max: 1, "aria-label": "Share scanned" });
  const caption = h("div.caption", words, progress);
  let picture = icon(kind === "camera" ? "camera" : "film");
  let [moving, fetching, stamp, fetchedStamp] = [false, false, "", null];
  const element = h("div.screen", picture, alarm, caption);

  function update(stream, labels = []) {
    const [, , explanation] = describe(stream);
    const scanning = kind === "upload" && stream.state === "running";
    [moving, stamp] = [stream.state === "running", stream.state];
    progress.value = stream.duration_s ? stream.analysed_s / stream.duration_s : 0;
    setText(alarm, labels.join(" · "));
    setText(words, explanation);
    [caption.hidden, progress.hidden] = [!explanation, !scanning];
    element.classList.toggle("stale", kind === "camera" && !isWatched(stream));
  }

  // The new picture is decoded before it replaces the old one, so nothing flickers.
  async function refresh() {
    if (fetching || (!moving && stamp === fetchedStamp)) return;
    [fetching, fetchedStamp] = [true, stamp];
    const next = h("img", {
      alt: `Latest picture of ${name}`,
      src: `${path`streams/${id}/snapshot`}?at=${Date.now()}`,
    });
    const swap = () => {
      picture.replaceWith(next);
      picture = next;
    };
    await next.decode().then(swap, () => {}); // A stream has no picture before its first frame.
    fetching = false;
  }

  return Object.assign(element, { update, refresh });
}
