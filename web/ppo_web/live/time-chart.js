// Shared behavior of Live's time series charts: zoom, retune markers, and click to seek.

import { TIME_AXIS_TITLES } from "../charts/time-axis.js";
import { getZoom, setZoom } from "../charts/zoom.js";
import { getThemeToken } from "../core/colors.js";
import { combineDisposers } from "../core/dom.js";
import { isActive } from "../core/runs.js";
import { setState, watchState } from "../core/store.js";
import { createChartCard } from "../ui/card.js";
import { createButton } from "../ui/controls.js";

// More lines would hide the curve, so they become ticks along the top edge.
const MAX_FULL_HEIGHT_LINES = 20;

export const CHART_PERIOD_MS = 180;

/**
 * Creates a chart card with the shared zoom and click to seek.
 * @param {import("./record-source.js").RecordSource} source The run's records.
 * @param {Parameters<typeof createChartCard>[0]} options
 */
export function createTimeCard(source, options) {
  const reset = createButton("Reset the zoom", () => setZoom(null), {
    icon: "reset",
    iconOnly: true,
    small: true,
  });
  const card = createChartCard({
    ...options,
    actions: reset,
    isStreaming: () => isActive(source.run()),
    onZoom: setZoom,
    onClick: ({ customdata }) => typeof customdata === "number" && setState({ at: customdata }),
  });
  const stopWatching = watchState(
    () => getZoom() === null,
    (isUnzoomed) => reset.toggleAttribute("hidden", isUnzoomed),
  );
  return { ...card, dispose: combineDisposers(stopWatching, card.dispose) };
}

/**
 * Builds vertical lines as one path shape, because a run can have thousands of retunes.
 * @param {string} name
 * @param {number[]} positions
 * @param {Shape["line"]} line
 * @returns {Shape[]}
 */
function buildVerticalLines(name, positions, line) {
  const bottom = positions.length > MAX_FULL_HEIGHT_LINES ? 0.96 : 0;
  const path = positions.map((x) => `M${x},${bottom}L${x},1`).join("");
  return path ? [{ name, type: "path", path, yref: "paper", line }] : [];
}

/**
 * @typedef {object} TimeFrame A series request's axis and range, with its response.
 * @property {import("../core/store.js").TimeAxis} x
 * @property {[number, number] | null} range
 * @property {Api["RunSeries"]} run
 */

/**
 * Builds the x axis and markers of a time series chart.
 * @param {TimeFrame} frame The series response with its axis and range.
 * @param {import("./record-source.js").ChartRecord | undefined} scrubbed The timeline's record, marked with a cursor.
 * @returns {Layout}
 */
export function buildTimeLayout({ x, range, run }, scrubbed) {
  const cursor = scrubbed && (x === "training_time" ? scrubbed.scalars.training_time : scrubbed[x]);
  return {
    meta: { update: run.update },
    uirevision: `${x} ${range}`,
    hovermode: "x",
    xaxis: {
      title: { text: TIME_AXIS_TITLES[x] },
      nticks: 6,
      tickangle: 0,
      ...(range ? { range: [...range] } : { autorange: true }),
    },
    shapes: [
      ...buildVerticalLines(
        "retunes",
        run.marks.map((mark) => mark.x),
        { color: getThemeToken("warning"), width: 1, dash: "dot" },
      ),
      ...buildVerticalLines("fork", run.fork_x === null ? [] : [run.fork_x], {
        color: getThemeToken("muted"),
        width: 1,
        dash: "dash",
      }),
      ...buildVerticalLines("scrubbed", cursor === undefined ? [] : [cursor], {
        color: getThemeToken("text"),
        width: 1,
      }),
    ],
  };
}
