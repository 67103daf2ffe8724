// A search's charts: the tuning scores in order, and parallel coordinates.

import { getMetricFormat } from "../compare/metric-picker.js";
import { applyAlpha, getThemeToken } from "../core/colors.js";
import { ENV_PREFIX } from "../core/env-arguments.js";
import { formatSetting } from "../core/format.js";
import { escapeLabel } from "../core/plot.js";
import { formatSampledValue, formatSampledValues } from "./values.js";

/** @typedef {Api["Search"]} Search */
/** @typedef {Api["Trial"]} Trial */
/**
 * @typedef {object} Axis
 * @property {string} label
 * @property {(trial: Trial) => number | null} getPosition From 0 to 1.
 * @property {[number, string][]} ticks Each position with its text.
 */

const MAX_TICKS = 8;
const MAX_TICK_LENGTH = 16;
const MIN_LABEL_WIDTH = 110;

/**
 * @param {Trial} trial
 * @param {Search["metric"]} metric
 */
function formatHoverText({ number, status, last_score: score, values }, metric) {
  return [
    `Trial ${number}, ${status}: ${getMetricFormat(metric)(score)}`,
    ...formatSampledValues(values),
  ]
    .map(escapeLabel)
    .join("<br>");
}

/**
 * Builds each trial's score by its number, with the best complete score so far.
 * @param {Search} search
 * @returns {Figure}
 */
export function buildHistoryFigure({ trials, trial_count: trialCount, metric }) {
  const [accent, muted] = ["accent", "muted"].map(getThemeToken);
  const selectBest = metric.direction === "maximize" ? Math.max : Math.min;
  /** @type {number | null} */
  let best = null;
  const bestScores = trials.map(({ score }) => {
    if (score !== null) best = selectBest(best ?? score, score);
    return best;
  });
  /** @type {(status: Trial["status"], name: string, marker: object) => Figure["data"][number]} */
  const buildMarkers = (status, name, marker) => {
    const selected = trials.filter((trial) => trial.status === status);
    return {
      name,
      mode: "markers",
      x: selected.map((trial) => trial.number),
      y: selected.map((trial) => trial.last_score),
      customdata: selected.map((trial) => trial.number),
      text: selected.map((trial) => formatHoverText(trial, metric)),
      hoverinfo: "text",
      marker: { size: 7, ...marker },
    };
  };
  return {
    data: [
      {
        name: "Best so far",
        mode: "lines",
        x: trials.map((trial) => trial.number),
        y: bestScores,
        hoverinfo: "skip",
        line: { shape: "hv", width: 1.5, color: accent },
      },
      buildMarkers("complete", "Complete", { color: accent }),
      buildMarkers("pruned", "When pruned", { color: muted, symbol: "circle-open" }),
    ],
    layout: {
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      margin: { t: 24 },
      xaxis: {
        title: { text: "Trial" },
        range: [0.5, trialCount + 0.5],
        dtick: trialCount <= 10 ? 1 : undefined,
      },
      yaxis: {
        title: { text: escapeLabel(metric.label) },
        ...(metric.is_rate && { tickformat: "~%" }),
      },
    },
  };
}

/**
 * @param {string} name
 * @param {Search["space"][string]} dimension
 * @returns {Axis}
 */
function buildSettingAxis(name, dimension) {
  const label = name.replace(ENV_PREFIX, "");
  if (dimension.kind === "choices") {
    const keys = dimension.values.map((value) => JSON.stringify(value));
    const step = Math.ceil(keys.length / MAX_TICKS);
    return {
      label,
      getPosition: ({ values }) => keys.indexOf(JSON.stringify(values[name])) / (keys.length - 1),
      ticks: dimension.values.flatMap((value, index) =>
        index % step ? [] : [[index / (keys.length - 1), formatSampledValue(value)]],
      ),
    };
  }
  const scale = dimension.log ? Math.log : Number;
  const [low, high] = [dimension.low, dimension.high].map((bound) => scale(bound));
  return {
    label: dimension.log ? `${label} (log)` : label,
    getPosition: ({ values }) => (scale(Number(values[name])) - low) / (high - low),
    ticks: [
      [0, formatSetting(dimension.low)],
      [1, formatSetting(dimension.high)],
    ],
  };
}

/**
 * @param {Trial[]} trials Those with a score.
 * @param {Search["metric"]} metric
 * @returns {Axis} Better scores are higher on it.
 */
function buildScoreAxis(trials, metric) {
  const scores = trials.map((trial) => trial.last_score ?? 0);
  const bounds = [Math.min(...scores), Math.max(...scores)];
  const [worst, best] = metric.direction === "maximize" ? bounds : bounds.toReversed();
  return {
    label: "tuning score",
    getPosition: ({ last_score: score }) =>
      best === worst ? 1 : ((score ?? 0) - worst) / (best - worst),
    ticks: [
      [0, getMetricFormat(metric)(worst)],
      [1, getMetricFormat(metric)(best)],
    ],
  };
}

/**
 * Builds parallel coordinates from SVG lines, since Plotly's own need WebGL.
 * @param {Search} search It needs a ranked trial with a score.
 * @param {number} width The chart's width in pixels.
 * @returns {Figure}
 */
export function buildParallelFigure({ trials, space, metric }, width) {
  const [accent, muted, text] = ["accent", "muted", "text"].map(getThemeToken);
  const worstFirst = trials
    .filter((trial) => trial.rank !== null && trial.last_score !== null)
    .sort((a, b) => (b.rank ?? 0) - (a.rank ?? 0) || b.number - a.number);
  const axes = [
    ...Object.entries(space).map(([name, dimension]) => buildSettingAxis(name, dimension)),
    buildScoreAxis(worstFirst, metric),
  ];
  const x = axes.map((_, index) => index);
  const data = worstFirst.map((trial, index) => {
    const isBest = index === worstFirst.length - 1;
    const color =
      trial.status === "complete"
        ? applyAlpha(accent, 0.15 + 0.85 * ((index + 1) / worstFirst.length) ** 6)
        : applyAlpha(muted, 0.25);
    return {
      mode: /** @type {const} */ ("lines+markers"),
      x,
      y: axes.map((axis) => axis.getPosition(trial)),
      customdata: x.map(() => trial.number),
      text: formatHoverText(trial, metric),
      hoverinfo: /** @type {const} */ ("text"),
      line: { color, width: isBest ? 2.5 : 1.2 },
      marker: { color, size: 4 },
    };
  });
  const annotations = axes.flatMap((axis, index) =>
    axis.ticks.map(([position, label]) => ({
      x: index,
      y: position,
      text: escapeLabel(label.slice(0, MAX_TICK_LENGTH)),
      yshift: position === 0 ? -13 : 13,
      font: { color: text },
      bgcolor: getThemeToken("surface"),
    })),
  );
  const isNarrow = width / axes.length < MIN_LABEL_WIDTH;
  return {
    data,
    layout: {
      annotations,
      margin: { l: 8, r: 8, b: 28 },
      xaxis: {
        tickvals: x,
        ticktext: axes.map((axis) => escapeLabel(axis.label)),
        tickangle: isNarrow ? -90 : 0,
        range: [-0.4, axes.length - 0.6],
        automargin: true,
        // @ts-expect-error: @types/plotly.js lacks this attribute.
        ticklabelstandoff: isNarrow ? 12 : 3,
        showgrid: true,
        showline: false,
        gridcolor: getThemeToken("line-strong"),
        fixedrange: true,
      },
      yaxis: { visible: false, range: [-0.1, 1.1], fixedrange: true },
    },
  };
}
