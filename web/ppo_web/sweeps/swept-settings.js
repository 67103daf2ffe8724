// The rows of the sweep and search forms, each with a setting and its values.

import { createElement, setChildren } from "../core/dom.js";
import { ENV_PREFIX } from "../core/env-arguments.js";
import { state } from "../core/store.js";
import { createButton, createField, createSelect } from "../ui/controls.js";

const SWEEP_EDITOR = {
  valuesLabel: "Values",
  addLabel: "Vary another setting",
  /** Placeholders by setting. New rows take these settings first. @type {Record<string, string>} */
  examples: {
    clip_range: "0.1, 0.2, 0.3",
    learning_rate: "1e-4, 3e-4, 1e-3",
    net_arch: "[64, 64], [256, 256]",
  },
  placeholder: "comma-separated",
};

/**
 * Creates the editable list of swept settings.
 * @param {string[]} settingNames The settings that may be varied.
 * @param {() => void} onChange Called after each change by the user.
 * @param {typeof SWEEP_EDITOR} [texts] The labels and placeholders.
 */
export function createSweptSettings(settingNames, onChange, texts = SWEEP_EDITOR) {
  let names = settingNames;
  /** @type {Set<ReturnType<typeof createRow>>} */
  const rows = new Set();
  const list = createElement("div", { class: "stack" });

  /** @param {string} name */
  function createRow(name) {
    const values = createElement("input", { type: "text", autocomplete: "off", oninput: onChange });
    const valuesField = createField(texts.valuesLabel, values);
    const updatePlaceholder = () => {
      const { help, choices, kind } = state.declarations.settings[setting.value] ?? {};
      values.placeholder =
        texts.examples[setting.value] ??
        (kind === "boolean" ? "true, false" : choices?.join(", ") || texts.placeholder);
      values.title = help ?? "";
      onChange();
    };
    const setting = createSelect({
      label: "Setting",
      choices: names.map((settingName) => [settingName, settingName]),
      value: name,
      onChange: updatePlaceholder,
    });
    const removeRow = () => {
      rows.delete(row);
      element.remove();
      addButton.focus();
      onChange();
    };
    const removeButton = createButton("Do not vary this setting", removeRow, {
      icon: "close",
      iconOnly: true,
      kind: "quiet",
    });
    const element = createElement(
      "div",
      { class: "sweep-setting" },
      createField("Setting", setting).element,
      valuesField.element,
      removeButton,
    );
    const row = { setting, values, setError: valuesField.setError };
    list.append(element);
    queueMicrotask(updatePlaceholder);
    return row;
  }

  const addRow = () => {
    const availableNames = [...Object.keys(texts.examples), ...names].filter(
      (name) => ![...rows].some(({ setting }) => setting.value === name),
    );
    const added = createRow(availableNames.find((name) => names.includes(name)) ?? names[0]);
    rows.add(added);
    return added;
  };
  const addButton = createButton(texts.addLabel, () => addRow().values.focus(), {
    icon: "plus",
    small: true,
  });
  const first = addRow();
  first.values.autofocus = true;

  return {
    element: createElement("div", { class: "stack" }, list, createElement("div", {}, addButton)),
    /** Offers an environment's arguments too. @param {string[]} argumentNames */
    setEnvArguments(argumentNames) {
      names = [...settingNames, ...argumentNames.map((name) => ENV_PREFIX + name)];
      for (const { setting } of rows) {
        const options = [...new Set([...names, setting.value])].map((name) =>
          createElement("option", { value: name, selected: name === setting.value }, name),
        );
        setChildren(setting, options);
      }
    },
    /** Skips empty rows, and concatenates rows of the same setting. */
    read() {
      /** @type {Record<string, string>} */
      const vary = {};
      for (const { setting, values } of rows) {
        const text = [vary[setting.value], values.value.trim()].filter(Boolean).join(", ");
        if (text) vary[setting.value] = text;
      }
      return vary;
    },
    /** @param {Problem[]} problems */
    showFieldErrors(problems) {
      for (const { setting, values, setError } of rows) {
        const problem = problems.find(({ field: name }) => name === setting.value && values.value);

        setError(problem ? `${problem.field} ${problem.message}` : null);
      }
    },
  };
}
