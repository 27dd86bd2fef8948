// @ts-check
// Entries that prose or an example produced, and a question for each sentence that was not understood.

import { capital } from "../lib/format.js";
import { useState } from "../vendor/hooks.js";
import { describeConditions } from "./conditions-summary.js";
import { Button, Checkbox } from "./fields.js";
import { html } from "./html.js";

/**
 * @import { Definitions, Side, UnresolvedSentence } from "./types.js"
 * @typedef {Side | "ignore"} Answer
 */

/** @type {Side[]} */
const SIDES = ["abnormal", "normal"];
/** @type {[Answer, string][]} */
const ANSWERS = [
  ["normal", "Normal"],
  ["abnormal", "Alert"],
  ["ignore", "Ignore"],
];

/**
 * @param {object} props
 * @param {string} props.title
 * @param {Partial<Definitions> & { unresolved?: UnresolvedSentence[] }} props.reply
 * @param {boolean} props.canReplace
 * @param {(definitions: Definitions, shouldReplace: boolean) => void} props.onAccept
 */
export function Proposal({ title, reply, canReplace, onAccept }) {
  const { unresolved = [], warnings = [] } = reply;
  const conditionsByEntry = new Map(Object.entries(reply.conditions ?? {}));
  const [excludedEntries, setExcludedEntries] = useState(/** @type {string[]} */ ([]));
  const [answers, setAnswers] = useState(/** @type {(Answer | null)[]} */ (unresolved.map(() => null)));
  const hasOpenQuestion = answers.includes(null);

  /** @param {boolean} shouldReplace */
  function acceptEntries(shouldReplace) {
    const [abnormal, normal] = SIDES.map((side) => [
      ...(reply[side] ?? []).filter((entry) => !excludedEntries.includes(entry)),
      ...unresolved.filter((_, index) => answers[index] === side).map(({ text }) => text),
    ]);
    const conditions = Object.fromEntries([...conditionsByEntry].filter(([entry]) => !excludedEntries.includes(entry)));
    onAccept({ abnormal, normal, conditions, warnings }, shouldReplace);
  }

  /** @param {string} entry */
  function renderEntry(entry) {
    const conditions = conditionsByEntry.get(entry);
    /** @param {boolean} isChecked */
    const handleChange = (isChecked) =>
      setExcludedEntries(isChecked ? excludedEntries.filter((other) => other !== entry) : [...excludedEntries, entry]);
    return html`
      <${Checkbox} label=${entry} checked=${!excludedEntries.includes(entry)} onChange=${handleChange} />
      ${conditions && html`<small class="entry-note">${describeConditions(conditions)}</small>`}
      ${warnings.filter(({ label }) => label === entry).map(({ message }) => html`<small class="entry-note warn">${capital(message)}</small>`)}`;
  }

  /** @type {(sentence: UnresolvedSentence, index: number) => unknown} */
  const renderQuestion = ({ text, reason }, index) => html`<fieldset>
    <legend>“${text}”</legend>
    <small>This sentence ${reason}.</small>
    <div class="segments">
      ${ANSWERS.map(([answer, label]) => html`<${Button} aria-pressed=${answers[index] === answer} action=${() => setAnswers(answers.with(index, answer))}>${label}<//>`)}
    </div>
  </fieldset>`;

  const groups = SIDES.filter((side) => reply[side]?.length).map(
    (side) => html`<fieldset><legend>${capital(side)}</legend>${reply[side]?.map(renderEntry)}</fieldset>`,
  );
  return html`<div class="notice info stack" role="status">
    ${groups.length > 0 && html`<h3>${title}</h3><div class="pair">${groups}</div>`}
    ${unresolved.length > 0 && html`<h3>What should each of these sentences mean?</h3>${unresolved.map(renderQuestion)}`}
    <div class="row">
      <${Button} class="primary" disabled=${hasOpenQuestion} action=${() => acceptEntries(false)}>Add to the lists<//>
      ${canReplace && html`<${Button} disabled=${hasOpenQuestion} action=${() => acceptEntries(true)}>Replace the lists<//>`}
    </div>
  </div>`;
}
