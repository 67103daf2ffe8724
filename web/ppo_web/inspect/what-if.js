// Recomputes an update with other hyperparameters, on the same samples and ratios.

import { formatNumber } from "../core/format.js";
import { fetchChangesAt } from "../core/journal.js";
import { allowsCommand, getUnusedReason } from "../core/runs.js";
import { setParams, state } from "../core/store.js";
import { openForkDialog } from "../forms/fork-dialog.js";
import { createCard } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createSettingSlider } from "../ui/slider.js";

const SETTING_NAMES = /** @type {const} */ (["clip_range", "gamma", "gae_lambda"]);

/**
 * Creates the hyperparameter override sliders.
 * @param {Run} run
 */
export function createWhatIfCard(run) {
  let forkUpdate = 0;
  const getOverriddenNames = () => SETTING_NAMES.filter((name) => name in state.params);
  const controls = SETTING_NAMES.map((name) => {
    const unusedReason = getUnusedReason(run, name);
    const slider = createSettingSlider(name, {
      onInput: (value) => setParams({ [name]: value }),
      ...(unusedReason && { help: unusedReason }),
    });
    slider.setDisabled(unusedReason !== null);
    return { name, slider, unusedReason };
  });
  // A fork does not inherit the journal entry that starts at the update it repeats.
  const getForkChanges = async () => ({
    ...(await fetchChangesAt(state.runs.get(run.id) ?? run, forkUpdate + 1)),
    ...Object.fromEntries(getOverriddenNames().map((name) => [name, Number(state.params[name])])),
  });
  const fork = createButton(
    "Fork with these",
    async () => openForkDialog({ runId: run.id, at: forkUpdate, changes: await getForkChanges() }),
    {
      icon: "fork",
      small: true,
      help: "Starts a fork that repeats this update with these settings and continues training.",
    },
  );
  fork.hidden = !allowsCommand(run, "fork");
  const reset = createButton(
    "Reset",
    () => setParams(Object.fromEntries(SETTING_NAMES.map((name) => [name, null]))),
    {
      small: true,
      kind: "quiet",
      help: "Restores the settings that this update used.",
    },
  );
  const description = "Same samples and ratios; the run is not modified.";
  return {
    element: createCard(
      { title: "What if", description, actions: [reset, fork] },
      controls.map(({ slider }) => slider.element),
    ),
    /** @param {Api["Inspection"]} inspection */
    show({ update, applied }) {
      forkUpdate = update - 1;
      reset.hidden = getOverriddenNames().length === 0;
      for (const { name, slider, unusedReason } of controls) {
        const value = Number(state.params[name] ?? applied[name]);
        slider.set(value);
        slider.setNote(
          unusedReason
            ? "does not apply"
            : value === applied[name]
              ? ""
              : `was ${formatNumber(applied[name], 4)}`,
        );
      }
    },
  };
}
