// Live's charts, and their default layout, which depends on the metrics that the run has recorded.

import { createChartArranger } from "../charts/arranger.js";
import { describeMetricChart } from "../charts/layout-model.js";
import {
  describeDeclaredMetric,
  fetchMetricCatalog,
  listRecordedMetrics,
} from "../charts/task-metrics.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement } from "../core/dom.js";
import { getUndeclaredMetrics } from "../core/runs.js";
import { state, watchState } from "../core/store.js";
import { createDistributionCard, createRatioCard } from "./histogram-cards.js";
import { createRatioMapCard } from "./ratio-map.js";
import { createRewardTermsCard } from "./reward-terms.js";
import { createSeriesCards, getBuiltInKeys } from "./series-cards.js";

/** @typedef {import("../charts/layout-model.js").Chart} Chart */

/**
 * Creates the scrolling area of charts.
 * @param {import("./record-source.js").RecordSource} source The run's records.
 */
export function createChartLayout(source) {
  // The ratio histogram subscribes first, so that it is drawn first.
  const ratios = createRatioCard(source);
  const advantages = createDistributionCard(source, "advantages");
  const targets = createDistributionCard(source, "value_targets");
  const series = createSeriesCards(source);
  const map = createRatioMapCard(source);
  const terms = createRewardTermsCard(source);
  const arranger = createChartArranger("live", () => source.run().project);
  /** @type {Api["MetricCatalog"] | undefined} */
  let catalog;

  /**
   * @param {import("../charts/task-metrics.js").ChartMetric} metric
   * @param {Chart["section"]} section
   */
  const describeSeries = (metric, section = "grid") =>
    describeMetricChart(metric, section, series.getCard);
  /**
   * @param {string} id
   * @param {{ element: HTMLElement }} card
   * @returns {Chart}
   */
  const describeCard = (id, card) => ({
    id,
    label: card.element.ariaLabel ?? id,
    section: "grid",
    getCard: () => card,
  });

  /** Returns the charts that are pinned by default, and the other built-in ones. */
  const listBuiltInCharts = () => {
    const run = source.run();
    // An imported run has no histograms, and only the metrics that it logged.
    const isImported = run.driver === "imported";
    const charts = getBuiltInKeys(run)
      .filter((key) => !isImported || run.metric_keys.includes(key))
      .map((key) => describeSeries(describeDeclaredMetric(key)));
    if (isImported) return [charts.slice(0, 2), charts.slice(2)];
    const [returns, clipped, ...others] = charts;
    const success = others.find(({ metricKey }) => metricKey === "success_rate");
    const ratioChart = describeCard("ratios", ratios);
    const pinned = success ? [returns, success, ratioChart] : [ratioChart, returns];
    if ((catalog?.reward_terms.length ?? 0) > 1) pinned.push(describeCard("reward_terms", terms));
    if (pinned.length % 2) pinned.push(clipped);
    const distributions = Object.entries({
      advantages,
      value_targets: targets,
      ratio_map: map,
    }).map(([id, card]) => describeCard(id, card));
    return [
      pinned,
      [clipped, ...distributions, ...others].filter((chart) => !pinned.includes(chart)),
    ];
  };
  const arrangeCharts = () => {
    const [pinned, others] = listBuiltInCharts();
    for (const chart of pinned) chart.section = "pinned";
    const builtInKeys = new Set([...pinned, ...others].map(({ metricKey }) => metricKey));
    const recorded = listRecordedMetrics([source.run()], catalog)
      .filter(({ metric }) => !builtInKeys.has(metric.key))
      .map(({ metric, section }) => describeSeries(metric, section));
    arranger.show([...pinned, ...others, ...recorded], catalog?.notice);
  };
  const refreshCatalog = coalesceCalls(async () => {
    if (state.connection !== "open" || !getUndeclaredMetrics(source.run()).length) return;
    const fetched = await fetchMetricCatalog([source.run().id]);
    if (!element.isConnected) return;
    catalog = fetched;
    terms.show(fetched.reward_terms);
    arrangeCharts();
  });
  const element = createElement(
    "div",
    { class: "live-charts" },
    arranger.pinnedElement,
    arranger.taskElement,
    arranger.gridElement,
    arranger.footerElement,
  );
  return {
    element,
    dispose: combineDisposers(
      watchState(
        () => [source.run().metric_keys.length, ...getBuiltInKeys(source.run())],
        arrangeCharts,
      ),
      watchState(() => [source.run().metric_keys.length, state.connection], refreshCatalog),
      ...[ratios, advantages, targets, series, map, terms, arranger].map((part) => part.dispose),
    ),
  };
}
