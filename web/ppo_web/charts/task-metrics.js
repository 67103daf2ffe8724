// The section of charts for a task's own metrics, shared by Live and Compare.

import { postJson } from "../core/api.js";
import { createElement, setText, syncChildren } from "../core/dom.js";
import { state } from "../core/store.js";
import { createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";

/** @typedef {import("./layout-model.js").Chart} Chart */

const COLLAPSED_COUNT = 6;

/**
 * Fetches the descriptions of the metrics that the runs have recorded.
 * @param {string[]} runIds
 * @returns {Promise<Api["MetricCatalog"]>}
 */
export function fetchMetricCatalog(runIds) {
  return postJson("/api/metrics", { runs: runIds });
}

/** @typedef {{ key: string, label: string, meaning: string, is_rate?: boolean }} ChartMetric */

/**
 * Describes a declared metric, or a setting whose applied value is recorded.
 * @param {string} key
 * @returns {ChartMetric}
 */
export function describeDeclaredMetric(key) {
  const { metrics, settings } = state.declarations;
  const { label, meaning } = metrics[key] ?? { ...settings[key], meaning: settings[key].help };
  return { key, label, meaning };
}

/**
 * Lists every scalar that the runs have recorded, with the section of its chart if it has no
 * built-in one.
 * @param {Run[]} runs
 * @param {Api["MetricCatalog"] | undefined} catalog Without it, only declared scalars are listed.
 * @returns {{ metric: ChartMetric, section: "task" | "hidden" }[]}
 */
export function listRecordedMetrics(runs, catalog) {
  const { metrics, settings } = state.declarations;
  const recordedKeys = new Set(runs.flatMap((run) => run.metric_keys));
  const declared = Object.keys({ ...metrics, ...settings })
    .filter((key) => recordedKeys.has(key))
    .map(describeDeclaredMetric);
  const all = new Map([...declared, ...(catalog?.metrics ?? [])].map((item) => [item.key, item]));
  const taskKeys = new Set(catalog?.task_keys);
  return [...all].map(([key, metric]) => ({
    metric,
    section: taskKeys.has(key) ? "task" : "hidden",
  }));
}

/**
 * Creates the section, which is hidden while there are no task metrics.
 * @param {(chart: Chart) => HTMLElement} getCardElement Called only for the charts shown.
 */
export function createTaskMetricsSection(getCardElement) {
  /** @type {Chart[]} */
  let charts = [];
  let isExpanded = false;
  const grid = createElement("div", { class: "task-metrics-grid" });
  const count = createElement("span", { class: "hint", role: "status" });
  const noticeText = createElement("span");
  const notice = createNotice("warning", noticeText);

  const renderCharts = () => {
    const query = filter.value.trim().toLowerCase();
    const matches = charts.filter(({ label }) => label.toLowerCase().includes(query));
    const shown = isExpanded ? matches : matches.slice(0, COLLAPSED_COUNT);
    syncChildren(grid, shown.map(getCardElement));
    const hasMany = charts.length > COLLAPSED_COUNT;
    setText(count, hasMany ? `${shown.length} of ${charts.length}` : "");
    setText(toggle, isExpanded ? "Show fewer" : `Show all ${matches.length}`);
    toggle.hidden = matches.length <= COLLAPSED_COUNT;
    filter.hidden = !hasMany && !query;
  };
  const toggleExpanded = () => {
    isExpanded = !isExpanded;
    renderCharts();
  };
  const toggle = createButton("", toggleExpanded, { small: true });
  const filter = createElement("input", {
    type: "search",
    placeholder: "Filter by key",
    "aria-label": "Filter task metrics",
    oninput: renderCharts,
  });
  const element = createElement(
    "section",
    { class: "task-metrics", "aria-label": "Task metrics", hidden: true },
    createElement(
      "div",
      { class: "row" },
      createElement("h2", {}, "Task metrics"),
      count,
      createElement("span", { class: "spacer" }),
      filter,
      toggle,
    ),
    notice,
    grid,
  );
  return {
    element,
    /**
     * @param {Chart[]} taskCharts
     * @param {string | null} warning
     */
    show(taskCharts, warning) {
      charts = taskCharts;
      element.hidden = !charts.length && !warning;
      notice.hidden = !warning;
      setText(noticeText, warning ?? "");
      renderCharts();
    },
  };
}
