// The range and ticks of a painted axis. They follow Plotly's, so that a chart looks the same when
// Plotly takes it over.

import { formatCompact, formatNumber } from "./format.js";

/** @typedef {{ value: number, label: string }} Tick */
/** @typedef {NonNullable<Layout["xaxis"]>} Axis */

/** The fraction of an automatic y axis that is left empty at each end. */
const Y_PADDING = 0.05;
const MIN_TICK_SPACING = { x: 80, y: 40 };

/**
 * Returns the minimum and maximum of the traces' values on a primary axis; infinite if none.
 * @param {Trace[]} traces
 * @param {"x" | "y"} letter
 */
export function computeBounds(traces, letter) {
  let [low, high] = [Infinity, -Infinity];
  for (const trace of traces) {
    if (letter === "y" && trace.yaxis) continue;
    for (const value of trace[letter] ?? []) {
      if (typeof value !== "number") continue;
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  return [low, high];
}

/**
 * Returns an axis's range, which is in exponents on a log axis.
 * @param {Figure} figure
 * @param {"x" | "y"} letter
 * @returns {number[]}
 */
export function computeRange({ data, layout }, letter) {
  const { range, type, rangemode, autorangeoptions } = layout[`${letter}axis`] ?? {};
  if (range) return range;
  const bounds = computeBounds(data, letter);
  if (bounds[0] > bounds[1]) return [0, 1];
  let [low, high] = type === "log" ? bounds.map(Math.log10) : bounds;
  const startsAtZero = rangemode === "tozero" && low >= 0;
  if (startsAtZero) low = 0;
  if (low === high) return [startsAtZero ? 0 : low - 1, high + 1];
  const [lowPadding, highPadding] =
    letter === "x" ? [0, 0] : [startsAtZero ? 0 : Y_PADDING, Y_PADDING];
  const span = (high - low) / (1 - lowPadding - highPadding);
  return [
    Math.max(low - lowPadding * span, Number(autorangeoptions?.clipmin ?? -Infinity)),
    Math.min(high + highPadding * span, Number(autorangeoptions?.clipmax ?? Infinity)),
  ];
}

/**
 * Returns the multiples of a round step between `low` and `high`.
 * @param {number} low
 * @param {number} high
 * @param {number} maxCount
 */
function listRoundValues(low, high, maxCount) {
  const roughStep = (high - low) / maxCount;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * ([2, 5].find((factor) => factor * power > roughStep) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: maxCount + 1 }, (_, index) =>
    Number(((first + index) * step).toPrecision(12)),
  ).filter((value) => value <= high);
}

/**
 * @param {number} low The exponent at the axis's start.
 * @param {number} high The exponent at its end.
 * @param {number} maxCount
 */
function listLogValues(low, high, maxCount) {
  const roughStep = (high - low) / maxCount;
  if (high - low < 1) return listRoundValues(10 ** low, 10 ** high, maxCount);
  const [step, factors] = roughStep > 0.7 ? [Math.ceil(roughStep), [1]] : [1, [1, 2, 5]];
  const first = step * Math.floor(low / step);
  return Array.from({ length: Math.ceil((high - first) / step) + 1 }, (_, i) => first + i * step)
    .flatMap((exponent) => factors.map((factor) => Number(`${factor}e${exponent}`)))
    .filter((value) => value >= 10 ** low && value <= 10 ** high);
}

/**
 * @param {number} value
 * @param {Axis} axis
 * @param {number} maxMagnitude Of the axis's ticks.
 */
function formatTick(value, { tickformat }, maxMagnitude) {
  const isCompact = maxMagnitude >= 1e4 && value === Number(value.toPrecision(3));
  let text = isCompact ? formatCompact(value) : formatNumber(value, 12);
  if (tickformat === "~%") text = `${formatNumber(100 * value, 10)}%`;
  return text.replaceAll("-", "−");
}

/**
 * Returns an axis's ticks.
 * @param {Axis} axis With its `range`.
 * @param {"x" | "y"} letter
 * @param {number} length In pixels.
 * @returns {Tick[]}
 */
export function computeTicks(axis, letter, length) {
  const { tickvals, ticktext, range: [low, high] = [], type, nticks } = axis;
  if (tickvals) return tickvals.map((value, index) => ({ value, label: `${ticktext?.[index]}` }));
  const maxCount =
    nticks ?? Math.floor(Math.min(9, Math.max(4, length / MIN_TICK_SPACING[letter]))) + 1;
  const values = (type === "log" ? listLogValues : listRoundValues)(low, high, maxCount);
  const maxMagnitude = Math.max(...values.map(Math.abs));
  return values.map((value) => ({
    value,
    label: formatTick(value, axis, type === "log" ? value : maxMagnitude),
  }));
}
