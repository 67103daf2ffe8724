// The overlaid time series charts. Only visible charts are fetched, and all share one zoom.

import { createChartArranger } from "../charts/arranger.js";
import { describeMetricChart } from "../charts/layout-model.js";
import { describeDeclaredMetric, listRecordedMetrics } from "../charts/task-metrics.js";
import { resetZoomOnAxisChange, setZoom } from "../charts/zoom.js";
import { postJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers } from "../core/dom.js";
import { getUnusedReason, isActive } from "../core/runs.js";
import { getSelectedRuns, state, watchState } from "../core/store.js";
import { createChartCard } from "../ui/card.js";
import { buildCurveFigure, SEED_COUNT } from "./curve-figure.js";
import { findBranchPoints } from "./lines.js";
import { getCompareOptions } from "./options.js";

/** @typedef {import("./lines.js").Line} Line */
/** @typedef {import("../charts/task-metrics.js").ChartMetric} ChartMetric */

const OPTIONAL_KEYS = ["success_rate", "eval_return", "eval_success_rate"];
const METRIC_KEYS = [
  "episode_return",
  ...OPTIONAL_KEYS,
  "clip_fraction",
  SEED_COUNT,
  "approx_kl",
  "entropy",
  "explained_variance",
  "value_loss",
  "grad_norm",
  "episode_length",
];
const REFRESH_MS = 200;
const MAX_POINTS_PER_CHART = 30_000;
const SEED_COUNT_METRIC = {
  key: SEED_COUNT,
  label: "Seed count",
  meaning:
    "The number of seeds with data at each point. A group's curve is dotted where seeds are missing.",
};

/**
 * @param {Line[]} lines
 * @param {string[]} keys
 * @returns {Promise<import("./curve-figure.js").Curves>}
 */
async function fetchCurves(lines, keys) {
  const { zoom, statistic, members } = getCompareOptions();
  const { x, smoothing } = state;
  const branches = findBranchPoints(lines);
  /** @param {Line[]} subset */
  const getRunIds = (subset) => subset.flatMap((line) => line.runs.map((run) => run.id));
  const aggregatedLines = lines.filter((line) => line.aggregated);
  const plotted = getRunIds(lines.filter((line) => members || !line.aggregated));
  const markerRunIds = [
    ...aggregatedLines.map((line) => line.runs[0].id),
    ...[...branches.values()].map(({ fork }) => fork),
  ];
  const points = Math.max(
    60,
    Math.min(300, Math.floor(MAX_POINTS_PER_CHART / getRunIds(lines).length)),
  );
  const request = { x, smoothing, points, range: zoom };

  /** @type {[Api["SeriesReply"], Api["SeriesReply"], Api["BandsReply"]]} */
  const [markerSeries, series, { groups }] = await Promise.all([
    markerRunIds.length
      ? postJson("/api/series", { ...request, runs: [...new Set(markerRunIds)], keys: [] })
      : { runs: [] },
    plotted.length ? postJson("/api/series", { ...request, runs: plotted, keys }) : { runs: [] },
    aggregatedLines.length
      ? postJson("/api/compare/bands", {
          ...request,
          runs: getRunIds(aggregatedLines),
          keys,
          statistic,
        })
      : { groups: [] },
  ]);
  const runs = new Map([...markerSeries.runs, ...series.runs].map((run) => [run.id, run]));
  return {
    lines,
    branches,
    runs,
    bands: new Map(groups.map((group) => [group.id, group])),
    x,
    zoom,
  };
}

/**
 * Returns the message for a chart without data, or null if it has data.
 * @param {string} key
 * @param {import("./curve-figure.js").Curves} curves
 */
function getEmptyReason(key, { lines, runs, bands }) {
  const plotted = [
    ...[...runs.values()].map((run) => run.series[key]),
    ...[...bands.values()].map((group) => group.bands[key]),
  ];
  if (plotted.some((curve) => curve?.x.length)) return null;
  if (!Object.hasOwn(state.declarations.metrics, key)) return "These runs have no values of it.";
  const reasons = lines.map((line) => getUnusedReason(line.runs[0], key));
  if (reasons.every(Boolean)) return reasons[0];
  return key.startsWith("episode") ? "No episode has ended yet." : "Waiting for the first update.";
}

/** Returns the project that the selected runs share, or else the open one. */
function getLayoutProject() {
  const projects = new Set(getSelectedRuns().map((run) => run.project));
  return projects.size === 1 ? [...projects][0] : state.project;
}

