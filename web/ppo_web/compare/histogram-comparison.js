// Ratio and advantage histograms of a few runs at the same step, on shared axes.

import {
  buildHistogramFigure,
  buildRatioFigure,
  excludeOutliers,
  getMaxDensity,
  getMaxRatioDensity,
  getRatioCounts,
  rebinHistogram,
} from "../charts/histograms.js";
import { getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { getNoRatiosReason } from "../core/runs.js";
import { setParams, state, watchState } from "../core/store.js";
import { createChartCard } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { getCompareOptions } from "./options.js";

/** @typedef {import("./lines.js").Line} Line */

const PAGE_SIZE = 4;
const REFRESH_MS = 250;

/**
 * Fetches a run's record at `timesteps`, or returns a message if there is none.
 * @param {Run} run
 * @param {number} timesteps
 * @returns {Promise<Api["Record"] | string>}
 */
async function fetchRecordAtStep(run, timesteps) {
  if (run.driver === "imported") return "An imported run has no samples.";
  if (!run.update) return "Waiting for its first update.";
  if (run.timesteps < timesteps)
    return `The run has only reached step ${formatCount(run.timesteps)}.`;
  return getJson(`/api/runs/${run.id}/update-at`, { timesteps });
}

/**
 * @param {Line} line
 * @param {() => void} onVisible
 */
function createColumn(line, onVisible) {
  const [run] = line.runs;
  // The step slider redraws all eight charts, and loading Plotly for them would delay the curves.
  const isStreaming = () => true;
  const ratios = createChartCard({ title: `Ratios: ${run.name}`, onVisible, isStreaming });
  const advantages = createChartCard({ title: `Advantages: ${run.name}`, onVisible, isStreaming });
  const element = createElement("div", { class: "stack" }, ratios.element, advantages.element);
  for (const heading of element.querySelectorAll("h2")) heading.title = run.name;
  return { runId: run.id, color: line.color, ratios, advantages, element };
}

/**
 * @param {ReturnType<typeof createColumn>[]} columns
 * @param {(Api["Record"] | string)[]} records
 * @param {Run[]} runs
 */
function renderColumns(columns, records, runs) {
  const recordHistograms = records.map((record) =>
    typeof record === "string" ? null : record.histograms,
  );
  const ratioPeak = Math.max(
    ...recordHistograms.map((entry, index) =>
      entry && !getNoRatiosReason(runs[index])
        ? getMaxRatioDensity(getRatioCounts(entry.ratios, null))
        : 0,
    ),
  );
  const advantageHistograms = recordHistograms.flatMap((entry) =>
    entry ? excludeOutliers(entry.advantages) : [],
  );
  /** @type {[number, number]} */
  const range = [
    Math.min(...advantageHistograms.map(({ low }) => low)),
    Math.max(...advantageHistograms.map(({ high }) => high)),
  ];
  const maxDensity = Math.max(
    ...advantageHistograms.map((histogram) => getMaxDensity(rebinHistogram(histogram, ...range))),
  );

  columns.forEach(({ color, ratios, advantages }, index) => {
    const record = records[index];
    ratios.setReadout(typeof record !== "string" && `update ${formatCount(record.update)}`);
    if (typeof record === "string") {
      for (const chart of [ratios, advantages]) chart.showMessage(record);
      return;
    }
    const { histograms, scalars } = record;
    const clipRange = runs[index].used_metrics.includes("clip_fraction")
      ? (scalars.clip_range ?? null)
      : null;
    const counts = getRatioCounts(histograms.ratios, null);
    const unusedReason = getNoRatiosReason(runs[index]);
    if (unusedReason) ratios.showMessage(unusedReason);
    else
      ratios.draw(() =>
        buildRatioFigure({
          counts,
          clipRange,
          color,
          maxDensity: ratioPeak,
          compact: columns.length > 2,
        }),
      );
    advantages.draw(() =>
      buildHistogramFigure({
        histogram: rebinHistogram(excludeOutliers(histograms.advantages), ...range),
        color,
        title: "advantage",
        range: [...range],
        maxDensity,
      }),
    );
  });
}

/** Creates the paginated histogram columns and their step slider. */
export function createHistogramComparison() {
  /** @type {Line[]} */
  let lines = [];
  /** @type {ReturnType<typeof createColumn>[]} */
  let columns = [];
  let renderedKey = "";
  const grid = createElement("div", { class: "compare-histograms" });
  const position = createElement("output", { class: "compare-step" });
  const stepSlider = createElement("input", {
    type: "range",
    "aria-label": "Step of the histograms",
    title: "The environment step at which each run's histograms are taken.",
    oninput: () => setParams({ step: stepSlider.value }),
  });
  const latestButton = createButton("Latest", () => setParams({ step: null }), {
    small: true,
    help: "Follows the last step that all these runs have reached.",
  });
  const pageLabel = createElement("span", { class: "hint" });
  const getPageCount = () => Math.ceil(lines.length / PAGE_SIZE);
  const getPageIndex = () =>
    getCompareOptions().page > getPageCount() ? 0 : getCompareOptions().page - 1;
  /** @param {number} offset */
  const changePage = (offset) => {
    setParams({ page: ((getPageIndex() + offset + getPageCount()) % getPageCount()) + 1 });
    layoutColumns();
  };
  const pager = createElement(
    "span",
    { class: "row" },
    createButton("Previous runs", () => changePage(-1), {
      icon: "left",
      iconOnly: true,
      small: true,
    }),
    pageLabel,
    createButton("Next runs", () => changePage(1), { icon: "right", iconOnly: true, small: true }),
  );

  const refreshHistograms = coalesceCalls(async () => {
    const requested = columns;
    const runs = requested.flatMap(({ runId }) => state.runs.get(runId) ?? []);
    const isVisible = requested.some(
      ({ ratios, advantages }) => ratios.plot.visible || advantages.plot.visible,
    );
    if (!runs.length || runs.length < requested.length || state.connection !== "open") return;
    const runTimesteps = runs.map((run) => run.timesteps).filter(Boolean);
    const maxTimesteps = Math.max(1, ...runTimesteps);
    // Failed runs are excluded, or an early failure would pin all runs to its last step.
    const commonTimesteps = Math.min(
      ...runs.filter((run) => run.status !== "failed").map((run) => run.timesteps || Infinity),
    );
    const step = Math.max(
      1,
      Math.round(Math.min(maxTimesteps, getCompareOptions().step ?? commonTimesteps)),
    );
    const rolloutSize = Math.min(
      ...runs.map(({ config }) => (config ? config.n_envs * config.n_steps : 1)),
    );
    Object.assign(stepSlider, {
      min: rolloutSize,
      step: rolloutSize,
      max: maxTimesteps,
      value: step,
      disabled: !runTimesteps.length,
    });
    stepSlider.style.setProperty("--filled", `${step / maxTimesteps}`);
    position.textContent = runTimesteps.length ? `step ${formatCount(step)}` : "";
    latestButton.disabled = getCompareOptions().step === null;
    if (!isVisible) return;
    const records = await Promise.all(runs.map((run) => fetchRecordAtStep(run, step)));
    if (requested === columns) renderColumns(requested, records, runs);
  }, REFRESH_MS);

  const disposeColumns = () => {
    for (const { ratios, advantages } of columns)
      combineDisposers(ratios.dispose, advantages.dispose)();
    columns = [];
  };

  function layoutColumns() {
    const page = getPageIndex();
    const pageLines = lines.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
    pager.hidden = lines.length <= PAGE_SIZE;
    pageLabel.textContent = `${page * PAGE_SIZE + 1}–${page * PAGE_SIZE + pageLines.length} of ${lines.length}`;
    const expectedKey = JSON.stringify(
      pageLines.map(({ runs: [run], color }) => [run.id, run.name, color]),
    );
    if (expectedKey === renderedKey) return;
    renderedKey = expectedKey;
    disposeColumns();
    columns = pageLines.map((line) => createColumn(line, refreshHistograms));
    setChildren(
      grid,
      columns.map(({ element }) => element),
    );
    refreshHistograms();
  }

  const stopWatching = watchState(
    () => [
      state.params.step,
      state.connection,
      ...columns.map(({ runId }) => state.runs.get(runId)?.update),
    ],
    refreshHistograms,
  );
  const description =
    "Each run's last update at or before this step, all epochs, on shared axes. A group shows its first run.";
  const heading = createElement(
    "div",
    {},
    createElement("h2", {}, "Histograms at the same step"),
    createElement("p", { class: "hint" }, description),
  );
  return {
    element: createElement(
      "section",
      { class: "stack", "aria-label": "Histograms at the same step" },
      createElement(
        "div",
        { class: "row compare-heading" },
        heading,
        stepSlider,
        position,
        latestButton,
        pager,
      ),
      grid,
    ),
    /** @param {Line[]} next */
    show(next) {
      lines = next;
      layoutColumns();
    },
    dispose: combineDisposers(stopWatching, disposeColumns),
  };
}
