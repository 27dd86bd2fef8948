// @ts-check
// What is shown below an entry: its conditions as a summary and as fields, and its warnings.

import { scheduleEditor } from "../components/schedule-editor.js";
import { capital } from "../lib/format.js";
import { useLayoutEffect, useMemo, useState } from "../vendor/hooks.js";
import { describeConditions } from "./conditions-summary.js";
import { openDrawingDialog } from "./drawing-dialog.js";
import { Button, Checkbox, ErrorMessage, SelectField, TextField } from "./fields.js";
import { DomElement, html } from "./html.js";

/**
 * @import { Conditions, FieldError, Schedule, Side, Stream } from "./types.js"
 * @import { ConditionsDraft } from "./conditions-draft.js"
 */

const TRIGGERS = [
  ["presence", "Is present"],
  ["entry", "Enters"],
  ["unattended", "Is left unattended"],
];
const DIRECTIONS = [
  ["any", "Either"],
  ["forward", "Forward, with the arrow"],
  ["backward", "Backward"],
];

/** @param {string} text */
const formatSentence = (text) => capital(text).replace(/[^.?]$/, "$&.");

/**
 * The gateway reports min_count > max_count without a field.
 * @param {FieldError} error
 */
const locateCountError = (error) =>
  !error.loc.length && error.msg.includes("max_count") ? { ...error, loc: ["max_count"] } : error;

/** @param {FieldError} error */
function describeError({ loc, msg, type }) {
  if (loc[0] === "max_count" && type === "value_error") return "This must not be less than the minimum count.";
  if (type === "string_pattern_mismatch") return "Enter at least one word.";
  if (loc.at(-1) === "days") return "Choose at least one day for each period.";
  if (loc.at(-1) === "timezone") return "Enter a time zone from the list, such as Europe/Oslo.";
  if (type === "time_parsing") return "Enter a start and an end for each period.";
  if (type === "int_from_float") return "Enter a whole number.";
  return formatSentence(msg.replace(/^Value error, /, "").replace(/^(Input|String|List) should/, "This must"));
}

/**
 * `streams` are those that the entry applies to. `onShapeSaved` is called after a region or line is drawn on one.
 * @param {{ entry: string, side: Side, draft: ConditionsDraft, streams: Stream[], onShapeSaved: () => void }} props
 */
export function EntryConditions({ entry, side, draft, streams, onShapeSaved }) {
  const [isOpen, setOpen] = useState(false);
  const conditions = draft.getConditions(side, entry);
  const errors = draft.getErrors(entry).map(locateCountError);
  useLayoutEffect(() => {
    if (errors.length) setOpen(true);
  }, [errors.length]);
  if (!conditions) return null;

  /** @param {Partial<Conditions>} changes */
  const onChange = (changes) => draft.setConditions(side, entry, { ...conditions, ...changes });
  /** @param {{ currentTarget: HTMLDetailsElement }} event */
  const handleToggle = ({ currentTarget }) => setOpen(currentTarget.open);
  const drawShape = () => openDrawingDialog({ conditions, streams, onSaved: onShapeSaved });
  return html`
    <details open=${isOpen} onToggle=${handleToggle}>
      <summary>${describeConditions(conditions)}</summary>
      ${
        isOpen &&
        html`<div class="stack" role="group" aria-label="Conditions of “${entry}”">
        <${ConditionFields} ...${{ side, conditions, errors, streams, onChange }} />
        <div class="write"><${Button} iconName="undo" action=${() => draft.deriveConditions(side, entry)}>Derive from the text<//></div>
      </div>`
      }
    </details>
    ${draft.getWarnings(entry).map(
      ({ code, message }) => html`<div class="notice warn row" role="status">
      <span class="grow">${formatSentence(message)}</span>
      ${code === "undefined_region" && html`<${Button} class="write" action=${drawShape}>Draw it<//>`}
    </div>`,
    )}`;
}

/** @param {{ side: Side, conditions: Conditions, errors: FieldError[], streams: Stream[], onChange: (changes: Partial<Conditions>) => void }} props */
function ConditionFields({ side, conditions, errors, streams, onChange }) {
  /** @param {keyof Conditions} [name] Without it, the error concerns several fields. */
  const getError = (name) => errors.filter(({ loc }) => loc[0] === name).map(describeError)[0];
  /** @type {(name: keyof Conditions, parse?: (text: string) => unknown) => object} */
  const bindField = (name, parse = String) => ({
    value: conditions[name],
    error: getError(name),
    onChange: (/** @type {string} */ text) => onChange({ [name]: parse(text) }),
  });
  /** @param {keyof Conditions} name */
  const bindNumber = (name) => ({ type: "number", min: 0, ...bindField(name, (text) => (text ? Number(text) : null)) });
  /** @type {(name: "region" | "line") => object} */
  const bindShapeName = (name) => ({
    options: [...new Set(streams.flatMap(({ rules }) => Object.keys(rules[`${name}s`])))],
    ...bindField(name, (text) => text.trim() || null),
  });
  /** @param {string} text */
  const parseObjects = (text) =>
    text
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean);

  const abnormalFields = html`
    <${TextField} label="Objects" hint="Detector classes, such as: person, car. With none, the whole scene is scored."
      ...${bindField("objects", parseObjects)} value=${conditions.objects.join(", ")} />
    <${Checkbox} label="An object must also look like the subject" checked=${conditions.match_subject}
      onChange=${(/** @type {boolean} */ match_subject) => onChange({ match_subject })} />
    <div class="condition-fields">
      <${SelectField} label="Trigger" options=${TRIGGERS} ...${bindField("trigger")} />
      <${TextField} label="Region" placeholder="Anywhere" ...${bindShapeName("region")} />
      <${TextField} label="Line" placeholder="None" ...${bindShapeName("line")} />
      <${SelectField} label="Direction" options=${DIRECTIONS} ...${bindField("direction")} />
      <${TextField} label="Minimum count" ...${bindNumber("min_count")} />
      <${TextField} label="Maximum count" ...${bindNumber("max_count")} />
      <${TextField} label="Duration (s)" step="any" ...${bindNumber("min_duration_s")} />
    </div>`;
  return html`
    <${TextField} label="Subject" hint="What is looked for, without the words that other fields replace." ...${bindField("subject")} />
    ${side === "abnormal" && abnormalFields}
    <${ErrorMessage} message=${getError()} />
    <${ScheduleField} schedule=${conditions.schedule} error=${getError("schedule")}
      onChange=${(/** @type {Schedule | null} */ schedule) => onChange({ schedule })} />`;
}

/**
 * Adapts `scheduleEditor`, which mutates its argument and has no change callback.
 * @param {{ schedule: Schedule | null, error?: string, onChange: (schedule: Schedule | null) => void }} props
 */
function ScheduleField({ schedule, error, onChange }) {
  const editorState = useMemo(() => ({ schedule: structuredClone(schedule), revision: 0 }), []);
  const isCurrent = () => JSON.stringify(editorState.schedule) === JSON.stringify(schedule);
  if (!isCurrent())
    Object.assign(editorState, { schedule: structuredClone(schedule), revision: editorState.revision + 1 });
  const reportChange = () => isCurrent() || onChange(structuredClone(editorState.schedule));
  return html`<fieldset onInput=${reportChange} onClick=${reportChange}>
    <legend>Hours</legend>
    <${DomElement} key=${editorState.revision} create=${() => scheduleEditor(editorState)} />
    <${ErrorMessage} message=${error} />
  </fieldset>`;
}
