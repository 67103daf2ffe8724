// One time series chart per metric. Visible charts share one request.

import { getZoom } from "../charts/zoom.js";
import { postJson } from "../core/api.js";
import { applyAlpha, getThemeToken } from "../core/colors.js";
import { createElement, setChildren } from "../core/dom.js";
import {
  formatChanges,
  formatNumber,
  formatPercent,
  selectExponentFormat,
} from "../core/format.js";
import { escapeLabel } from "../core/plot.js";
import { getUnusedReason } from "../core/runs.js";
import { state } from "../core/store.js";
import { createSwatch } from "../ui/card.js";
import { buildTimeLayout, CHART_PERIOD_MS, createTimeCard } from "./time-chart.js";

/** @typedef {import("./record-source.js").RecordSource} RecordSource */
/** @typedef {import("../charts/task-metrics.js").ChartMetric} ChartMetric */
/** @typedef {import("./time-chart.js").TimeFrame} TimeFrame */

/**
 * @typedef {object} ChartSpec
 * @property {string} [unit] The y axis's title; the metric's label by default.
 * @property {string} [secondaryMetric] Another metric on the same chart.
 * @property {[string, string]} [legend] Legend labels of the two metrics.
 * @property {boolean} [percent]
 * @property {string} [emptyMessage] The message shown when there are no values.
 * @property {number} [floor] The lower limit of the y axis.
 */

const POINTS = 240;
const NO_EPISODE = "No episode has ended yet.";
// The minimum spacing of retune labels, as a fraction of the x range.
const LABEL_SPACING = 0.24;

/** In the order shown. Metrics that are not named here follow them. @type {Record<string, ChartSpec>} */
const SPECS = {
  episode_return: { unit: "return", emptyMessage: NO_EPISODE },
  clip_fraction: {
    unit: "fraction",
    percent: true,
    secondaryMetric: "zero_gradient_fraction",
    legend: ["clipped", "zero gradient"],
  },
  success_rate: { unit: "share of episodes", percent: true },
  eval_return: { unit: "return" },
  eval_success_rate: { unit: "share of episodes", percent: true },
  approx_kl: { unit: "nats" },
  entropy: { unit: "nats" },
  explained_variance: {
    unit: "fraction",
    floor: -1,
    emptyMessage: "Undefined while the value targets are constant.",
  },
  grad_norm: { unit: "norm" },
  policy_loss: { unit: "loss" },
  value_loss: { unit: "loss" },
  loss: { unit: "loss" },
  episode_length: { unit: "steps", emptyMessage: NO_EPISODE },
  value_target: { unit: "mean target" },
  action_std: { unit: "std", emptyMessage: "Applies to continuous actions only." },
  learning_rate: { unit: "learning rate" },
  gradient_steps: { unit: "steps" },
  steps_per_second: { unit: "steps/s" },
};

const UNCHARTED_KEYS = [
  "training_time",
  "dropped_info_keys",
  ...Object.values(SPECS).map((spec) => spec.secondaryMetric),
];
const OPTIONAL_KEYS = ["success_rate", "eval_return", "eval_success_rate", "observation_rms"];

/**
 * Returns the built-in metrics to chart, in order. An optional one is omitted until it is recorded.
 * @param {Run} run
 */
export function getBuiltInKeys(run) {
  return [...new Set([...Object.keys(SPECS), ...Object.keys(state.declarations.metrics)])].filter(
    (key) =>
      OPTIONAL_KEYS.includes(key) ? run.metric_keys.includes(key) : !UNCHARTED_KEYS.includes(key),
  );
}

/**
 * Creates the time series charts of a run, each on first use.
 * @param {RecordSource} source The run's records.
 */
export function createSeriesCards(source) {
  /** @type {Map<string, ReturnType<typeof createSeriesCard>>} */
  const cards = new Map();

  const renderSeries = async () => {
    const visibleCards = [...cards.values()].filter((card) => card.needsData());
    if (!source.latest())
      for (const card of visibleCards) card.showMessage(source.getEmptyReason());
    if (!visibleCards.length || !source.hasData()) return;
    const [{ x, smoothing }, range] = [state, getZoom()];
    const keys = visibleCards.flatMap((card) => card.keys);
    /** @type {Api["SeriesReply"]} */
    const { runs } = await postJson("/api/series", {
      runs: [source.run().id],
      keys,
      x,
      range,
      smoothing,
      points: POINTS,
    });
    for (const run of runs) for (const card of visibleCards) card.draw({ x, range, run });
  };
  const subscription = source.onChange(
    CHART_PERIOD_MS,
    () => [state.x, state.smoothing, state.params.zoom],
    renderSeries,
  );
  return {
    /** @param {ChartMetric} metric */
    getCard(metric) {
      const card = cards.get(metric.key) ?? createSeriesCard(source, metric, subscription.refresh);
      cards.set(metric.key, card);
      return card;
    },
    dispose() {
      subscription.dispose();
      for (const card of cards.values()) card.dispose();
    },
  };
}

/**
 * @param {RecordSource} source
 * @param {ChartMetric} metric
 * @param {() => void} onVisible
 */
