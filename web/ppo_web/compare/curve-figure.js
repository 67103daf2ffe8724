// The time series figure of one metric, for all lines of a comparison.

import { TIME_AXIS_TITLES } from "../charts/time-axis.js";
import { applyAlpha, getThemeToken } from "../core/colors.js";
import { formatChanges, formatPlural, selectExponentFormat } from "../core/format.js";
import { escapeLabel } from "../core/plot.js";
import { state } from "../core/store.js";

/** @typedef {import("./lines.js").Line} Line */

/**
 * @typedef {object} Curves The data fetched for one render of the charts.
 * @property {Line[]} lines
 * @property {Map<string, import("./lines.js").Branch>} branches Keyed by line id.
 * @property {Map<string, Api["RunSeries"]>} runs
 * @property {Map<string, Api["GroupBands"]>} bands Keyed by line id.
 * @property {import("../core/store.js").TimeAxis} x
 * @property {import("../core/plot.js").Zoom} zoom
 */

/** The key of the chart that shows the seed count at each point of the return curve. */
export const SEED_COUNT = "seed_count";
const MIN_SEEDS_IN_RANGE = 5;
const RANGE_MARGIN = 0.25;
const MAX_RETUNE_LINES = 24;

/**
 * Slices a curve's columns from the last point with x <= `start`.
 * @template {{ x: number[] }} Curve
 * @param {Curve} curve
 * @param {number} start
 * @returns {Curve}
 */
function sliceCurveFrom(curve, start) {
  const first = Math.max(
    0,
    curve.x.findLastIndex((x) => x <= start),
  );
  const columns = Object.entries(curve).map(([name, column]) => [
    name,
    Array.isArray(column) ? column.slice(first) : column,
  ]);
  return Object.fromEntries(columns);
}

/**
 * @param {Api["Line"]} curve
 * @param {string} name
 * @param {string} color
 * @param {number} width
 * @returns {Trace}
 */
function buildLineTrace({ x, y }, name, color, width) {
  const label = escapeLabel(name);
  const hovertemplate = `${label}<br><b>%{y:.4~g}</b> at %{x:,.6~r}<extra></extra>`;
  const mode = x.length === 1 ? "markers" : "lines";
  return { x, y, name: label, mode, line: { color, width }, marker: { color }, hovertemplate };
}

/**
 * @param {Line} line
 * @param {Api["Band"]} band
 * @returns {Trace[]}
 */
function buildBandTraces({ label, color, group }, { x, centre, low, high, runs }) {
  const seedCountText = `%{customdata[2]} of ${formatPlural(group.seeds, "seed")}`;
  const maxRunCount = Math.max(...runs);
  return [
    {
      x: [...x, ...x.toReversed()],
      y: [...high, ...low.toReversed()],
      name: "95% band",
      mode: "none",
      fill: "toself",
      fillcolor: applyAlpha(color, 0.17),
      hoverinfo: "skip",
    },
    // This solid trace overlays the dotted center line wherever all seeds have data.
    {
      x,
      y: centre.map((y, index) => (runs[index] === maxRunCount ? y : null)),
      name: "all seeds",
      mode: "lines",
      line: { color, width: 2 },
      hoverinfo: "skip",
    },
    {
      ...buildLineTrace({ x, y: centre }, label, color, 2),
      line: { color, width: 2, dash: "dot" },
      customdata: runs.map((count, index) => [low[index], high[index], count]),
      hovertemplate: `${escapeLabel(label)}<br><b>%{y:.4~g}</b> (%{customdata[0]:.3~g} to %{customdata[1]:.3~g})<br>${seedCountText} at %{x:,.6~r}<extra></extra>`,
    },
  ];
}

/**
 * Builds a line's traces; the last one is its legend entry.
 * @param {Line} line
 * @param {string} key
 * @param {Curves} curves
 * @param {number} start
 * @returns {Trace[]}
 */
function buildLineTraces(line, key, { runs, bands }, start) {
  const band = bands.get(line.id)?.bands[key === SEED_COUNT ? "episode_return" : key];
  if (key === SEED_COUNT) {
    if (!band) return [];
    const counts = buildLineTrace({ x: band.x, y: band.runs }, line.label, line.color, 1.6);
    return [{ ...counts, line: { ...counts.line, shape: "vh" } }];
  }
  const members = line.runs.flatMap((run) => {
    const series = runs.get(run.id)?.series[key];
    if (!series?.x.length) return [];
    const rawTrace = buildLineTrace(
      sliceCurveFrom(series, start),
      run.name,
      applyAlpha(line.color, 0.35),
      1,
    );
    if (line.aggregated) return [rawTrace];
    const mainTrace = buildLineTrace(
      sliceCurveFrom(series.smoothed ?? series, start),
      run.name,
      line.color,
      1.6,
    );
    return series.smoothed ? [rawTrace, mainTrace] : [mainTrace];
  });
  return band?.x.length
    ? [...members, ...buildBandTraces(line, sliceCurveFrom(band, start))]
    : members;
}

/**
 * Builds the retune markers as one trace, which renders much faster than one shape each.
 * @param {Curves} curves
 * @param {(line: Line) => number} getStartX
 * @returns {Trace[]}
 */
