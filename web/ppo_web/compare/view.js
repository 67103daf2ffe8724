// The Compare view: overlaid curves and statistics of the selected runs, grouped by seed.

import { fetchMetricCatalog } from "../charts/task-metrics.js";
import { postJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import {
  getProjectRuns,
  getSelectedRuns,
  setParams,
  setState,
  state,
  watchState,
} from "../core/store.js";
import { createLadderButton } from "../learn/ladder.js";
import { openSweepDialog } from "../sweeps/dialog.js";
import { createEmptyState } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createCodeVersionsCard } from "./code-versions.js";
import { createCurveCharts } from "./curves.js";
import { createHistogramComparison } from "./histogram-comparison.js";
import { createLegend } from "./legend.js";
import { buildLines, buildNamedGroups } from "./lines.js";
import { createMetricPicker } from "./metric-picker.js";
import { getCompareOptions } from "./options.js";
import { createPairwiseCard } from "./pairwise.js";
import { createSensitivityCharts } from "./sensitivity.js";
import { createResultsTable, createSettingsTable } from "./tables.js";
import { createToolbar } from "./toolbar.js";

const REFRESH_MS = 150;

function createNoSelectionState() {
  const runCount = getProjectRuns().length;
  const selectAllRuns = () => setState({ selectedRunIds: getProjectRuns().map((run) => run.id) });
  return createEmptyState(
    "Nothing to compare yet",
    "Select runs in the list to overlay them. Results vary between seeds: a sweep trains each configuration with several seeds and tests which is better.",
    runCount > 0 &&
      createButton(
        `Compare ${runCount > 1 ? "all " : ""}${formatPlural(runCount, "run")}`,
        selectAllRuns,
      ),
    createLadderButton(),
    createButton("Start a sweep", () => openSweepDialog(), { icon: "plus" }),
  );
}

/** Returns the state that the comparison request depends on; run progress is excluded. */
function getRequestDependencies() {
  const runs = getSelectedRuns().flatMap((run) => [
    run.id,
    run.name,
    run.status,
    run.journal_length,
    run.code_versions.at(-1)?.version,
    run.metric_keys.length,
  ]);
  const { metric, direction, statistic, threshold, pair, grouped } = state.params;
  return [state.connection, metric, direction, statistic, threshold, pair, grouped, ...runs];
}

/** Clears the options that depend on a task's scale when the selected environments change. */
function resetOptionsOnTaskChange() {
  const getTaskKey = () => [...new Set(getSelectedRuns().map((run) => run.env))].sort().join();
  let [previousKey, previousParams] = [getTaskKey(), state.params];
  return watchState(
    () => [getTaskKey(), state.params],
    () => {
      const taskKey = getTaskKey() || previousKey;
      // History navigation replaces the parameters together with the runs, and those are kept.
      if (taskKey !== previousKey && state.params === previousParams)
        setParams({ threshold: null, zoom: null, step: null });
      [previousKey, previousParams] = [taskKey, state.params];
    },
  );
}

/** @param {HTMLElement} container */
function mountComparison(container) {
  const metricPicker = createMetricPicker();
  const [toolbar, curves, histograms, sensitivity] = [
    createToolbar(),
    createCurveCharts(),
    createHistogramComparison(),
    createSensitivityCharts(),
  ];
  const [legend, verdict, results, settings] = [
    createLegend(curves.highlightLine),
    createPairwiseCard(),
    createResultsTable(),
    createSettingsTable(),
  ];
  const codeVersions = createCodeVersionsCard();
  const primaryCharts = curves.primaryElement;
  const abortController = new AbortController();
  verdict.element.hidden = true;
  setChildren(
    container,
    toolbar.element,
    createElement("div", { class: "row compare-subject" }, legend.element, metricPicker.element),
    primaryCharts,
    verdict.element,
    results.element,
    codeVersions.element,
    settings.element,
    histograms.element,
    createElement("div", { class: "compare-grid" }, sensitivity.element, curves.secondaryElement),
    curves.taskElement,
    curves.footerElement,
  );

  const refreshComparison = coalesceCalls(async () => {
    if (state.connection !== "open") return;
    const catalog = await fetchMetricCatalog(state.selectedRunIds);
    const { metric, direction, statistic, threshold, pair } = getCompareOptions();
    // A metric that none of the selected runs has falls back to the return, without its options.
    const isRecorded = !metric || catalog.metrics.some(({ key }) => key === metric);
    const ranking = isRecorded ? { metric, direction, threshold } : {};
    const request = { runs: state.selectedRunIds, statistic, pair, ...ranking };
    /** @type {Api["Comparison"]} */
    const comparison = await postJson("/api/compare", request, abortController.signal);
    const lines = buildLines(comparison.groups, getCompareOptions().grouped);
    const groups = buildNamedGroups(lines);
    metricPicker.show(comparison.metric, catalog.metrics);
    curves.show(lines, comparison.metric, catalog);
    legend.show(lines);
    verdict.show(comparison, groups);
    results.show(groups, comparison);
    codeVersions.show(getSelectedRuns());
    settings.show(groups, comparison.differing);
    // With several seeds the statistics come first; with single runs, the histograms.
    const precedingElement = lines.some((line) => line.aggregated)
      ? settings.element
      : primaryCharts;
    if (precedingElement.nextSibling !== histograms.element)
      precedingElement.after(histograms.element);
    histograms.show(lines);
    sensitivity.show(groups, comparison.differing, comparison.metric);
  }, REFRESH_MS);

  const components = [toolbar, curves, histograms, sensitivity].map((part) => part.dispose);
  return combineDisposers(
    watchState(getRequestDependencies, refreshComparison),
    () => abortController.abort(),
    ...components,
  );
}

/**
 * Mounts this module's view, and returns its dispose function.
 * @param {HTMLElement} container The parent element.
 * @returns {Dispose}
 */
export function mountView(container) {
  const view = container.appendChild(createElement("div", { class: "stack compare" }));
  /** @type {Dispose | undefined} */
  let unmount;
  const stopWatching = watchState(
    () => (getSelectedRuns().length ? "comparing" : getProjectRuns().length),
    (mode) => {
      unmount?.();
      unmount = mode === "comparing" ? mountComparison(view) : undefined;
      if (!unmount) setChildren(view, createNoSelectionState());
    },
  );
  return combineDisposers(stopWatching, resetOptionsOnTaskChange(), () => unmount?.());
}