function createSeriesCard(source, { key, label, meaning }, onVisible) {
  const { metrics } = state.declarations;
  const isBuiltIn = getBuiltInKeys(source.run()).includes(key);
  /** @type {ChartSpec} */
  const spec = isBuiltIn ? (SPECS[key] ?? {}) : { unit: "" };
  const { secondaryMetric } = spec;
  const keys =
    secondaryMetric && !getUnusedReason(source.run(), secondaryMetric)
      ? [key, secondaryMetric]
      : [key];
  const format = spec.percent ? formatPercent : formatNumber;
  const card = createTimeCard(source, { title: label, description: meaning, onVisible });
  const legend = createElement("div", { class: "chart-legend" });
  const unusedReason = isBuiltIn && getUnusedReason(source.run(), key);
  const isPrimary = key === "episode_return";
  card.element.dataset.metrics = keys.join(" ");
  if (!isBuiltIn) card.element.querySelector("h2")?.setAttribute("title", key);
  if (spec.secondaryMetric) card.element.lastChild?.before(legend);
  if (unusedReason) card.showMessage(unusedReason);

  /** @param {TimeFrame} frame */
  const renderSeries = (frame) => {
    const lines = keys.map((name) => frame.run.series[name]);
    if (!lines[0].x.length) return card.showMessage(spec.emptyMessage ?? "No values yet.");
    const getColors = () =>
      spec.secondaryMetric ? [getThemeToken("clipped"), getThemeToken("text")] : [source.color];
    card.draw(() => {
      const layout = buildTimeLayout(frame, source.scrubbed());
      const yaxis = {
        title: { text: spec.unit ?? escapeLabel(label) },
        nticks: 5,
        fixedrange: true,
        ...getYAxisScale(spec, lines[0]),
      };
      return {
        data: keys.flatMap((name, index) =>
          buildCurveTraces(name, lines[index], getColors()[index], spec),
        ),
        layout: {
          ...layout,
          yaxis,
          annotations: isPrimary ? buildRetuneLabels(frame, lines[0]) : [],
        },
      };
    });
    // An update without a finished episode has no return, so the last value is shown.
    const values = keys.map(
      (name, index) =>
        source.shown()?.scalars[name] ??
        (source.scrubbed() || frame.range ? null : lines[index].y.at(-1)),
    );
    if (!spec.legend) return card.setReadout(format(values[0]));
    const entries = spec.legend
      .slice(0, keys.length)
      .map((text, index) =>
        createSwatch(index ? "var(--text)" : "var(--clipped)", `${text} ${format(values[index])}`),
      );
    for (const [index, entry] of entries.entries()) entry.title = metrics[keys[index]].meaning;
    setChildren(legend, entries);
  };
  return { ...card, keys, draw: renderSeries, needsData: () => card.plot.visible && !unusedReason };
}

/**
 * @param {ChartSpec} spec
 * @param {Api["Series"]} series
 * @returns {Layout["yaxis"]}
 */
function getYAxisScale({ percent, floor }, { y }) {
  if (percent) return { tickformat: "~%", rangemode: "tozero" };
  if (floor !== undefined && Math.min(...y) < floor && Math.max(...y) > floor)
    return { range: [floor, 1.05] };
  return { exponentformat: selectExponentFormat(y) };
}

/**
 * The raw curve, and the smoothed one over it.
 * @param {string} name
 * @param {Api["Series"]} series
 * @param {string} color
 * @param {ChartSpec} spec
 * @returns {Trace[]}
 */
function buildCurveTraces(name, { x, y, update, smoothed }, color, { percent }) {
  /** @type {Trace} */
  const raw = {
    name,
    x,
    y,
    customdata: update,
    mode: x.length > 1 ? "lines" : "markers",
    marker: { color },
    line: smoothed ? { color: applyAlpha(color, 0.42), width: 1 } : { color, width: 1.5 },
    hovertemplate: `%{y:${percent ? ".1%" : ".4~g"}} at update %{customdata}<extra></extra>`,
  };
  if (!smoothed) return [raw];
  return [
    raw,
    {
      ...smoothed,
      name: `${name} smoothed`,
      mode: "lines",
      line: { color, width: 1.75 },
      hoverinfo: "skip",
    },
  ];
}

/**
 * @param {TimeFrame} frame
 * @param {Api["Series"]} series
 * @returns {Annotation[]}
 */
function buildRetuneLabels({ range, run }, { x }) {
  const [low, high] = range ?? [x[0], x[x.length - 1]];
  /** @type {Annotation[]} */
  const labels = [];
  const labelWidth = LABEL_SPACING * (high - low);
  let limit = high;
  for (const mark of run.marks.toReversed()) {
    // A label ends at its mark, or starts there if the left edge is too close.
    const startsAtMark = mark.x - low <= labelWidth;
    if (mark.x + (startsAtMark ? labelWidth : 0) > limit || mark.x < low) continue;
    limit = mark.x - labelWidth;
    const [first, ...others] = Object.entries(mark.changes);
    labels.push({
      x: mark.x,
      y: 0,
      yref: "paper",
      xanchor: startsAtMark ? "left" : "right",
      yanchor: "bottom",
      text: escapeLabel(
        formatChanges(Object.fromEntries(first ? [first] : [])) + (others.length ? ", …" : ""),
      ),
      font: { color: getThemeToken("warning"), size: 10.5 },
      bgcolor: applyAlpha(getThemeToken("surface"), 0.8),
    });
  }
  return labels;
}
