// The fork dialog. An optional control fork, without the changes, isolates their effect.

import { createPaceSelect } from "../commands/pace.js";
import { deleteRuns } from "../commands/run-commands.js";
import { ApiError, getJson, postJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createElement } from "../core/dom.js";
import { ENV_PREFIX, flattenEnvChanges, loadTunableArguments } from "../core/env-arguments.js";
import { formatCount } from "../core/format.js";

import { addRuns, openView, state } from "../core/store.js";
import { createCheckbox, createField, validateInteger } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { submitAtForkPoint } from "./fork-point.js";
import { describeInheritedSchedules, fetchScheduleEnds } from "./schedule-ends.js";
import { createSettingsForm } from "./settings-form.js";

/**
 * Opens the dialog that forks a run.
 * @param {object} options
 * @param {string} options.runId The parent.
 * @param {number} options.at The last update that the fork shares with its parent.
 * @param {Record<string, unknown>} [options.changes] Initial edits.
 */
export async function openForkDialog({ runId, at, changes = {} }) {
  const run = state.runs.get(runId);
  if (!run) return;
  const defaultsPath = `/api/runs/${runId}/fork-defaults`;
  const [initialDefaults, scheduleEnds, envArguments] = await Promise.all([
    /** @type {Promise<Api["ForkDefaults"]>} */ (
      getJson(defaultsPath, { at: Math.min(at, run.update) })
    ),
    fetchScheduleEnds(run),
    loadTunableArguments(runId),
  ]);
  /** @type {<T>(getValue: (argument: Api["TunableArgument"]) => T) => Record<string, T>} */
  const mapEnvArguments = (getValue) =>
    Object.fromEntries(envArguments.map((item) => [ENV_PREFIX + item.name, getValue(item)]));
  const envSettings = mapEnvArguments(({ setting }) => ({ ...setting, help: "" }));
  const initialEnvValues = mapEnvArguments((argument) => argument.initial_value ?? "");
  const form = createSettingsForm(
    [...initialDefaults.editable_settings, ...Object.keys(envSettings)],
    {},
    false,
    envSettings,
  );
  const updateInput = createElement("input", {
    type: "number",
    min: 0,
    max: run.update,
    value: initialDefaults.at,
  });
  const name = createElement("input", {
    placeholder: "Defaults to a summary of the changes",
    autocomplete: "off",
  });
  const pace = createPaceSelect(run.pace);
  let isControlEdited = false;
  const control = createCheckbox(
    "Also start a control: the same fork with no changes",
    false,
    () => {
      isControlEdited = true;
    },
  );
  const controlHint = createElement("p", { class: "hint" });
  const budgetNotice = createElement("p", { class: "notice", role: "status" });
  /** @type {string | null} */
  let budgetProblem = null;

  // Edits are tracked by name, so that one equal to an inherited value survives a change of update.
  const edits = flattenEnvChanges(changes);
  let shownAt = -1;
  /** @param {Api["ForkDefaults"]} defaults */
  const showDefaults = (defaults) => {
    budgetProblem = defaults.budget_problem;
    const notices = [defaults.budget_notice, describeInheritedSchedules(scheduleEnds, defaults)];
    budgetNotice.textContent = notices.filter(Boolean).join(" ");
    budgetNotice.hidden = !budgetNotice.textContent;
    const reason = defaults.control_needed_reason;
    controlHint.textContent =
      reason ?? "The parent serves as the control: it continues unchanged from that update.";
    if (!isControlEdited) control.input.checked = reason !== null;
    if (defaults.at === shownAt) return;
    shownAt = defaults.at;
    form.set(
      { ...initialEnvValues, ...flattenEnvChanges(defaults.settings) },
      { total_timesteps: defaults.suggested_total_timesteps, ...edits },
    );
  };
  const loadDefaults = async () => {
    const query = {
      at: updateInput.value,
      total_timesteps: `${edits.total_timesteps ?? ""}` || null,
    };
    budgetProblem = null;
    if (!query.at) return;
    try {
      showDefaults(await getJson(defaultsPath, query));
    } catch (error) {
      // Incomplete input is reported on submit, and the form keeps its values until then.
      if (!(error instanceof ApiError && error.code === "invalid_input")) throw error;
    }
  };
  const refreshDefaults = coalesceCalls(loadDefaults);
  updateInput.oninput = refreshDefaults;
  form.element.addEventListener("input", ({ target }) => {
    const { name, value, type, checked } = /** @type {HTMLInputElement} */ (target);
    edits[name] = type === "checkbox" ? checked : value;
    if (name === "total_timesteps") refreshDefaults();
  });
  showDefaults(initialDefaults);

  /** @type {(forkAt: number, signal: AbortSignal) => Promise<unknown>} */
  const submitFork = async (forkAt, signal) => {
    updateInput.valueAsNumber = forkAt;
    /** @type {(body: object) => Promise<Run>} */
    const createFork = (body) =>
      postJson(`/api/runs/${runId}/fork`, { pace: pace.read(), ...body });
    await loadDefaults();
    if (budgetProblem) {
      form.showFieldErrors([
        { field: "total_timesteps", message: budgetProblem, code: "out_of_range" },
      ]);
      return false;
    }
    const forkChanges = form.changes();
    const fork = await createFork({
      at: forkAt,
      changes: forkChanges,
      name: name.value.trim() || null,
    });
    let controlRun = run;
    try {
      const { total_timesteps } = forkChanges;
      if (control.input.checked)
        controlRun = await createFork({ at: fork.forked_at, changes: { total_timesteps } });
    } catch (error) {
      // The fork is rolled back, so that a retry uses the form's values at that time.
      await deleteRuns([fork.id]);
      throw error;
    }
    if (signal.aborted)
      return deleteRuns(controlRun === run ? [fork.id] : [fork.id, controlRun.id]);
    addRuns(fork, controlRun);
    openView("compare", {
      selectedRunIds: [controlRun.id, fork.id],
      runId: fork.id,
      at: null,
      params: {},
    });
  };

  openDialog({
    title: `Fork ${run.name}`,
    wide: true,
    body: [
      createElement(
        "p",
        { class: "muted" },
        "The fork shares its parent's history up to this update, then trains with the changes below.",
      ),
      createElement(
        "div",
        { class: "fork-point" },
        createField(`After update (0 to ${formatCount(run.update)})`, updateInput).element,
        createField("Name", name).element,
        createField("Pace", pace.element).element,
      ),
      budgetNotice,
      form.element,
      createElement(
        "div",
        { class: "notice" },
        createElement("div", {}, control.element, controlHint),
      ),
    ],
    action: "Fork and compare",
    onFieldErrors: form.showFieldErrors,
    // The server checks the upper limit, because the run may have advanced.
    onSubmit: (signal) =>
      (updateInput.validity.rangeOverflow || validateInteger(updateInput)) &&
      submitAtForkPoint(updateInput.valueAsNumber, signal, (forkAt) => submitFork(forkAt, signal)),
  });
}
