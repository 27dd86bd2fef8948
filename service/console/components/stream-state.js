// A stream's state, in an operator's words.

import { capital, position } from "../lib/format.js";

export const HEALTH = {
  covered: "the lens seems to be covered",
  frozen: "the picture is frozen",
  turned: "the camera seems to have been turned",
};

/** Gives [tone, word, explanation]. */
export function describe(stream) {
  const { kind, state, health, error, paused } = stream;
  const reason = error ? capital(error) : "";
  if (state === "failed") return ["bad", "Failed", reason];
  if (state === "done") return error ? ["warn", "Partly read", reason] : ["plain", "Done", ""];
  if (paused) return ["plain", "Paused", "Not being watched"];
  if (state === "offline") return ["bad", "Offline", reason];
  if (state === "queued") return ["warn", "Queued", "Waiting for a worker"];
  if (kind === "upload") return ["info", "Scanning", scanned(stream)];
  if (state === "connecting") return ["info", "Connecting", ""];
  if (health !== "ok") return ["warn", capital(health), capital(HEALTH[health])];
  if (stream.overloaded) return ["warn", "Overloaded", "Some frames are being skipped"];
  return ["good", "Live", ""];
}

export const isWatched = ({ kind, state, paused }) => kind === "camera" && state === "running" && !paused;

export const isFinished = ({ state }) => state === "done" || state === "failed";

export const needsAttention = (stream) => ["bad", "warn"].includes(describe(stream)[0]);

function scanned({ analysed_s, duration_s }) {
  if (duration_s && analysed_s >= duration_s) return "Waiting for review";
  return `${position(analysed_s ?? 0)}${duration_s ? ` of ${position(duration_s)}` : ""} scanned`;
}
