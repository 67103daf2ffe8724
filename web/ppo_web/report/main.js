// The entry point of an exported report, which the server packs into one file with its imports.
// It draws with Compare's components, from data in the document, and sends no request.

import { getZoom, setZoom } from "../charts/zoom.js";
import { buildCurveFigure } from "../compare/curve-figure.js";
import { createLegend } from "../compare/legend.js";
import { buildLines, buildNamedGroups, findBranchPoints } from "../compare/lines.js";
import { getMetricNoun } from "../compare/metric-picker.js";
import { STATISTICS } from "../compare/options.js";
import { createSensitivityCharts } from "../compare/sensitivity.js";
import { createResultsTable, createSettingsTable } from "../compare/tables.js";
import { createVerdictSummary, findVerdictPair } from "../compare/verdict.js";
import { syncTheme, toggleTheme } from "../core/colors.js";
import { createElement } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import { setParams, setState, state, watchState } from "../core/store.js";
import { createCard, createChartCard, createSwatch } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createNotesCard, createRunsCard } from "./run-cards.js";

/** @typedef {Api["Report"]} Report */

/** @param {Report} report */
function createHeader({ title, runs, comparison, options, created_at: createdAt, version }) {
  const statistic = STATISTICS.find(([name]) => name === options.statistic)?.[1];
  const details = [
    `${formatPlural(runs.length, "run")} in ${formatPlural(comparison.groups.length, "group")}`,
    `ranked by final ${getMetricNoun(comparison.metric)}`,
    `${comparison.metric.direction === "maximize" ? "higher" : "lower"} is better`,
    `${statistic?.replace(/^Me/, "me")} over seeds`,
    new Date(createdAt).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }),
    `PPO Scope ${version}`,
  ];
  return createElement(
    "header",
    { class: "report-header" },
    createElement("h1", {}, title),
    createButton("Switch between light and dark", toggleTheme, {
      icon: "theme",
      iconOnly: true,
      kind: "quiet",
    }),
    createElement("p", { class: "muted" }, details.join(" · ")),
  );
}

/**
 * Creates a chart card for each metric. They share one zoom and one highlighted line.
 * @param {Report} report
 * @param {import("../compare/lines.js").Line[]} lines
 */
function createCurveCards({ charts, series, bands, options }, lines) {
  const curves = {
    lines,
    branches: findBranchPoints(lines),
    runs: new Map(series.map((run) => [run.id, run])),
    bands: new Map(bands.map((group) => [group.id, group])),
    x: options.x,
  };
  return charts.map((metric) => {
    const { label: title, meaning: description } = metric;
    const card = createChartCard({ title, description, onZoom: setZoom });
    const buildFigure = () =>
      buildCurveFigure(metric, { ...curves, zoom: getZoom() }, state.params.highlighted ?? null);
    watchState(
      () => [state.params.zoom, state.params.highlighted],
      () => card.draw(buildFigure),
    );
    return card.element;
  });
}

/** @param {Report} report */
function describeCharts({ options, bands, omitted_chart_count: omittedCount }) {
  return [
    bands.length && "A shaded band is the 95% interval over seeds.",
    options.smoothing && `Curves are smoothed with weight ${options.smoothing}.`,
    "Drag to zoom, and double-click to reset.",
    omittedCount && `Not charted: ${formatPlural(omittedCount, "more metric")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * @param {Api["Verdict"]} verdict
 * @param {import("../compare/lines.js").NamedGroup[]} groups
 */
function createVerdictCard(verdict, groups) {
  const pair = findVerdictPair(verdict, groups);
  const [first, second] = pair.map(({ color, name }) => createSwatch(color, name));
  const separator = createElement("span", { class: "muted" }, "against");
  return createCard(
    { title: "Verdict" },
    createElement("div", { class: "row report-pair" }, first, separator, second),
    createElement("div", { class: "row compare-pairwise" }, createVerdictSummary(verdict, pair)),
  );
}

/** @param {Report} report */
function mountReport(report) {
  const { comparison } = report;
  const lines = buildLines(comparison.groups, true);
  const groups = buildNamedGroups(lines);
  const [legend, results, settings, sensitivity] = [
    createLegend((highlighted) => setParams({ highlighted })),
    createResultsTable({ hasFixedThreshold: true }),
    createSettingsTable(),
    createSensitivityCharts(),
  ];
  legend.show(lines);
  results.show(groups, comparison);
  settings.show(groups, comparison.differing);
  sensitivity.show(groups, comparison.differing, comparison.metric);
  const [rankedChart, ...otherCharts] = createCurveCards(report, lines);
  const { verdict } = comparison;
  const main = createElement(
    "main",
    { class: "stack compare report" },
    createHeader(report),
    verdict && createVerdictCard(verdict, groups),
    createElement("div", { class: "row" }, legend.element),
    createElement("div", { class: "report-chart" }, rankedChart),
    createElement("p", { class: "hint" }, describeCharts(report)),
    results.element,
    settings.element,
    createNotesCard(report.runs),
    createElement("div", { class: "compare-grid" }, sensitivity.element, otherCharts),
    createRunsCard(report.runs, lines),
  );
  document.body.append(main);
  document.title = `${report.title} · PPO Scope report`;
}

/** @type {Report} */
const report = JSON.parse(document.querySelector("#report")?.textContent ?? "");
// Compare's components read only these parts of the runs and of the declarations.
setState({
  params: {},
  runs: new Map(report.runs.map((run) => [run.id, /** @type {Run} */ (/** @type {{}} */ (run))])),
  declarations: /** @type {Api["Declarations"]} */ ({ settings: report.settings }),
});
syncTheme();
mountReport(report);
