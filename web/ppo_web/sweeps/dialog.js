// The dialog that starts a sweep, from scratch or from an update of an existing run.

import { deleteRuns } from "../commands/run-commands.js";
import { findFieldError, getJson, postJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createElement, setChildren } from "../core/dom.js";
import { loadTunableArguments } from "../core/env-arguments.js";
import { formatCount, formatPlural } from "../core/format.js";

import { openView, state, waitForRuns } from "../core/store.js";
import { submitAtForkPoint } from "../forms/fork-point.js";
import { createRunSetup } from "../forms/run-setup.js";
import { describeInheritedSchedules, fetchScheduleEnds } from "../forms/schedule-ends.js";
import { createProjectField } from "../projects/project-field.js";
import { createField } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { createSweptSettings } from "./swept-settings.js";

/**
 * Opens the sweep dialog; with `from`, its runs fork that update.
 * @param {{ from?: { runId: string, at: number } }} options
 */
export async function openSweepDialog({ from } = {}) {
  const { settings } = state.declarations;
  const parent = state.runs.get(from?.runId ?? "");
  /** @type {[Api["ForkDefaults"] | undefined, Api["TunableArgument"][], Awaited<ReturnType<typeof fetchScheduleEnds>>]} */
  const [forkDefaults, envArguments, scheduleEnds] = await Promise.all([
    from && getJson(`/api/runs/${from.runId}/fork-defaults`, { at: from.at }),
    from ? loadTunableArguments(from.runId) : [],
    parent ? fetchScheduleEnds(parent) : [],
  ]);
  const scheduleNotice = forkDefaults && describeInheritedSchedules(scheduleEnds, forkDefaults);
  const sweepableNames = (forkDefaults?.editable_settings ?? Object.keys(settings)).filter(
    (name) => name !== "seed" && settings[name].kind !== "keywords",
  );
  // Nothing below may await: the reply to the first count needs `dialog`.
  const updateRunCount = coalesceCalls(showRunCount);
  const sweptSettings = createSweptSettings(sweepableNames, updateRunCount);
  sweptSettings.setEnvArguments(envArguments.map((argument) => argument.name));
  const setup = from ? null : createRunSetup({ onEnvArguments: sweptSettings.setEnvArguments });
  const seeds = createElement("input", {
    type: "number",
    min: 1,
    value: 5,
    oninput: updateRunCount,
  });
  const name = createElement("input", {
    type: "text",
    placeholder: "automatic",
    autocomplete: "off",
  });
  const seedsField = createField("Seeds", seeds, "A pairwise comparison needs at least five.");
  const project = createProjectField(parent?.project);
  const totalTimestepsInput = createElement("input", {
    type: "text",
    inputmode: "numeric",
    name: from && "total_timesteps",
    value: forkDefaults?.suggested_total_timesteps,
  });
  const totalTimestepsField = createField(
    "Total timesteps",
    totalTimestepsInput,
    "total_timesteps, including the steps before the fork.",
  );
  const count = createElement("p", { role: "status" });

  /** @type {(signal: AbortSignal, at?: number) => Promise<unknown>} */
  const submitSweep = async (signal, at) => {
    const origin = from
      ? {
          fork: { run: from.runId, at },
          config: { total_timesteps: totalTimestepsInput.value },
        }
      : setup?.read();
    const request = {
      ...origin,
      vary: sweptSettings.read(),
      seeds: seeds.value,
      name: name.value.trim() || null,
      project: project.read(),
    };
    /** @type {Api["Sweep"]} */
    const { run_ids: selectedRunIds } = await postJson("/api/sweeps", request);
    if (signal.aborted) return deleteRuns(selectedRunIds);
    await waitForRuns(selectedRunIds);
    openView("compare", { selectedRunIds, params: {} });
  };
  const intro = from
    ? `Every run continues from update ${formatCount(from.at)} of ${parent?.name}, and each seed reseeds the randomness that follows.`
    : "Trains every combination of the values with every seed. Runs beyond the machine's cores are queued.";
  const dialog = openDialog({
    title: from ? "Sweep from here" : "New sweep",
    wide: true,
    body: [
      createElement("p", { class: "muted" }, intro),
      scheduleNotice ? createElement("p", { class: "notice" }, scheduleNotice) : null,
      sweptSettings.element,
      createElement(
        "div",
        { class: "sweep-basics" },
        seedsField.element,
        from && totalTimestepsField.element,
        createField("Sweep name", name).element,
        project.element,
      ),
      count,
      setup &&
        createElement(
          "section",
          { class: "stack sweep-shared" },
          createElement("h3", {}, "Settings that all runs share"),
          setup.element,
        ),
    ],
    action: "Start",
    onSubmit: (signal) =>
      from
        ? submitAtForkPoint(from.at, signal, (at) => submitSweep(signal, at))
        : submitSweep(signal),
    onFieldErrors(problems) {
      sweptSettings.showFieldErrors(problems);
      seedsField.setError(findFieldError(problems, "seeds"));
      totalTimestepsField.setError(findFieldError(problems, "total_timesteps"));
      setup?.showFieldErrors(
        problems.filter((problem) => !(problem.field in sweptSettings.read())),
      );
    },
  });

  async function showRunCount() {
    const vary = sweptSettings.read();
    /** @type {Api["CombinationCount"]} */
    const { count: combinationCount, problem } = await postJson("/api/sweeps/count", { vary });
    if (combinationCount === null) {
      setChildren(count, createElement("span", { class: "sweep-problem" }, problem));
      dialog.submit.textContent = "Start";
      return;
    }
    const seedCount = Math.max(0, Math.floor(Number(seeds.value)));
    const runs = formatPlural(combinationCount * seedCount, "run");
    setChildren(
      count,
      `${formatPlural(combinationCount, "combination")} × ${formatPlural(seedCount, "seed")} = `,
      createElement("b", {}, runs),
      Object.entries(vary).map(([name, text]) =>
        createElement("span", { class: "muted" }, ` · ${name}: ${text}`),
      ),
    );
    dialog.submit.textContent = `Start ${runs}`;
  }
}