/** Creates a chart for each compared metric. */
export function createCurveCharts() {
  /** @type {Line[]} */
  let lines = [];
  /** @type {string | null} */
  let highlighted = null;
  /** @type {Map<string, () => void>} */
  const redraws = new Map();
  /** @param {string} key */
  const getScalarKey = (key) => (key === SEED_COUNT ? "episode_return" : key);

  /** @type {Map<string, ReturnType<typeof createChartCard> & { metric: ChartMetric }>} */
  const cards = new Map();

  const refreshCurves = coalesceCalls(async () => {
    const visibleCards = [...cards].filter(([, card]) => card.plot.visible);
    if (!lines.length || !visibleCards.length || state.connection !== "open") return;
    const keys = new Set(visibleCards.map(([key]) => getScalarKey(key)));
    const curves = await fetchCurves(lines, [...keys]);
    for (const [key, card] of visibleCards) {
      const reason = getEmptyReason(getScalarKey(key), curves);
      redraws.set(key, () =>
        reason
          ? card.showMessage(reason)
          : card.draw(() => buildCurveFigure(card.metric, curves, highlighted)),
      );
      redraws.get(key)?.();
    }
  }, REFRESH_MS);

  /** Returns a metric's card, which is created on first use. @param {ChartMetric} metric */
  const getCard = (metric) => {
    const existing = cards.get(metric.key);
    if (existing) return Object.assign(existing, { metric });
    const card = createChartCard({
      title: metric.label,
      description: metric.meaning,
      // Deferred, so that charts that become visible together share one request.
      onVisible: () => setTimeout(refreshCurves),
      isStreaming: () => getSelectedRuns().some(isActive),
      onZoom: setZoom,
    });
    card.showMessage("Loading…");
    card.element.dataset.chart = metric.key;
    cards.set(metric.key, { ...card, metric });
    return card;
  };
  const arranger = createChartArranger("compare", getLayoutProject);

  /**
   * @param {string} rankedKey The metric that is charted first by default.
   * @param {Api["MetricCatalog"]} [catalog]
   */
  const arrangeCharts = (rankedKey, catalog) => {
    const recorded = listRecordedMetrics(getSelectedRuns(), catalog);
    const metrics = new Map(recorded.map(({ metric }) => [metric.key, metric]));
    const hasSeeds = lines.some((line) => line.aggregated);
    const keys = [...new Set([rankedKey, ...METRIC_KEYS])].filter((key) =>
      key === SEED_COUNT ? hasSeeds : metrics.has(key) || !OPTIONAL_KEYS.includes(key),
    );
    const builtIn = keys.map((key, index) => {
      const metric =
        key === SEED_COUNT ? SEED_COUNT_METRIC : (metrics.get(key) ?? describeDeclaredMetric(key));
      return describeMetricChart(metric, index < 2 ? "pinned" : "grid", getCard);
    });
    const others = recorded
      .filter(({ metric }) => !keys.includes(metric.key))
      .map(({ metric, section }) => describeMetricChart(metric, section, getCard));
    arranger.show([...builtIn, ...others], catalog?.notice);
  };
  arrangeCharts("episode_return");

  const stopWatching = combineDisposers(
    arranger.dispose,
    resetZoomOnAxisChange(),
    watchState(
      () => [state.x, state.smoothing, state.params.zoom, state.params.members],
      () => queueMicrotask(refreshCurves),
    ),
    watchState(
      () => lines.flatMap((line) => line.runs.map(({ id }) => state.runs.get(id)?.update)),
      refreshCurves,
    ),
  );

  return {
    primaryElement: arranger.pinnedElement,
    secondaryElement: arranger.gridElement,
    taskElement: arranger.taskElement,
    footerElement: arranger.footerElement,
    /**
     * @param {Line[]} next
     * @param {Api["MetricInfo"]} rankedMetric
     * @param {Api["MetricCatalog"]} catalog
     */
    show(next, rankedMetric, catalog) {
      lines = next;
      arrangeCharts(rankedMetric.key, catalog);
      refreshCurves();
    },
    /** @param {string | null} id */
    highlightLine(id) {
      highlighted = id;
      for (const redraw of redraws.values()) redraw();
    },
    dispose() {
      stopWatching();
      lines = [];
      for (const card of cards.values()) card.dispose();
    },
  };
}
