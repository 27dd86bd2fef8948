// The alert socket. It reconnects by itself, and asks for what it missed.

import { withQuery } from "./api.js";
import { sleep } from "./poll.js";

const RETRY_MS = [500, 1000, 2000, 5000];
const bus = new EventTarget();

/** Calls `listener(event)` for the gateway's events whose type starts with `prefix`, and for `replay.expired`. */
export function onEvent(prefix, listener, signal) {
  const wanted = ({ type }) => type.startsWith(prefix) || type === "replay.expired";
  bus.addEventListener("event", ({ detail }) => wanted(detail) && listener(detail), { signal });
}

/** Follows the events after the one named `after`. `onLink(connected)` hears of each change of the connection. */
export class AlertSocket {
  #after;
  #stuckAt = null;
  #hangUp = () => {};

  constructor(after, onLink, signal) {
    this.#after = after;
    signal.addEventListener("abort", () => this.#hangUp());
    this.#run(onLink, signal);
  }

  /** A socket can die with no word, as when a laptop sleeps. One that is behind twice at the same event is replaced. */
  compare(newest) {
    const behind = newest !== this.#after;
    if (behind && this.#stuckAt === this.#after) this.#hangUp();
    this.#stuckAt = behind && this.#stuckAt !== this.#after ? this.#after : null;
  }

  async #run(onLink, signal) {
    for (let failures = 0; !signal.aborted; failures++) {
      const address = new URL(withQuery("alerts", { after: this.#after }), location.href);
      address.protocol = address.protocol.replace("http", "ws");
      const socket = new WebSocket(address);
      socket.onopen = () => {
        failures = 0;
        onLink(true);
      };
      socket.onmessage = ({ data }) => {
        const detail = JSON.parse(data);
        this.#after = detail.id;
        bus.dispatchEvent(new CustomEvent("event", { detail }));
      };
      await new Promise((resolve) => (socket.onclose = this.#hangUp = resolve));
      socket.close();
      onLink(false);
      await sleep(RETRY_MS[failures] ?? RETRY_MS.at(-1), signal);
    }
  }
}
