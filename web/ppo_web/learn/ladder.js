// The buttons that start the ladder's presets side by side and open them in Compare.

import { postJson } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatChanges, formatSetting } from "../core/format.js";
import { addRuns, openView, state } from "../core/store.js";
import { createCard } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createTable } from "../ui/table.js";

const ABLATION_EPOCHS = 30;

/** @param {Partial<Api["LadderRequest"]>} request */
async function startPresets(request) {
  /** @type {Run[]} */
  const runs = await postJson("/api/learn/ladder", request);
  addRuns(...runs);
  openView("compare", { selectedRunIds: runs.map((run) => run.id), at: null });
}

/** Creates the button that starts every ladder preset. */
export function createLadderButton() {
  const help = "Trains every method from REINFORCE to PPO on CartPole, and opens them in Compare.";
  return createButton("Run the ladder", () => startPresets({}), {
    kind: "primary",
    icon: "play",
    help,
  });
}

/**
 * Mounts the table of ladder presets.
 * @param {Element} container The parent element.
 */
export function mountLadder(container) {
  const { presets, defaults } = state.declarations;
  const ladder = Object.values(presets).filter((preset) => preset.group === "ladder");
  /** @param {Api["Preset"]} preset */
  const listChangedSettings = (preset) => {
    const previous = ladder[ladder.indexOf(preset) - 1];
    /** @type {Record<string, unknown>[]} */
    const [before, after] = [previous, preset].map((entry) => ({
      ...defaults,
      ...entry?.settings,
    }));
    const changedEntries = Object.entries(after).filter(([name, value]) =>
      previous
        ? formatSetting(value) !== formatSetting(before[name])
        : name === "estimator" || name === "objective",
    );
    return createElement("code", {}, formatChanges(Object.fromEntries(changedEntries)));
  };
  const methodTable = createTable({
    label: "The ladder's methods",
    columns: [
      {
        label: "Method",
        cell: (/** @type {Api["Preset"]} */ preset) => createElement("strong", {}, preset.label),
      },
      { label: "Changed settings", cell: listChangedSettings },
      { label: "Description", cell: (preset) => preset.description },
    ],
  });
  methodTable.setRows(ladder);
  methodTable.element.classList.add("ladder-methods");
  const description =
    "Train them all on CartPole with one seed, and watch them side by side in Compare.";
  container.append(
    createCard(
      { title: "The ladder", description, actions: createLadderButton() },
      methodTable.element,
    ),
  );
  return () => {};
}

/**
 * Mounts the card that starts an unclipped and a clipped run.
 * @param {Element} container The parent element.
 */
export function mountClipAblation(container) {
  const request = { presets: ["unclipped", "ppo"], settings: { n_epochs: ABLATION_EPOCHS } };
  const start = createButton("Run both", () => startPresets(request), {
    kind: "primary",
    icon: "play",
    help: "Starts two CartPole runs that differ only in the clip, and opens them in Compare.",
  });
  const description = `Two CartPole runs with the same seed and ${ABLATION_EPOCHS} epochs a batch: only the clip differs. Compare their ratio histograms and KL first, then their returns.`;
  container.append(createCard({ title: "Unclipped against clipped", description, actions: start }));
  return () => {};
}
