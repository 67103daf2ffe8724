// Histogram figures. A bar's area equals its fraction of the samples.

import { applyAlpha, getThemeToken } from "../core/colors.js";
import { formatNumber, formatPercent, formatPlural } from "../core/format.js";
import { state } from "../core/store.js";
import { buildRatioAxis, getClipBounds, scaleRatio } from "./ratio-axis.js";

/** @typedef {{ left: number, right: number, density: number, label: string }} Bin */

const MIN_INNER_LABEL_CLIP_RANGE = 0.35;

/** @param {number[]} counts */
const sumCounts = (counts) => counts.reduce((total, count) => total + count, 0);

/**
 * Returns the bin counts of one epoch, or their sum over all epochs.
 * @param {number[][]} ratios Bin counts, with shape [epoch][bin].
 * @param {number | null} epoch Zero-based and clamped to the last epoch; null sums all.
 */
export function getRatioCounts(ratios, epoch) {
  if (epoch !== null) return ratios[Math.min(epoch, ratios.length - 1)];
  return ratios[0].map((_, bin) => sumCounts(ratios.map((counts) => counts[bin])));
}

/**
 * @param {number[]} counts
 * @returns {Bin[]}
 */
function computeRatioBins(counts) {
  const edges = state.declarations.ratio_edges;
  const total = sumCounts(counts) || 1;
  return counts.map((count, index) => {
    const [low, high] = [edges[index], edges[index + 1]];
    const [left, right] = [scaleRatio(low), scaleRatio(high)];
    const fraction = count / total;
    const rangeText =
      index === counts.length - 1 ? `at ${low} and above` : `from ${low} to ${high}`;
    return {
      left,
      right,
      density: fraction / (right - left),
      label: `${formatPercent(fraction, 2)} ${rangeText}`,
    };
  });
}

/**
 * Returns the maximum bin density, so that several ratio histograms can share a y axis.
 * @param {number[]} counts The sample count of each bin.
 */
export function getMaxRatioDensity(counts) {
  return Math.max(...computeRatioBins(counts).map((bin) => bin.density));
}

/**
 * Builds the bars as one filled polygon per interval, which Plotly renders much faster than
 * separate rectangles. A bin that straddles an interval boundary is split there.
 * @param {string} name
 * @param {Bin[]} bins
 * @param {number[][]} intervals
 * @param {string} color
 * @returns {Trace}
 */
function buildBarTrace(name, bins, intervals, color) {
  /** @type {[x: number | null, y: number | null, bin?: Bin][]} */
  const vertices = [];
  for (const [from, to] of intervals) {
    vertices.push([from, 0]);
    for (const bin of bins.filter(({ left, right }) => right > from && left < to)) {
      vertices.push(
        [Math.max(bin.left, from), bin.density, bin],
        [Math.min(bin.right, to), bin.density, bin],
      );
    }
    vertices.push([to, 0], [null, null]);
  }
  return {
    name,
    x: vertices.map(([x]) => x),
    y: vertices.map(([, y]) => y),
    text: vertices.map(([, , bin]) => bin?.label ?? ""),
    mode: "none",
    fill: "toself",
    fillcolor: color,
    hoveron: "points",
    hoverinfo: "text",
  };
}

/**
 * @param {number} clipRange
 * @param {string} color
 * @returns {Layout}
 */
function buildClipRangeLayout(clipRange, color) {
  const [x0, x1] = getClipBounds(clipRange);
  const fullHeight = /** @type {const} */ ({ yref: "paper", y0: 0, y1: 1 });
  const line = { color: getThemeToken("muted"), width: 1 };
  return {
    shapes: [
      {
        ...fullHeight,
        name: "clip band",
        type: "rect",
        x0,
        x1,
        layer: "below",
        fillcolor: applyAlpha(color, 0.09),
        line: { width: 0 },
      },
      { ...fullHeight, type: "line", x0, x1: x0, line },
      { ...fullHeight, type: "line", x0: x1, x1, line },
    ],
    // The labels of a wide range are inside it, because the margins have no room for them.
    annotations: [x0, x1].map((x, side) => ({
      x,
      y: 1,
      yref: "paper",
      xanchor: Boolean(side) === clipRange < MIN_INNER_LABEL_CLIP_RANGE ? "left" : "right",
      yanchor: "top",
      text: `1 ${side ? "+" : "−"} ${formatNumber(clipRange)}`,
    })),
  };
}

