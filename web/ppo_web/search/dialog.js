// The dialog that starts a search.

import { deleteRuns } from "../commands/run-commands.js";
import { findFieldError, postJson } from "../core/api.js";
import { createElement, generateId } from "../core/dom.js";
import { state, waitForRuns } from "../core/store.js";
import { createRunSetup } from "../forms/run-setup.js";
import { createProjectField } from "../projects/project-field.js";
import { openSweep } from "../sweeps/open.js";
import { createSweptSettings } from "../sweeps/swept-settings.js";
import { createCheckbox, createField, createSelect } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";

const FIXED_SETTINGS = ["env", "env_kwargs", "seed", "total_timesteps"];
const COMMON_METRICS = ["episode_return", "eval_return", "success_rate", "eval_success_rate"];
const SPACE_EDITOR = {
  valuesLabel: "Range or choices",
  addLabel: "Search another setting",
  examples: {
    learning_rate: "log:1e-5:1e-2",
    clip_range: "0.1:0.4",
    gamma: "0.9:0.999",
    n_epochs: "4, 10, 20",
    ent_coef: "log:1e-5:0.1",
    net_arch: "[64, 64], [256, 256]",
  },
  placeholder: "LOW:HIGH, or choices",
};

export function openSearchDialog() {
  const names = Object.keys(state.declarations.settings);
  const space = createSweptSettings(
    names.filter((name) => !FIXED_SETTINGS.includes(name)),
    () => {},
    SPACE_EDITOR,
  );
  const setup = createRunSetup({ onEnvArguments: space.setEnvArguments });
  const recordedKeys = [...state.runs.values()].flatMap((run) => run.metric_keys);
  const metricOptions = createElement(
    "datalist",
    { id: generateId() },
    [...new Set([...COMMON_METRICS, ...recordedKeys])].map((value) =>
      createElement("option", { value }),
    ),
  );
  const trials = createElement("input", { type: "number", min: 1, value: 40 });
  const confirmSeeds = createElement("input", { type: "number", min: 1, value: 5 });
  const metric = createElement("input", { value: COMMON_METRICS[0], list: metricOptions.id });
  const name = createElement("input", { placeholder: "automatic", autocomplete: "off" });
  const direction = createSelect({
    label: "Direction",
    choices: [
      ["", "Automatic"],
      ["maximize", "Maximize"],
      ["minimize", "Minimize"],
    ],
    onChange() {},
  });
  const prune = createCheckbox("Prune weak trials early. They stay resumable.", true);
  const fields = {
    trials: createField("Trials", trials, "They share one seed."),
    confirm_seeds: createField("Confirmation seeds", confirmSeeds, "A verdict needs five."),
    metric: createField("Metric", metric, "Its final value is optimized."),
    direction: createField("Direction", direction),
    name: createField("Search name", name),
  };
  const project = createProjectField();
  const intro =
    "Samples trials from ranges (0.1:0.4, or log:1e-5:1e-2) and choices (4, 10). The best two and the starting settings are then trained on fresh seeds, which decide the result.";

  openDialog({
    title: "New search",
    wide: true,
    body: [
      createElement("p", { class: "muted" }, intro),
      space.element,
      createElement(
        "div",
        { class: "search-options" },
        Object.values(fields).map((field) => field.element),
        project.element,
        metricOptions,
      ),
      prune.element,
      createElement(
        "section",
        { class: "stack sweep-shared" },
        createElement("h3", {}, "Starting settings"),
        setup.element,
      ),
    ],
    action: "Start search",
    async onSubmit(signal) {
      /** @type {Api["Search"]} */
      const search = await postJson("/api/searches", {
        ...setup.read(),
        space: space.read(),
        trials: trials.value,
        confirm_seeds: confirmSeeds.value,
        metric: metric.value,
        direction: direction.value || null,
        prune: prune.input.checked,
        name: name.value.trim() || null,
        project: project.read(),
      });
      if (signal.aborted) {
        /** @type {Api["Search"]} */
        const stopped = await postJson(`/api/searches/${search.id}/stop`);
        return deleteRuns(stopped.run_ids);
      }
      await waitForRuns(search.run_ids);
      openSweep(search);
    },
    onFieldErrors(problems) {
      space.showFieldErrors(problems);
      for (const [key, field] of Object.entries(fields))
        field.setError(findFieldError(problems, key));
      setup.showFieldErrors(problems.filter((problem) => !(problem.field in space.read())));
    },
  });
}
