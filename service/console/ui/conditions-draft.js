// @ts-check
// The conditions, warnings and validation errors of the unsaved definitions, by entry.

import { post, withQuery } from "../lib/api.js";
import { sleep } from "../lib/poll.js";
import { normalizePhrase } from "./phrases.js";

/** @import { Conditions, ConditionWarning, Definitions, FieldError, Lists, Side } from "./types.js" */

const PREVIEW_DELAY_MS = 400;

/**
 * The key includes the side, because the same words give other conditions in the normal list.
 * @type {(side: Side, entry: string) => string}
 */
const buildKey = (side, entry) => `${side}:${normalizePhrase(entry)}`;

/** @param {Lists} lists */
const listKeys = (lists) =>
  /** @type {Side[]} */ (["abnormal", "normal"]).flatMap((side) =>
    lists[side].map((entry) => ({ entry, key: buildKey(side, entry) })),
  );

/** @param {Definitions} definitions */
function indexConditions(definitions) {
  const conditionsByEntry = new Map(Object.entries(definitions.conditions ?? {}));
  return new Map(listKeys(definitions).map(({ entry, key }) => [key, conditionsByEntry.get(entry)]));
}

/** @type {(left: unknown, right: string) => boolean} */
const isSameEntry = (left, right) => normalizePhrase(String(left)) === normalizePhrase(right);

/** Dispatches "edit" when the user changes conditions, and "update" when anything that is displayed changes. */
export class ConditionsDraft extends EventTarget {
  /** @type {Map<string, Conditions | undefined>} Saved or edited. An entry whose text or side has changed has none. */
  #given = new Map();
  /** @type {Map<string, Conditions | undefined>} From the latest preview. They are displayed but not sent. */
  #derived = new Map();
  /** @type {ConditionWarning[]} */
  #warnings = [];
  /** @type {FieldError[]} */
  #errors = [];
  #previewController = new AbortController();
  #previewUrl;
  #signal;

  /**
   * @param {string | undefined} streamId
   * @param {AbortSignal} signal
   */
  constructor(streamId, signal) {
    super();
    this.#previewUrl = withQuery("definitions/understand", { stream: streamId });
    this.#signal = signal;
  }

  /**
   * @param {Side} side
   * @param {string} entry
   */
  getConditions(side, entry) {
    return this.#given.get(buildKey(side, entry)) ?? this.#derived.get(buildKey(side, entry));
  }

  /** @param {string} entry */
  getWarnings(entry) {
    return this.#warnings.filter(({ label }) => isSameEntry(label, entry));
  }

  /**
   * Returns the errors of `entry`, with each `loc` relative to its conditions.
   * @param {string} entry
   */
  getErrors(entry) {
    return this.#errors
      .filter(({ loc }) => loc[1] === "conditions" && isSameEntry(loc[2], entry))
      .map((error) => ({ ...error, loc: error.loc.slice(3) }));
  }

  /**
   * Returns `lists` with their given conditions, as a request body.
   * @param {Lists} lists
   */
  buildDefinitions(lists) {
    const pairs = listKeys(lists).map(({ entry, key }) => [entry, this.#given.get(key)]);
    return { ...lists, conditions: Object.fromEntries(pairs.filter(([, conditions]) => conditions)) };
  }

  /** @param {Definitions} definitions */
  load(definitions) {
    this.#previewController.abort();
    this.#given = indexConditions(definitions);
    this.#warnings = definitions.warnings ?? [];
    this.#errors = [];
  }

  /**
   * @param {Side} side
   * @param {string} entry
   * @param {Conditions} conditions
   */
  setConditions(side, entry, conditions) {
    this.#given.set(buildKey(side, entry), conditions);
    this.#errors = this.#errors.filter(({ loc }) => !isSameEntry(loc[2], entry));
    this.dispatchEvent(new Event("edit"));
  }

  /**
   * Replaces the conditions of `entry` with those that its text gives.
   * @param {Side} side
   * @param {string} entry
   */
  async deriveConditions(side, entry) {
    const { conditions } = await post(this.#previewUrl, { [side]: [entry] }, { signal: this.#signal });
    this.setConditions(side, entry, Object.values(conditions)[0]);
  }

  /** @param {FieldError[]} errors */
  setErrors(errors) {
    this.#errors = errors;
    this.dispatchEvent(new Event("update"));
  }

  /**
   * Fetches the derived conditions and the warnings of `lists`, unless another call follows within PREVIEW_DELAY_MS.
   * @param {Lists} lists
   */
  async requestPreview(lists) {
    this.#previewController.abort();
    this.#previewController = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#previewController.signal]);
    await sleep(PREVIEW_DELAY_MS, signal);
    try {
      /** @type {Required<Definitions>} */
      const preview = await post(this.#previewUrl, this.buildDefinitions(lists), { signal });
      this.#derived = indexConditions(preview);
      this.#warnings = preview.warnings;
      this.setErrors([]);
    } catch (error) {
      // An error that concerns no field is reported when the user saves.
      if (!signal.aborted) this.setErrors(/** @type {{ fieldErrors?: FieldError[] }} */ (error).fieldErrors ?? []);
    }
  }
}
