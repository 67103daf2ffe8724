// Sliders that retune the run as it trains.

import { ApiError, postJson } from "../core/api.js";
import { combineDisposers, createElement, setText } from "../core/dom.js";
import { loadTunableArguments } from "../core/env-arguments.js";
import { registerPendingEdits } from "../core/pending-edits.js";
import {
  allowsCommand,
  getCurrentNumber,
  getUnusedReason,
  hasEnded,
  isPending,
  isScheduled,
} from "../core/runs.js";
import { setState, state, watchState } from "../core/store.js";
import { createCard } from "../ui/card.js";
import { createSettingSlider } from "../ui/slider.js";
import { createEnvTarget, createToggle } from "./env-controls.js";

const PRIMARY_SETTINGS = ["clip_range", "learning_rate", "ent_coef", "n_epochs"];
const MAX_UNGROUPED_CONTROLS = 6;
const MAX_PRIMARY_ENV_ARGUMENTS = 6;
// A drag sends a retune only after it pauses for this long.
const DEBOUNCE_MS = 350;
const DEFAULT_HELP = "A change applies from the next update, and is marked on the charts.";
const READ_ONLY_HELP = "The values in the next update. A read-only link cannot change them.";
const ENDED_HELP = "This run has ended. Resume, extend or fork it to try other settings.";
const SCRIPT_ENDED_HELP = "This run has ended. Run the script again to try other settings.";
const NO_TUNABLES_HELP = "This script has no tunables. Pass tunable={…} to pposcope.attach.";

/** @typedef {import("../live/record-source.js").RecordSource} RecordSource */

/**
 * @typedef {object} RetuneTarget A setting or an environment argument, as a control retunes it.
 * @property {string} name
 * @property {string} help
 * @property {string | null} unusedReason
 * @property {(run: Run) => number | null} getValue Returns its value in the run's next update.
 * @property {(run: Run) => boolean} isPending
 * @property {(value: number | null) => unknown} encodeValue Returns the value for a request.
 * @property {(callbacks: Record<"onInput" | "onChange", (value: number | null) => void>) =>
 *   ReturnType<typeof createSettingSlider>} createControl
 */

/**
 * Creates a slider for each retunable setting and environment argument.
 * @param {RecordSource} source The run's records.
 */
export function createTuningPanel(source) {
  const { settings } = state.declarations;
  const getRun = source.run;
  const { config, script_controls: script } = getRun();
  const declaredNames = Object.keys(settings).filter(
    (name) => settings[name].retunable && (!script || script.tunables.includes(name)),
  );
  const controls = [
    ...declaredNames.map((name) => createSettingTarget(name, settings[name], getRun())),
    ...Object.entries(script?.custom_settings ?? {}).map(([name, setting]) =>
      createSettingTarget(name, setting, getRun()),
    ),
  ].map((target) => createRetuneControl(target, source));
  /** @param {string} name */
  const isPrimary = (name) =>
    PRIMARY_SETTINGS.includes(name) ||
    controls.length <= MAX_UNGROUPED_CONTROLS ||
    !declaredNames.includes(name) ||
    `${settings[name].objectives}` === config?.objective;
  /** @param {boolean} primary */
  const createSliderGroup = (primary) =>
    createElement(
      "div",
      { class: "tuning-sliders" },
      controls.filter(({ name }) => isPrimary(name) === primary).map(({ element }) => element),
    );

  const help = createElement("p", { class: "card-description tuning-help" });
  const updateHelp = () => {
    const activeControl = [":hover", ":focus-within"]
      .map((selector) => controls.find(({ element }) => element.matches(selector)))
      .find(Boolean);
    const target = activeControl?.target;
    const endedHelp =
      !state.isReadOnly && hasEnded(getRun()) && (script ? SCRIPT_ENDED_HELP : ENDED_HELP);
    const defaultHelp = state.isReadOnly ? READ_ONLY_HELP : DEFAULT_HELP;
    const text = endedHelp || (target?.unusedReason ?? target?.help ?? defaultHelp);
    setText(help, controls.length ? text : NO_TUNABLES_HELP);
  };
  const [primaryGroup, secondaryGroup] = [true, false].map(createSliderGroup);
  let isDisposed = false;
  const addEnvControls = async () => {
    const envArguments = config && !state.isReadOnly ? await loadTunableArguments(getRun().id) : [];
    if (isDisposed) return;
    const addedControls = envArguments.map((argument) =>
      createRetuneControl(createEnvTarget(argument), source),
    );
    controls.push(...addedControls);
    const primaryControls = addedControls
      .filter(({ name }) => name !== "env_kwargs.max_episode_steps")
      .slice(0, MAX_PRIMARY_ENV_ARGUMENTS);
    appendEnvControls(primaryGroup, primaryControls);
    appendEnvControls(
      secondaryGroup,
      addedControls.filter((control) => !primaryControls.includes(control)),
    );
  };
  addEnvControls();
  const element = createCard(
    { title: "Tune" },
    help,
    primaryGroup,
    createElement(
      "details",
      { class: "tuning-more", hidden: !secondaryGroup.childElementCount },
      createElement("summary", {}, "More settings"),
      secondaryGroup,
    ),
  );
  for (const type of ["pointerover", "pointerleave", "focusin", "focusout"])
    element.addEventListener(type, updateHelp);

  return {
    element,
    dispose: combineDisposers(
      watchState(() => getRun().status, updateHelp),
      () => {
        isDisposed = true;
        for (const control of controls) control.dispose();
      },
      () => setState({ draftChanges: {} }),
    ),
  };
}