/**
 * Builds the probability ratio histogram with its clip range.
 * @param {object} options
 * @param {number[]} options.counts From `getRatioCounts`.
 * @param {number | null} options.clipRange Null if the objective does not clip.
 * @param {string} options.color The bar color.
 * @param {number[]} [options.outline] Reference counts, drawn as an outline.
 * @param {number | null} [options.pendingClipRange] A pending clip range, drawn dotted.
 * @param {number} [options.maxDensity] The y axis maximum, from `getMaxRatioDensity`.
 * @param {boolean} [options.compact] Uses fewer axis ticks.
 * @returns {Figure}
 */
export function buildRatioFigure({
  counts,
  clipRange,
  color,
  outline,
  pendingClipRange,
  maxDensity,
  compact,
}) {
  const bins = computeRatioBins(counts);
  const [start, end] = getClipBounds(1);
  const [lower, upper] = getClipBounds(clipRange ?? 1);
  const tails = [
    [start, lower],
    [upper, end],
  ];
  const data = [
    buildBarTrace("inside", bins, [[lower, upper]], color),
    buildBarTrace("clipped", bins, tails, getThemeToken("clipped")),
  ];
  if (outline) {
    const steps = computeRatioBins(outline);
    data.push({
      name: "outline",
      mode: "lines",
      x: steps.flatMap(({ left, right }) => [left, right]),
      y: steps.flatMap(({ density }) => [density, density]),
      line: { color: applyAlpha(getThemeToken("text"), 0.6), width: 1 },
      hoverinfo: "skip",
    });
  }
  const { shapes = [], annotations = [] } =
    clipRange === null ? {} : buildClipRangeLayout(clipRange, color);
  if (pendingClipRange) {
    const [x0, x1] = getClipBounds(pendingClipRange);
    const line = /** @type {const} */ ({
      color: getThemeToken("warning"),
      width: 1.5,
      dash: "dot",
    });
    shapes.push({ name: "coming band", type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, line });
  }
  const last = bins[bins.length - 1];
  if (last.density > 0) {
    const text = last.label;
    annotations.push({
      x: 1,
      xref: "paper",
      xanchor: "right",
      y: 0.9,
      yref: "paper",
      yanchor: "top",
      text,
      bgcolor: applyAlpha(getThemeToken("surface"), 0.8),
    });
  }
  return {
    data,
    layout: {
      hovermode: "x",
      shapes,
      annotations,
      margin: { l: 44 },
      xaxis: {
        ...buildRatioAxis(compact ? "compact" : "wide"),
        title: { text: compact ? "ratio" : "probability ratio, new ÷ old (asinh scale)" },
      },
      yaxis: {
        title: { text: "density" },
        range: [0, 1.08 * (maxDensity ?? getMaxRatioDensity(counts))],
        fixedrange: true,
        nticks: 5,
      },
    },
  };
}

/**
 * @typedef {object} VisibleBins The bins to draw.
 * @property {number} low
 * @property {number} high
 * @property {number[]} counts
 * @property {number} total The sample count, including the outliers.
 * @property {string} note Describes the outliers outside the bins; empty if there are none.
 */

/**
 * Selects a histogram's finer bins, if outliers compress the bins that span every sample.
 * @param {Histogram} histogram
 * @returns {VisibleBins}
 */
