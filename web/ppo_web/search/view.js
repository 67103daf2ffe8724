// The view of one search: its progress, its confirmed result, and what its trials show.

import { getMetricFormat } from "../compare/metric-picker.js";
import { ApiError, getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { showRun, state, watchState } from "../core/store.js";
import { createSweepControls, onSweepCommand } from "../sweeps/controls.js";
import { createChartCard, createEmptyState, createNotice } from "../ui/card.js";
import { buildHistoryFigure, buildParallelFigure } from "./figures.js";
import { createImportanceCard, createResultCard, createTrialsCard } from "./tables.js";
import { formatSampledValues } from "./values.js";

/** @typedef {Api["Search"]} Search */

const REFRESH_MS = 500;

/** @param {Search} search */
function describeProgress({ trials, trial_count, candidates, status, interrupted, metric }) {
  const counts = Map.groupBy(trials, (trial) => trial.status);
  return [
    `${metric.direction} ${metric.key}`,
    `${trials.length} of ${trial_count} trials`,
    ...[...counts]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([name, items]) => `${items.length} ${name}`),
    candidates.length > 0 && status !== "ended" && "confirming",
    interrupted && "interrupted when the server ended",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Search} initialSearch */
function createSearchPanels(initialSearch) {
  let search = initialSearch;
  /** @param {import("plotly.js").PlotDatum} point */
  const onClick = ({ customdata }) => {
    const runId = search.trials[Number(customdata) - 1]?.run_id;
    if (runId) showRun(runId);
  };
  const history = createChartCard({
    title: "Best so far",
    description: "Tuning scores come from one seed, so the best of them is optimistic.",
    onClick,
  });
  const parallel = createChartCard({
    title: "Parallel coordinates",
    description: "One line for each trial. Better trials are stronger, and pruned ones are grey.",
    onClick,
  });
  parallel.element.classList.add("search-parallel");
  const cards = [createResultCard(search), createImportanceCard(), createTrialsCard(search)];
  const [result, importance, trials] = cards.map((card) => card.element);
  const controls = createSweepControls(search, { small: true });
  const status = createElement("span");
  const detail = createElement("p", { class: "muted" });
  const bar = createElement("progress", { "aria-label": "Progress of the search" });
  const notices = createElement("div", { class: "stack search-notices" });
  const leader = createElement("p", { class: "hint search-leader" });
  history.element.append(leader);
  let drawnKey = "";

  const drawCharts = () => {
    const scored = search.trials.filter((trial) => trial.rank && trial.last_score !== null);
    const key = scored.map((trial) => `${trial.number} ${trial.status}`).join() || "none";
    if (key === drawnKey) return;
    drawnKey = key;
    const best = scored.find((trial) => trial.rank === 1 && trial.score !== null);
    leader.textContent = best
      ? `Leading: trial ${best.number}, tuning score ${getMetricFormat(search.metric)(best.score)}, with ${formatSampledValues(best.values).join(", ")}`
      : "";
    if (!scored.length) {
      for (const chart of [history, parallel]) chart.showMessage("No trial has an outcome yet.");
      return;
    }
    history.draw(() => buildHistoryFigure(search));
    parallel.draw(() => buildParallelFigure(search, parallel.element.clientWidth));
  };

  return {
    elements: [
      createElement(
        "header",
        { class: "search-header" },
        createElement("h2", { class: "truncate", title: search.name }, search.name),
        status,
        createElement("div", { class: "row" }, controls.buttons),
        detail,
        bar,
      ),
      controls.forkQuestion,
      notices,
      result,
      createElement("div", { class: "search-grid" }, history.element, importance),
      parallel.element,
      trials,
    ],
    /** @param {Search} next */
    show(next) {
      search = next;
      status.className = `status ${search.status}`;
      status.textContent = search.status;
      detail.textContent = describeProgress(search);
      bar.value = search.progress;
      bar.hidden = search.status === "ended";
      setChildren(
        controls.forkQuestion,
        notices,
        search.error && createNotice("error", search.error),
        search.notice && createNotice("warning", search.notice),
      );
      for (const part of [controls, ...cards]) part.show(search);
      drawCharts();
    },
    dispose: combineDisposers(history.dispose, parallel.dispose),
  };
}

/**
 * @param {HTMLElement} container
 * @param {string} searchId
 */
function mountSearch(container, searchId) {
  const abortController = new AbortController();
  /** @type {ReturnType<typeof createSearchPanels> | undefined} */
  let panels;
  const refreshSearch = coalesceCalls(async () => {
    if (state.connection !== "open" || abortController.signal.aborted) return;
    try {
      const path = `/api/searches/${encodeURIComponent(searchId)}`;
      /** @type {Search} */
      const search = await getJson(path, {}, abortController.signal);
      if (!panels) {
        panels = createSearchPanels(search);
        setChildren(container, panels.elements);
      }
      panels.show(search);
      // A search can also change while none of its runs does, as when a trial is rejected.
      if (search.status === "running") refreshSearch();
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      setChildren(container, createEmptyState("Search not found", error.message));
    }
  }, REFRESH_MS);
  const getSearchRuns = () => [...state.runs.values()].filter((run) => run.sweep_id === searchId);
  return combineDisposers(
    watchState(() => [state.connection, ...getSearchRuns()], refreshSearch),
    onSweepCommand(refreshSearch),
    () => abortController.abort(),
    () => panels?.dispose(),
  );
}

/**
 * Mounts the search that the URL's `search` parameter names.
 * @param {HTMLElement} container The parent element.
 * @returns {Dispose}
 */
export function mountView(container) {
  const view = container.appendChild(createElement("div", { class: "stack search" }));
  let unmount = () => {};
  const stopWatching = watchState(
    () => state.view === "search" && (state.params.search ?? "none"),
    (searchId) => {
      unmount();
      if (searchId) unmount = mountSearch(view, searchId);
    },
  );
  return combineDisposers(stopWatching, () => unmount());
}
