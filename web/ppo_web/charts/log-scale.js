// The logarithmic y axis of a time series chart.

import { computeBounds } from "../core/axis-scale.js";
import { applyAlpha, getThemeToken } from "../core/colors.js";

/**
 * Returns the figure on a log axis. Curves omit values up to zero, and a note says so.
 * @param {Figure} figure
 * @returns {Figure}
 */
export function applyLogScale({ data, layout }) {
  let hasOmittedValues = false;
  /** @param {Trace} trace @param {(value: number) => number | null} convert */
  const mapValues = (trace, convert) => ({
    ...trace,
    y: /** @type {(number | null)[]} */ (trace.y).map((y) => (y === null ? y : convert(y))),
  });
  /** @param {Trace} trace */
  const isCurve = ({ yaxis, fill }) => !yaxis && !fill;
  const positiveData = data.map((trace) =>
    isCurve(trace)
      ? mapValues(trace, (y) => {
          hasOmittedValues ||= y <= 0;
          return y > 0 ? y : null;
        })
      : trace,
  );
  // A band is one polygon, which a gap would break, so it is cut off below the curves instead.
  const floor = computeBounds(positiveData.filter(isCurve), "y")[0] / 2;
  const { range, rangemode, autorangeoptions, title, ...yaxis } = layout.yaxis ?? {};
  /** @type {Annotation} */
  const note = {
    text: "Values ≤ 0 are omitted on a log axis",
    xref: "paper",
    yref: "paper",
    x: 1,
    y: 1,
    xanchor: "right",
    yanchor: "top",
    bgcolor: applyAlpha(getThemeToken("surface"), 0.8),
  };
  const logAxis = {
    ...yaxis,
    type: /** @type {const} */ ("log"),
    title: { text: title?.text ? `${title.text} (log)` : "log scale" },
    minorloglabels: "complete",
    uirevision: `log ${yaxis.uirevision}`,
    // Without a positive value, Plotly would label an arbitrary range.
    ...(floor === Infinity && { range: [0, 1], tickvals: [] }),
  };
  return {
    data: positiveData.map((trace) =>
      trace.fill ? mapValues(trace, (y) => (floor < Infinity ? Math.max(y, floor) : null)) : trace,
    ),
    layout: {
      ...layout,
      yaxis: logAxis,
      annotations: [...(layout.annotations ?? []), ...(hasOmittedValues ? [note] : [])],
    },
  };
}