/**
 * @param {HTMLElement} group
 * @param {{ element: HTMLElement }[]} controls
 */
function appendEnvControls(group, controls) {
  if (!controls.length) return;
  const heading = createElement("h3", { class: "section-label slider-heading" }, "Environment");
  group.append(heading, ...controls.map(({ element }) => element));
}

/**
 * @param {string} name
 * @param {Setting} setting
 * @param {Run} initialRun
 * @returns {RetuneTarget}
 */
function createSettingTarget(name, setting, initialRun) {
  const isBoolean = setting.kind === "boolean";
  return {
    name,
    help: setting.help,
    unusedReason: initialRun.script_controls ? null : getUnusedReason(initialRun, name),
    getValue: (run) => (isBoolean ? Number(run.current[name]) : getCurrentNumber(run, name)),
    isPending: (run) => isPending(run, name),
    encodeValue: (value) => (isBoolean ? Boolean(value) : value),
    createControl: (callbacks) =>
      isBoolean
        ? createToggle(name, setting, callbacks.onChange)
        : createSettingSlider(
            name,
            { ...callbacks, runId: initialRun.id, showsName: setting.label !== name },
            setting,
          ),
  };
}

/**
 * @param {RetuneTarget} target
 * @param {RecordSource} source
 */
function createRetuneControl(target, source) {
  const getRun = source.run;
  const { name, unusedReason } = target;
  let debounceTimer = 0;
  let requestQueue = Promise.resolve();
  /** @type {number | null | undefined} The draft, once the server has acknowledged it. */
  let accepted;

  /** @param {number | null | undefined} value */
  const setDraft = (value) => {
    const { [name]: _, ...others } = state.draftChanges;
    setState({ draftChanges: value === undefined ? others : { ...others, [name]: value } });
  };
  // With `kl_target` set, the trainer adapts `kl_coef`.
  const isAdapting = () =>
    name === "kl_coef" && !unusedReason && getRun().current.kl_target != null;

  /** @param {number | null} value */
  const sendRetune = async (value) => {
    try {
      const effectiveValue = accepted === undefined ? target.getValue(getRun()) : accepted;
      if (value !== effectiveValue || isScheduled(getRun(), name) || isAdapting())
        await postJson(`/api/runs/${getRun().id}/retune`, { [name]: target.encodeValue(value) });
      accepted = value;
      renderControl();
    } catch (failure) {
      if (!(failure instanceof ApiError)) throw failure;
      setDraft(undefined);
      renderControl();
      control.setError(failure.message);
    }
  };
  /** @param {number | null} value */
  const queueRetune = (value) => {
    clearTimeout(debounceTimer);
    debounceTimer = 0;
    setDraft(value);
    requestQueue = requestQueue.then(() => sendRetune(value));
  };
  const control = target.createControl({
    /** @param {number | null} value */
    onInput(value) {
      clearTimeout(debounceTimer);
      setDraft(value);
      debounceTimer = setTimeout(queueRetune, DEBOUNCE_MS, value);
    },
    onChange: queueRetune,
  });

  const renderControl = () => {
    const run = getRun();
    const current = target.getValue(run);
    if (accepted !== undefined && accepted === current) {
      if (state.draftChanges[name] === accepted) setDraft(undefined);
      accepted = undefined;
    }
    const hasDraft = name in state.draftChanges;
    const pending = !hasEnded(run) && (hasDraft || target.isPending(run));
    const adapted = isAdapting() && !pending ? source.latest()?.scalars[name] : undefined;
    const automaticNote = isScheduled(getRun(), name)
      ? "on a schedule"
      : adapted === undefined
        ? ""
        : "adapting";
    const applied = automaticNote ? Number((adapted ?? current)?.toPrecision(3)) : current;
    control.set(hasDraft ? state.draftChanges[name] : applied);
    control.setDisabled(Boolean(unusedReason) || !allowsCommand(run, "retune"));
    control.setNote(unusedReason ? "not used" : pending ? "pending" : automaticNote);
    control.element.classList.toggle("pending", pending);
  };
  const stopWatching = watchState(() => [getRun(), state.draftChanges[name]], renderControl);
  const flushEdits = async () => {
    await control.waitForCommit();
    if (debounceTimer) queueRetune(state.draftChanges[name]);
    await requestQueue;
  };
  const records =
    name === "kl_coef" ? [source.onChange(DEBOUNCE_MS, () => [], renderControl).dispose] : [];
  return {
    name,
    target,
    element: control.element,
    dispose: combineDisposers(
      stopWatching,
      registerPendingEdits(flushEdits),
      watchState(
        () => state.connection,
        (connection) =>
          connection === "open" &&
          control.element.querySelector("[aria-invalid]") &&
          control.reset(),
      ),
      ...records,
      () => clearTimeout(debounceTimer),
    ),
  };
}
