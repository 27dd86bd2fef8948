// @ts-check
// Labelled form controls, each with an optional hint and validation error.

import { attempt } from "../components/controls.js";
import { icon } from "../components/icon.js";
import { useId, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { DomElement, html } from "./html.js";

/**
 * @typedef {{ label: string, hint?: string, error?: string }} FieldProps
 * @typedef {import("preact").ComponentChildren} Children
 * @typedef {{ currentTarget: HTMLInputElement }} ControlEvent
 */

/** @param {{ message?: string, id?: string }} props */
export const ErrorMessage = ({ message, id }) =>
  message && html`<small class="error" role="alert" id=${id}>${message}</small>`;

/** @param {FieldProps & { renderControl: (attributes: object) => Children }} props */
function Field({ label, hint, error, renderControl }) {
  const noteId = useId();
  const attributes = {
    "aria-label": label,
    "aria-invalid": Boolean(error),
    "aria-describedby": error || hint ? noteId : undefined,
  };
  return html`<div class="field">
    <label><span>${label}</span>${renderControl(attributes)}</label>
    <${ErrorMessage} message=${error} id=${noteId} />
    ${!error && hint && html`<small id=${noteId}>${hint}</small>`}
  </div>`;
}

/**
 * Keeps the typed text until blur, so that a parsed `value` does not overwrite "1.0" or "car, ".
 * `error` also blocks the submission of the enclosing form.
 * @param {FieldProps & { value: string | number | null, onChange: (text: string) => void, options?: string[] }} props
 */
export function TextField({ label, hint, error, value, onChange, options, ...inputAttributes }) {
  const [typedText, setTypedText] = useState(/** @type {string | null} */ (null));
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const listId = useId();
  useLayoutEffect(() => input.current?.setCustomValidity(error ?? ""), [error]);
  /** @param {ControlEvent} event */
  const handleInput = ({ currentTarget }) => {
    setTypedText(currentTarget.value);
    onChange(currentTarget.value);
  };
  /** @param {object} attributes */
  const renderControl = (attributes) => html`
    <input ...${attributes} ...${inputAttributes} ref=${input} list=${options && listId}
      value=${typedText ?? value ?? ""} onInput=${handleInput} onBlur=${() => setTypedText(null)} />
    ${options && html`<datalist id=${listId}>${options.map((option) => html`<option value=${option} />`)}</datalist>`}`;
  return html`<${Field} ...${{ label, hint, error, renderControl }} />`;
}

/** @param {FieldProps & { value: string, onChange: (value: string) => void, options: [string, string][] }} props */
export function SelectField({ value, onChange, options, ...fieldProps }) {
  /** @param {ControlEvent} event */
  const handleChange = ({ currentTarget }) => onChange(currentTarget.value);
  /** @param {object} attributes */
  const renderControl = (attributes) => html`
    <select ...${attributes} value=${value} onChange=${handleChange}>
      ${options.map(([optionValue, text]) => html`<option value=${optionValue}>${text}</option>`)}
    </select>`;
  return html`<${Field} ...${fieldProps} renderControl=${renderControl} />`;
}

/** @param {{ label: string, checked: boolean, onChange: (checked: boolean) => void }} props */
export function Checkbox({ label, checked, onChange }) {
  /** @param {ControlEvent} event */
  const handleChange = ({ currentTarget }) => onChange(currentTarget.checked);
  return html`<label class="check"><input type="checkbox" checked=${checked} onChange=${handleChange} />${label}</label>`;
}

/**
 * Is marked busy while `action` runs, and reports its error in a toast.
 * @param {{ action: () => unknown, iconName?: string, children?: Children }} props
 */
export function Button({ action, iconName, children, ...attributes }) {
  /** @param {MouseEvent} event */
  const handleClick = (event) => attempt(event.currentTarget, action);
  return html`<button type="button" ...${attributes} onClick=${handleClick}>
    ${iconName && html`<${DomElement} create=${() => icon(iconName)} />`}${children}
  </button>`;
}