export function excludeOutliers(histogram) {
  const { low, high, counts } = histogram.inliers ?? histogram;
  const total = sumCounts(histogram.counts);
  const outlierCount = total - sumCounts(counts);
  const extremes = [histogram.low, histogram.high]
    .filter((extreme) => extreme < low || extreme > high)
    .map((extreme) => formatNumber(extreme));
  const note = outlierCount
    ? `${formatPlural(outlierCount, "outlier")}, ${outlierCount > extremes.length ? "to" : "at"} ${extremes.join(" and ")}`
    : "";
  return { low, high, counts, total: total || 1, note };
}

/**
 * Builds a histogram with uniform bins, for advantages or value targets.
 * @param {object} options
 * @param {VisibleBins} options.histogram From `excludeOutliers`.
 * @param {string} options.color The bar color.
 * @param {string} options.title The x axis title.
 * @param {[number, number]} [options.range] The x axis range, if shared between charts.
 * @param {number} [options.maxDensity] The y axis maximum, from `getMaxDensity`.
 * @returns {Figure}
 */
export function buildHistogramFigure({ histogram, color, title, range, maxDensity }) {
  const { low, counts, total, note } = histogram;
  const width = getBinWidth(histogram);
  // Enough significant digits to distinguish adjacent bin edges, such as 99.71 and 99.72.
  const digits = Math.min(12, 2 + Math.ceil(Math.log10(Math.abs(low) / width + counts.length)));
  const bins = counts.map((count, index) => {
    const [left, right, fraction] = [low + index * width, low + (index + 1) * width, count / total];
    const label = `${formatPercent(fraction)} from ${formatNumber(left, digits)} to ${formatNumber(right, digits)}`;
    return { left, right, density: fraction / width, label };
  });
  return {
    data: [buildBarTrace(title, bins, [[low, low + counts.length * width]], color)],
    layout: {
      hovermode: "x",
      margin: { t: 18 },
      annotations: note
        ? [
            {
              text: note,
              x: 1,
              xref: "paper",
              xanchor: "right",
              y: 1,
              yref: "paper",
              yanchor: "bottom",
            },
          ]
        : [],
      xaxis: {
        title: { text: title },
        range,
        nticks: 5,
        tickangle: 0,
        zeroline: true,
        zerolinecolor: getThemeToken("line-strong"),
        fixedrange: true,
      },
      yaxis: {
        title: { text: "density" },
        range: [0, 1.08 * (maxDensity ?? getMaxDensity(histogram))],
        fixedrange: true,
        nticks: 4,
      },
    },
  };
}

/**
 * Resamples a histogram onto a wider range with the same bin count, so that histograms on shared
 * axes have comparable densities. A split bin's count is divided in proportion to width.
 * @param {VisibleBins} histogram
 * @param {number} low The new lower edge.
 * @param {number} high The new upper edge.
 * @returns {VisibleBins}
 */
export function rebinHistogram(histogram, low, high) {
  const [sourceBinWidth, width] = [
    getBinWidth(histogram),
    getBinWidth({ ...histogram, low, high }),
  ];
  /** @param {number} edge */
  const countBelow = (edge) => {
    const bins = (edge - histogram.low) / sourceBinWidth;
    return sumCounts(
      histogram.counts.map((count, bin) => count * Math.min(1, Math.max(0, bins - bin))),
    );
  };
  const counts = histogram.counts.map(
    (_, bin) => countBelow(low + (bin + 1) * width) - countBelow(low + bin * width),
  );
  return { ...histogram, low, high, counts };
}

/** @param {VisibleBins} histogram */
function getBinWidth({ low, high, counts }) {
  return (high - low || 1) / counts.length;
}

/**
 * Returns the maximum bin density of `buildHistogramFigure`.
 * @param {VisibleBins} histogram From `excludeOutliers`.
 */
export function getMaxDensity(histogram) {
  return Math.max(...histogram.counts) / histogram.total / getBinWidth(histogram);
}
