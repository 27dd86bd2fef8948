// @ts-check
// An entry's conditions as one line of text.

import { capital } from "../lib/format.js";

/** @import { Conditions, Schedule } from "./types.js" */

const DAYS_PER_WEEK = 7;
const TRIGGER_TEXTS = { presence: "", entry: "entering", unattended: "left unattended" };
const alternatives = new Intl.ListFormat("en-GB", { type: "disjunction" });

/** @param {Conditions} conditions */
function describeCount({ min_count, max_count }) {
  if (max_count === 0) return "none present";
  if (min_count === null) return max_count === null ? "" : `at most ${max_count}`;
  if (max_count === null) return `at least ${min_count}`;
  return min_count === max_count ? `exactly ${min_count}` : `${min_count} to ${max_count}`;
}

/**
 * Uses the largest unit that needs no rounding.
 * @param {number} seconds
 */
function describeDuration(seconds) {
  if (seconds % 3600 === 0) return `${seconds / 3600}\u00a0h`;
  return seconds % 60 === 0 ? `${seconds / 60}\u00a0min` : `${seconds}\u00a0s`;
}

/** @param {Schedule} schedule */
function describeSchedule({ timezone, periods }) {
  const periodTexts = periods.map(({ days, start, end }) => {
    const hours =
      start.slice(0, 5) === end.slice(0, 5)
        ? `24 hours from ${start.slice(0, 5)}`
        : `${start.slice(0, 5)}–${end.slice(0, 5)}`;
    return days.length === DAYS_PER_WEEK ? hours : `${days.map(capital).join(", ")} ${hours}`;
  });
  return `${periodTexts.join("; ")} (${timezone})`;
}

/** @param {Conditions} conditions */
export function describeConditions(conditions) {
  const { subject, objects, match_subject, trigger, region, line, direction, min_duration_s, schedule } = conditions;
  const parts = [
    objects.length ? `Object: ${alternatives.format(objects)}` : `Scene: “${subject}”`,
    objects.length && match_subject && `matching “${subject}”`,
    describeCount(conditions),
    TRIGGER_TEXTS[trigger],
    region && `in “${region}”`,
    line && `crossing “${line}”${direction === "any" ? "" : ` ${direction}`}`,
    min_duration_s && `for ${describeDuration(min_duration_s)}`,
    schedule ? describeSchedule(schedule) : "at any time",
  ];
  return parts.filter(Boolean).join(" · ");
}
