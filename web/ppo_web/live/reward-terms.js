// The reward's terms as one stacked chart: positive values above zero, negative values below.

import { getZoom } from "../charts/zoom.js";
import { postJson } from "../core/api.js";
import { applyAlpha, getDistinctColor, getThemeToken, PALETTE } from "../core/colors.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { escapeLabel } from "../core/plot.js";
import { state } from "../core/store.js";
import { createSwatch } from "../ui/card.js";
import { buildTimeLayout, CHART_PERIOD_MS, createTimeCard } from "./time-chart.js";

const POINTS = 120;

/** @param {string} key */
const formatTerm = (key) => key.replace(/^info\//, "");

/**
 * @param {Api["RunStack"]} stack
 * @param {(key: string) => string} getColor
 * @returns {Trace[]}
 */
function buildStackTraces({ x, terms }, getColor) {
  const entries = Object.entries(terms);
  // One stack per sign, because a negative term in a single stack would cover the others.
  const areas = [1, -1].flatMap((sign) =>
    entries
      .filter(([, values]) => values.some((value) => sign * value > 0))
      .map(
        /** @returns {Trace} */ ([key, values]) => ({
          name: escapeLabel(formatTerm(key)),
          x,
          y: values.map((value) => (sign * value > 0 ? value : 0)),
          stackgroup: sign > 0 ? "positive" : "negative",
          mode: "lines",
          line: { width: 0, color: getColor(key) },
          fillcolor: applyAlpha(getColor(key), 0.7),
          hoverinfo: "skip",
          showlegend: true,
        }),
      ),
  );
  const describePoint = (/** @type {number} */ index) =>
    entries.map(([key, y]) => `${escapeLabel(formatTerm(key))} ${y[index].toPrecision(3)}`);
  return [
    ...areas,
    {
      name: "sum",
      showlegend: true,
      x,
      y: x.map((_, index) => entries.reduce((sum, [, values]) => sum + values[index], 0)),
      mode: x.length > 1 ? "lines" : "markers",
      line: { color: getThemeToken("text"), width: 1.5 },
      text: x.map((_, index) => describePoint(index).join("<br>")),
      hovertemplate: "<b>sum %{y:.3~g}</b><br>%{text}<extra></extra>",
    },
  ];
}

/**
 * Creates the chart. Its legend includes or excludes each term.
 * @param {import("./record-source.js").RecordSource} source The run's records.
 */
export function createRewardTermsCard(source) {
  /** @type {string[]} */
  let keys = [];
  /** Whether each key is stacked. By default, as many are as there are colors. @type {Map<string, boolean>} */
  const selection = new Map();
  const card = createTimeCard(source, {
    title: "Reward terms",
    description: "Each term's mean per step, stacked. The line is their sum.",
    onVisible: () => subscription.refresh(),
  });
  const legend = createElement("div", { class: "chart-legend term-legend" });
  card.element.lastChild?.before(legend);
  /** @param {string} key */
  const getColor = (key) => getDistinctColor(keys.indexOf(key));

  const renderStack = async () => {
    if (!card.plot.visible || !source.hasData()) return;
    const selectedKeys = keys.filter((key) => selection.get(key));
    if (!selectedKeys.length) return card.showMessage("Select a term in the legend.");
    const [{ x, smoothing }, range] = [state, getZoom()];
    const request = { runs: [source.run().id], x, range, smoothing, points: POINTS };
    /** @type {[Api["StacksReply"], Api["SeriesReply"]]} */
    const [stacks, markers] = await Promise.all([
      postJson("/api/series/stacks", { ...request, keys: selectedKeys }),
      postJson("/api/series", { ...request, keys: [] }),
    ]);
    if (!stacks.runs.length || !markers.runs.length) return;
    card.draw(() => ({
      data: buildStackTraces(stacks.runs[0], getColor),
      layout: {
        ...buildTimeLayout({ x, range, run: markers.runs[0] }, source.scrubbed()),
        yaxis: {
          title: { text: "reward per step" },
          nticks: 5,
          fixedrange: true,
          exponentformat: "e",
        },
      },
    }));
  };
  const subscription = source.onChange(
    CHART_PERIOD_MS,
    () => [state.x, state.smoothing, state.params.zoom],
    renderStack,
  );

  /** @param {string} key */
  const createTermToggle = (key) => {
    const onclick = () => {
      selection.set(key, !selection.get(key));
      button.ariaPressed = String(selection.get(key));
      subscription.refresh();
    };
    const button = createElement(
      "button",
      { type: "button", "aria-pressed": String(selection.get(key)), onclick },
      createSwatch(getColor(key), formatTerm(key)),
    );
    return button;
  };
  return {
    element: card.element,
    /** @param {string[]} termKeys */
    show(termKeys) {
      keys = termKeys;
      for (const key of keys)
        if (!selection.has(key)) selection.set(key, selection.size < PALETTE.length);
      setChildren(legend, keys.map(createTermToggle));
      subscription.refresh();
    },
    dispose: combineDisposers(subscription.dispose, card.dispose),
  };
}
