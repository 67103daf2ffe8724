// One field per declared setting. Values are sent as typed, and the server parses them.

import { ApiError, findFieldError, getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createElement } from "../core/dom.js";
import { ENV_PREFIX, encodeEnvValue } from "../core/env-arguments.js";
import { formatSetting } from "../core/format.js";

import { state } from "../core/store.js";
import { createField } from "../ui/controls.js";

/**
 * @param {string} name
 * @param {Setting} setting
 */
function createSettingField(name, setting) {
  const { kind, choices = [] } = setting;
  const control =
    kind === "choice"
      ? createElement(
          "select",
          { name },
          choices.map((choice) => createElement("option", {}, choice)),
        )
      : createElement("input", {
          name,
          type: kind === "boolean" ? "checkbox" : "text",
          autocomplete: "off",
          spellcheck: "false",
        });
  const checkboxInput = control instanceof HTMLInputElement && kind === "boolean" ? control : null;
  if (kind === "keywords") control.setAttribute("placeholder", '{"name": 1.5}');
  if (kind === "layers" || kind === "wrappers") control.setAttribute("placeholder", "none");
  const { element, setError } = createField(setting.label, control, setting.help);
  const unusedReason = createElement("p", { class: "hint setting-unused" });
  element.classList.add("setting", `setting-${kind}`);
  const isEnvArgument = name.startsWith(ENV_PREFIX);
  element.firstChild?.after(createElement("code", {}, isEnvArgument ? "env_kwargs" : name));
  element.append(unusedReason);
  control.addEventListener("input", () => setError(null));

  const getText = () => (checkboxInput ? `${checkboxInput.checked}` : control.value.trim());
  return {
    element,
    control,
    setError,
    getText,
    /** @returns {unknown} */
    read() {
      if (isEnvArgument) return encodeEnvValue(setting, getText());
      if (kind !== "keywords" && !getText().startsWith("{")) return getText();
      try {
        return JSON.parse(getText() || "{}");
      } catch {
        const message = 'must be JSON, with names in double quotes, such as {"gravity": -9.8}.';
        throw new ApiError(422, {
          detail: `${name}: ${message}`,
          problems: [{ field: name, message, code: "invalid" }],
        });
      }
    },
    /** @param {unknown} value */
    show(value) {
      if (checkboxInput) checkboxInput.checked = Boolean(value);
      else control.value = formatSetting(value).replace(/^\{\}$/, "");
      setError(null);
    },
    /** @param {string | undefined} reason */
    showUnusedReason(reason) {
      unusedReason.textContent = reason ?? "";
    },
  };
}

/**
 * Creates a form with one field per setting.
 * @param {string[]} names The settings to show.
 * @param {Record<string, unknown>} initial The initial values, by setting name.
 * @param {boolean} grouped Whether to show group headings.
 * @param {Record<string, Setting>} [envSettings] Declarations of `env_kwargs.NAME` fields.
 */
export function createSettingsForm(names, initial, grouped, envSettings = {}) {
  const settings = { ...state.declarations.settings, ...envSettings };
  const fields = new Map(names.map((name) => [name, createSettingField(name, settings[name])]));
  /** @type {Map<string, string>} */
  const baselineTexts = new Map();
  /** @param {string} name */
  const isChanged = (name) => fields.get(name)?.getText() !== baselineTexts.get(name);

  let loadedMethod = "";
  const loadMethodUsage = coalesceCalls(async () => {
    const [estimator, objective] = ["estimator", "objective"].map((name) =>
      fields.get(name)?.getText(),
    );
    if (!estimator || !objective || loadedMethod === `${estimator} ${objective}`) return;
    /** @type {Api["MethodUsage"]} */
    const usage = await getJson("/api/method", { estimator, objective });
    loadedMethod = `${estimator} ${objective}`;
    for (const [name, entry] of fields) entry.showUnusedReason(usage.unused_settings[name]);
  });
  const updateFieldStates = () => {
    loadMethodUsage();
    for (const [name, entry] of fields) {
      entry.element.classList.toggle("changed", isChanged(name));
      const [controller, values] = settings[name].requires ?? ["", []];
      const controllerText = fields.get(controller)?.getText();
      const applies = controllerText === undefined || values.includes(controllerText);
      entry.element.hidden = !applies && !entry.control.ariaInvalid;
    }
  };

  // Hidden layers that are the policy's default follow a change of policy.
  const getDefaultLayers = () =>
    state.declarations.default_net_arch[fields.get("policy")?.getText() ?? ""];
  let defaultLayers = getDefaultLayers();
  fields.get("policy")?.control.addEventListener("input", () => {
    const layersField = fields.get("net_arch");
    if (layersField?.getText() === formatSetting(defaultLayers))
      layersField.show(getDefaultLayers());
    defaultLayers = getDefaultLayers();
    baselineTexts.set("net_arch", formatSetting(defaultLayers));
  });

  /** @param {string[]} members */
  const createGrid = (members) =>
    createElement(
      "div",
      { class: "settings-grid" },
      members.map((name) => fields.get(name)?.element),
    );
  const groups = [...Map.groupBy(names, (name) => settings[name].group)];
  const element = createElement(
    "div",
    { class: "settings-form", oninput: updateFieldStates },
    grouped
      ? groups.map(([group, members]) =>
          createElement(
            "fieldset",
            {},
            createElement("legend", { class: "section-label" }, group),
            createGrid(members),
          ),
        )
      : createGrid(names),
  );

  /**
   * Sets the baseline `values`, then applies `changes` and marks them as changed.
   * @param {Record<string, unknown>} values
   * @param {Record<string, unknown>} [changes]
   */
  const setValues = (values, changes = {}) => {
    for (const [name, entry] of fields) {
      entry.show(values[name]);
      baselineTexts.set(name, entry.getText());
      if (name in changes) entry.show(changes[name]);
    }
    defaultLayers = getDefaultLayers();
    if ("policy" in changes) {
      baselineTexts.set("net_arch", formatSetting(defaultLayers));
      if (!("net_arch" in changes)) fields.get("net_arch")?.show(defaultLayers);
    }
    updateFieldStates();
  };
  /** @param {string[]} selected */
  const readFields = (selected) =>
    Object.fromEntries(selected.map((name) => [name, fields.get(name)?.read()]));
  setValues(initial);

  return {
    element,
    set: setValues,
    /** Sets some fields, and keeps their baselines. @param {Record<string, unknown>} values */
    update(values) {
      for (const [name, value] of Object.entries(values)) fields.get(name)?.show(value);
      defaultLayers = getDefaultLayers();
      updateFieldStates();
    },
    values: () => readFields(names),
    changes: () => readFields(names.filter(isChanged)),
    /** @param {string} name */
    control: (name) => fields.get(name)?.control,
    /** @param {Problem[]} problems */
    showFieldErrors(problems) {
      for (const [name, entry] of fields) entry.setError(findFieldError(problems, name));
      updateFieldStates();
      [...fields.values()].find((entry) => entry.control.ariaInvalid)?.control.focus();
    },
  };
}
