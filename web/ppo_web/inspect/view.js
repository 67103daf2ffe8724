// Inspect: one update of the open run, sample by sample.

import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { allowsCommand, hasCritic } from "../core/runs.js";
import { getCurrentRun, setParams } from "../core/store.js";
import { createCard, createEmptyState, createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createProgressBar } from "../ui/request-progress.js";
import { createInspectionLoader } from "./loader.js";
import { createObjectiveCard } from "./objective-card.js";
import { createRatioPlot } from "./ratio-plot.js";
import { createSampleCard } from "./sample-card.js";
import { createPager, createToolbar } from "./toolbar.js";
import { createUpdateSteps } from "./update-steps.js";
import { createWhatIfCard } from "./what-if.js";

/**
 * Mounts this module's view, and returns its dispose function.
 * @param {HTMLElement} container The parent element.
 */
export function mountView(container) {
  const run = getCurrentRun();
  if (!run || !allowsCommand(run, "inspect")) {
    container.append(
      createEmptyState(
        "Inspect is unavailable",
        "It needs an update's samples. Runs that PPO Scope trains and attached Stable-Baselines3 scripts have them; this run reports only summaries.",
      ),
    );
    return () => {};
  }
  /** @param {number} sample */
  const selectSample = (sample) => setParams({ sample, page: null });
  /** @type {Parameters<typeof createUpdateSteps>[0]["method"]} */
  const method = run.config ?? {
    estimator: "gae",
    objective: "clipped",
    normalize_advantage: run.external_settings.normalize_advantage !== false,
  };
  const steps = createUpdateSteps({
    method,
    hasCritic: !run.config || hasCritic(run),
    name: (index) => `#${index}`,
    onSelect: selectSample,
    onSort: (sort, descending) =>
      setParams({ sort, descending: descending ? "true" : null, page: null, sample: null }),
  });
  const [toolbar, pages, plot, sample] = [
    createToolbar(),
    createPager(),
    createRatioPlot(run, method.objective, selectSample),
    createSampleCard(run),
  ];
  const [whatIf, objective] = [createWhatIfCard(run), createObjectiveCard()];
  const description =
    "Select a sample, by click or arrow keys, to substitute its values into the six steps.";
  const body = createElement(
    "div",
    { class: "inspection stack", hidden: true },
    toolbar.element,
    createElement(
      "div",
      { class: "inspect-top" },
      plot.element,
      sample.element,
      createElement("div", { class: "inspect-side" }, whatIf.element, objective.element),
    ),
    steps.panels,
    createCard({ title: "Samples", description, actions: pages.element }, steps.table),
  );
  const status = createElement("div", { class: "inspect-status", role: "status" });
  container.append(status, body);

  /** @type {(title: string, message: string) => void} */
  const showRetryState = (title, message) => {
    body.hidden = true;
    const actions = [
      // This can run before `loader` is initialized.
      createButton("Open the latest update", () => loader.openLatest(), { kind: "primary" }),
      createButton("Try again", () => loader.refresh()),
    ];
    setChildren(status, createEmptyState(title, message, ...actions));
  };
  const cancelReplay = () => {
    loader.cancel();
    showRetryState("Cancelled", "This update has to be replayed before it can be inspected.");
  };
  const progressBar = createProgressBar();
  const progressNotice = createNotice(
    "info",
    progressBar.element,
    createButton("Cancel", cancelReplay, { small: true }),
  );

  const loader = createInspectionLoader(run.id, {
    onLoaded(inspection) {
      body.hidden = body.inert = false;
      setChildren(status);
      steps.show(inspection.steps, inspection.sample.row);
      for (const part of [toolbar, pages, plot, sample, whatIf, objective]) part.show(inspection);
    },
    onProgress(update, progress) {
      body.inert = true;
      const description = `Opening update ${formatCount(update)}. ${progress.description}`;
      progressBar.show({ ...progress, description });
      if (!progressNotice.isConnected) setChildren(status, progressNotice);
    },
    onError: (message) => showRetryState("This update cannot be inspected", message),
    onEmpty() {
      body.hidden = true;
      setChildren(
        status,
        createEmptyState(
          "No update yet",
          "The first update will open here when it ends. If the run is paused, step or resume it.",
        ),
      );
    },
  });
  return combineDisposers(loader.dispose, toolbar.dispose, plot.dispose, sample.dispose);
}
