// A heatmap of every update's ratio histogram, with the clip bounds.

import { buildRatioAxis, getClipBounds, scaleRatio } from "../charts/ratio-axis.js";
import { getZoom } from "../charts/zoom.js";
import { getJson } from "../core/api.js";
import { applyAlpha, getThemeToken } from "../core/colors.js";
import { combineDisposers } from "../core/dom.js";
import { getNoRatiosReason, getUnusedReason } from "../core/runs.js";
import { state } from "../core/store.js";
import { getSelectedEpoch } from "./epoch.js";
import { buildTimeLayout, CHART_PERIOD_MS, createTimeCard } from "./time-chart.js";

const COLUMNS = 80;
// Bins near 1 are narrower than a pixel, so they are max-pooled into rows.
const ROWS = 91;

/**
 * Creates the ratio heatmap.
 * @param {import("./record-source.js").RecordSource} source The run's records.
 */
export function createRatioMapCard(source) {
  const { id } = source.run();
  const unusedReason = getNoRatiosReason(source.run());
  const isClipped = !getUnusedReason(source.run(), "clip_fraction");
  const card = createTimeCard(source, {
    title: "Ratios over time",
    description: `Each column is one update's histogram, shaded by density${isClipped ? "; red lines are the clip bounds" : ""}.`,
    onVisible: () => subscription.refresh(),
  });
  card.element.classList.add("wide");

  const renderHeatmap = async () => {
    if (unusedReason || !source.latest())
      return card.showMessage(unusedReason ?? source.getEmptyReason());
    if (!card.plot.visible || !source.hasData()) return;
    const [{ x }, range, epoch] = [state, getZoom(), getSelectedEpoch()];
    /** @type {Api["RatioMapReply"]} */
    const map = await getJson(`/api/runs/${id}/ratio-map`, {
      x,
      epoch,
      columns: COLUMNS,
      low: range?.[0],
      high: range?.[1],
    });
    if (!map.x.length) return;
    card.setReadout(epoch !== null && `epoch ${epoch + 1}`);
    card.draw(() => ({
      data: [buildHeatmapTrace(map, source.color), ...(isClipped ? buildClipBoundTraces(map) : [])],
      layout: {
        ...buildTimeLayout({ x, range, run: map.run }, source.scrubbed()),
        yaxis: { ...buildRatioAxis("compact"), title: { text: "ratio" } },
      },
    }));
  };
  const subscription = source.onChange(
    CHART_PERIOD_MS,
    () => [state.x, state.params.zoom, getSelectedEpoch()],
    renderHeatmap,
  );
  return { element: card.element, dispose: combineDisposers(subscription.dispose, card.dispose) };
}

/**
 * @param {Api["RatioMapReply"]} map
 * @param {string} color
 * @returns {Trace}
 */
function buildHeatmapTrace(map, color) {
  const edges = state.declarations.ratio_edges.map(scaleRatio);
  const rowEdges = Array.from({ length: ROWS + 1 }, (_, row) => edges[0] * (1 - (2 * row) / ROWS));
  const binsOfRows = rowEdges
    .slice(1)
    .map((top, row) => [
      edges.findLastIndex((edge) => edge <= rowEdges[row]),
      edges.findLastIndex((edge) => edge < top) + 1,
    ]);
  // The square root keeps low-density tails visible. Each column is normalized separately, so that
  // concentrated histograms do not reduce the contrast of wide ones.
  const z = map.density.map((column) => {
    const maxDensity = Math.max(...column) || 1;
    return binsOfRows.map((bins) => Math.sqrt(Math.max(...column.slice(...bins)) / maxDensity));
  });
  return {
    type: "heatmap",
    name: "density",
    x: getColumnEdges(map),
    y: rowEdges,
    z,
    transpose: true,
    zmin: 0,
    zmax: 1,
    colorscale: [
      [0, applyAlpha(color, 0)],
      [1, applyAlpha(color, 1)],
    ],
    showscale: false,
    hoverinfo: "skip",
  };
}

/**
 * @param {Api["RatioMapReply"]} map
 * @returns {Trace[]}
 */
function buildClipBoundTraces(map) {
  const clipRanges = [map.clip_range[0], ...map.clip_range];
  return ["lower edge", "upper edge"].map((name, side) => ({
    name,
    x: getColumnEdges(map),
    y: clipRanges.map((clipRange) => (clipRange === null ? null : getClipBounds(clipRange)[side])),
    customdata: [map.update[0], ...map.update],
    text: clipRanges.map((clipRange) => `${clipRange?.toPrecision(3)}`),
    mode: "lines",
    line: { color: getThemeToken("clipped"), width: 1.25, shape: "vh" },
    ...(side
      ? { hovertemplate: "clip range %{text} at update %{customdata}<extra></extra>" }
      : { hoverinfo: "skip" }),
  }));
}

/**
 * A column ends where its update does, so that a retune's marker falls between two columns.
 * @param {Api["RatioMapReply"]} map
 */
function getColumnEdges({ x, update }) {
  return [x[0] - x[0] / update[0], ...x];
}