function buildRetuneTraces({ lines, runs }, getStartX) {
  const marks = lines.flatMap((line) =>
    (runs.get(line.runs[0].id)?.marks ?? []).flatMap(({ x, from_update, changes }) => {
      const { seed, total_timesteps, ...retuned } = changes;
      const text = `${line.label}: ${formatChanges(retuned)} from update ${from_update}`;
      return Object.keys(retuned).length && x >= getStartX(line)
        ? [{ x, text, color: line.color }]
        : [];
    }),
  );
  if (!marks.length) return [];
  const linePositions =
    marks.length <= MAX_RETUNE_LINES ? [...new Set(marks.map(({ x }) => x))] : [];
  return [
    {
      x: linePositions.flatMap((x) => [x, x, null]),
      y: linePositions.flatMap(() => [0, 1, null]),
      yaxis: "y2",
      name: "retune rules",
      mode: "lines",
      line: { color: getThemeToken("muted"), width: 1, dash: "dot" },
      hoverinfo: "skip",
    },
    {
      x: marks.map(({ x }) => x),
      y: marks.map(() => 1),
      yaxis: "y2",
      name: "retunes",
      mode: "markers",
      cliponaxis: false,
      marker: { symbol: "triangle-down", size: 9, color: marks.map(({ color }) => color) },
      hovertext: marks.map(({ text }) => escapeLabel(text)),
      hoverinfo: "text",
    },
  ];
}

/**
 * Limits the y range to the curves and the bands of enough seeds, with a margin. The band of two
 * seeds is 13 times as wide as their distance, and would flatten every curve.
 * @param {string} key
 * @param {Curves} curves
 * @param {(number | null)[]} curveValues
 */
function computeRangeLimits(key, { bands }, curveValues) {
  const values = [...curveValues];
  for (const group of bands.values()) {
    const band = group.bands[key];
    band?.runs.forEach((count, index) => {
      if (count >= MIN_SEEDS_IN_RANGE) values.push(band.low[index], band.high[index]);
    });
  }
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  const margin = RANGE_MARGIN * (high - low);
  return bands.size && margin > 0 ? { clipmin: low - margin, clipmax: high + margin } : {};
}

/**
 * Builds one metric's figure.
 * @param {{ key: string, label: string, is_rate?: boolean }} metric
 * @param {Curves} curves The fetched series.
 * @param {string | null} highlighted The id of the highlighted line; the others are dimmed.
 * @returns {Figure}
 */
export function buildCurveFigure({ key, label, is_rate: isRate }, curves, highlighted) {
  const { lines, branches, runs, x, zoom } = curves;
  /** @param {Line} line */
  const getStartX = (line) => runs.get(branches.get(line.id)?.fork ?? "")?.fork_x ?? -Infinity;
  /** @type {Map<number, { x: number, y: number, text: string }>} */
  const points = new Map();

  const data = lines.flatMap((line) => {
    const traces = buildLineTraces(line, key, curves, getStartX(line));
    const mainTrace = /** @type {Api["Line"] | undefined} */ (traces.at(-1));
    // A fork with no relative in the comparison is drawn in full, with its fork point marked.
    const commonForkId = line.runs.every((run) => run.forked_at === line.runs[0].forked_at)
      ? line.runs[0].id
      : "";
    const fork = branches.get(line.id)?.fork ?? commonForkId;
    const forkX = runs.get(fork)?.fork_x;
    if (forkX && mainTrace && mainTrace.x[0] <= forkX && key !== SEED_COUNT) {
      points.set(forkX, {
        x: forkX,
        y: sliceCurveFrom(mainTrace, forkX).y[0],
        text: `Forked at update ${state.runs.get(fork)?.forked_at}`,
      });
    }
    const opacity = highlighted && highlighted !== line.id ? 0.12 : 1;
    return traces.map((trace) => ({ ...trace, opacity, showlegend: trace === traces.at(-1) }));
  });
  /** @type {Trace} */
  const branchPoints = {
    x: [...points.values()].map((point) => point.x),
    y: [...points.values()].map((point) => point.y),
    name: "branch points",
    mode: "markers",
    marker: {
      symbol: "diamond",
      size: 9,
      color: getThemeToken("surface"),
      line: { color: getThemeToken("text"), width: 1.5 },
    },
    hovertext: [...points.values()].map((point) => point.text),
    hoverinfo: "text",
  };

  const values = data.flatMap(({ fill, y }) => (fill ? [] : /** @type {(number | null)[]} */ (y)));
  const isSeedCount = key === SEED_COUNT;
  const title = key === label ? "" : label.toLowerCase().replace("kl", "KL");
  const uirevision = `${x} ${zoom}`;
  return {
    data: [
      // Bands come first, so that none tints another group's curve.
      ...data.toSorted((a, b) => Number(!a.fill) - Number(!b.fill)),
      ...buildRetuneTraces(curves, getStartX),
      ...(points.size ? [branchPoints] : []),
    ],
    layout: {
      xaxis: {
        title: { text: TIME_AXIS_TITLES[x] },
        uirevision,
        ...(zoom ? { range: [...zoom] } : { autorange: true }),
      },
      yaxis: {
        title: { text: isSeedCount ? "seeds" : title },
        uirevision: `${x} ${!zoom}`,
        nticks: 6,
        autorangeoptions: computeRangeLimits(key, curves, values),
        exponentformat: selectExponentFormat(values),
        ...(isRate && { tickformat: "~%" }),
        ...((isSeedCount || (isRate && !values.some(Boolean))) && { rangemode: "tozero" }),
      },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    },
  };
}
