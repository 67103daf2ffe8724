// Buttons, selects and labelled fields. `help` is a control's one-sentence description.

import { createElement, generateId } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { createIcon } from "./icons.js";

/**
 * Creates a button. It ignores clicks while a promise from `onClick` is pending. An uncaught
 * ApiError is shown as a toast.
 * @param {string} label The visible text or accessible name.
 * @param {(event: MouseEvent) => unknown} onClick The click handler.
 * @param {object} [options]
 * @param {string} [options.help] The tooltip.
 * @param {import("./icons.js").IconName} [options.icon] Shown before the label.
 * @param {boolean} [options.iconOnly] Hides the label visually.
 * @param {"primary" | "danger" | "quiet"} [options.kind] The visual style.
 * @param {boolean} [options.small] Uses the compact size.
 * @param {boolean} [options.requiresControl] Hides it from a read-only link.
 */
export function createButton(label, onClick, options = {}) {
  const { help, iconOnly, kind, small } = options;
  /** @param {MouseEvent} event */
  const onclick = async (event) => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await onClick(event);
    } finally {
      element.ariaBusy = null;
    }
  };
  const classes = ["button", kind, small && "small", iconOnly && "icon-only"].filter(Boolean);
  if (options.requiresControl) classes.push("requires-control");
  const element = createElement(
    "button",
    { type: "button", class: classes.join(" "), title: help ?? (iconOnly && label), onclick },
    options.icon && createIcon(options.icon),
    createElement("span", { class: iconOnly ? "visually-hidden" : "button-label" }, label),
  );
  return element;
}

/**
 * @template {string} Value
 * @typedef {object} ChoiceOptions
 * @property {string} label
 * @property {string} [help]
 * @property {readonly (readonly [Value, string])[]} choices Pairs of value and label.
 * @property {Value} [value]
 * @property {(value: Value) => unknown} onChange
 */

/**
 * Creates a horizontal group of radio buttons.
 * @template {string} Value
 * @param {ChoiceOptions<Value>} options
 */
export function createSegmentedControl({ label, help, choices, value, onChange }) {
  const name = generateId();
  const inputs = choices.map(([choice]) =>
    createElement("input", {
      type: "radio",
      name,
      value: choice,
      checked: choice === value,
      onchange: () => onChange(choice),
    }),
  );
  const element = createElement(
    "div",
    { class: "segmented", role: "radiogroup", "aria-label": label, title: help },
    choices.map(([, text], index) =>
      createElement("label", {}, inputs[index], createElement("span", {}, text)),
    ),
  );
  /** @param {Value} selected */
  const setValue = (selected) => {
    for (const input of inputs) input.checked = input.value === selected;
  };
  return { element, set: setValue };
}

/**
 * Creates a select.
 * @template {string} Value
 * @param {ChoiceOptions<Value>} options
 * @returns {HTMLSelectElement}
 */
export function createSelect({ label, help, choices, value, onChange }) {
  return createElement(
    "select",
    { "aria-label": label, title: help, onchange: (event) => onChange(event.target.value) },
    choices.map(([choice, text]) =>
      createElement("option", { value: choice, selected: choice === value }, text),
    ),
  );
}

/**
 * Creates a labelled checkbox.
 * @param {string} label The visible text or accessible name.
 * @param {boolean} checked The initial state.
 * @param {(checked: boolean) => unknown} [onChange] Called after each change by the user.
 * @param {string} [help] A one-sentence description.
 */
export function createCheckbox(label, checked, onChange, help) {
  const input = createElement("input", {
    type: "checkbox",
    checked,
    onchange: () => onChange?.(input.checked),
  });
  return {
    input,
    element: createElement("label", { class: "checkbox", title: help }, input, label),
  };
}

/**
 * Returns whether a number input holds an integer in its range. If not, shows that range on it.
 * @param {HTMLInputElement} input With `min` and `max`.
 */
export function validateInteger(input) {
  input.setCustomValidity("");
  if (input.value !== "" && input.validity.valid) return true;
  const [min, max] = [input.min, input.max].map((limit) => formatCount(Number(limit)));
  input.setCustomValidity(`Enter a whole number from ${min} to ${max}.`);
  return input.reportValidity();
}

/**
 * Wraps a form control with its label, help text and error message.
 * @param {string} label The visible text or accessible name.
 * @param {HTMLElement} control The input element.
 * @param {string} [help] A one-sentence description.
 */
export function createField(label, control, help) {
  control.id ||= generateId();
  const error = createElement("p", { class: "field-error", id: generateId() });
  const hint = createElement("p", { class: "hint", id: generateId() }, help);
  control.setAttribute("aria-describedby", `${error.id} ${hint.id}`);
  const element = createElement(
    "div",
    { class: "field" },
    createElement("label", { for: control.id }, label),
    control,
    error,
    hint,
  );
  /** @param {string | null} message */
  const setError = (message) => {
    // A problem's message continues its field's name. Other messages may start with an identifier.
    error.textContent =
      message?.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()) ?? null;
    control.ariaInvalid = message ? "true" : null;
  };
  return { element, setError };
}
