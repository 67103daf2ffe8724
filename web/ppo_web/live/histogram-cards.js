import {
  buildHistogramFigure,
  buildRatioFigure,
  excludeOutliers,
  getMaxRatioDensity,
  getRatioCounts,
} from "../charts/histograms.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { formatPercent } from "../core/format.js";
import {
  altersTraining,
  getCurrentNumber,
  getNoRatiosReason,
  getUnusedReason,
  isActive,
  isPending,
} from "../core/runs.js";
import { state } from "../core/store.js";
import { createChartCard, createSwatch } from "../ui/card.js";
import { createEpochSelect, getSelectedEpoch } from "./epoch.js";
import { fetchRecord } from "./record-source.js";
import { CHART_PERIOD_MS } from "./time-chart.js";

/** @typedef {import("./record-source.js").RecordSource} RecordSource */

const RATIO_PERIOD_MS = 30;
// The y axis rescales only when the maximum density leaves this range of it, to avoid jitter.
const AXIS_HYSTERESIS = [0.5, 1];
const HEADROOM = 1.3;
// The number of updates for which the pre-retune histogram stays on the chart.
const OUTLINE_UPDATES = 60;

/**
 * Returns a lookup of the last record before the latest retune; undefined until it is fetched.
 * @param {RecordSource} source
 * @param {() => void} onFetched
 */
function createPreRetuneLoader(source, onFetched) {
  let requestedUpdate = 0;
  /** @type {import("./record-source.js").ChartRecord | undefined} */
  let fetched;
  /** @param {number} update */
  return (update) => {
    const retune = source
      .run()
      .journal.findLast((entry) => entry.from_update <= update && altersTraining(entry));
    const preRetune =
      retune && update < retune.from_update + OUTLINE_UPDATES ? retune.from_update - 1 : 0;
    if (preRetune > 0 && preRetune !== requestedUpdate) {
      requestedUpdate = preRetune;
      fetchRecord(source.run().id, preRetune).then((record) => {
        fetched = record;
        onFetched();
      });
    }
    return fetched?.update === preRetune ? fetched : undefined;
  };
}

/**
 * Creates the live ratio histogram.
 * @param {RecordSource} source The run's records.
 */
export function createRatioCard(source) {
  const isClipped = !getUnusedReason(source.run(), "clip_fraction");
  const unusedReason = getNoRatiosReason(source.run());
  const epochs = createEpochSelect();
  const legend = createElement("div", { class: "chart-legend" });
  const card = createChartCard({
    title: "Probability ratios",
    description: "Each sampled action's new probability over its old.",
    actions: !unusedReason && epochs.element,
    highPriority: true,
    isStreaming: () => isActive(source.run()),
  });
  card.element.lastChild?.before(legend);
  const preRetune = createPreRetuneLoader(source, () => {
    for (const { refresh } of subscriptions) refresh();
  });
  const getPendingClipRange = () =>
    state.draftChanges.clip_range ??
    (isPending(source.run(), "clip_range") ? getCurrentNumber(source.run(), "clip_range") : null);
  let maxDensity = 0;

  const renderHistogram = () => {
    const record = source.shown();
    if (unusedReason) return card.showMessage(unusedReason);
    if (!record?.histograms) return card.showMessage(source.getEmptyReason());
    const { ratios } = record.histograms;
    const epoch = getSelectedEpoch();
    const counts = getRatioCounts(ratios, epoch);
    const preRetuneRecord = preRetune(record.update);
    const outline = preRetuneRecord?.histograms
      ? getRatioCounts(preRetuneRecord.histograms.ratios, epoch)
      : undefined;
    const currentMaxDensity = Math.max(
      getMaxRatioDensity(counts),
      outline ? getMaxRatioDensity(outline) : 0,
    );
    if (
      currentMaxDensity < maxDensity * AXIS_HYSTERESIS[0] ||
      currentMaxDensity > maxDensity * AXIS_HYSTERESIS[1]
    )
      maxDensity = currentMaxDensity * HEADROOM;

    card.draw(() => {
      const clipRange = isClipped ? (record.scalars.clip_range ?? null) : null;
      const figure = buildRatioFigure({
        counts,
        clipRange,
        color: source.color,
        outline,
        maxDensity,
        pendingClipRange: getPendingClipRange(),
      });
      return { ...figure, layout: { ...figure.layout, meta: { update: record.update, epoch } } };
    });
  };
  const renderLegend = () => {
    const record = source.shown();
    if (unusedReason || !record?.histograms) return;
    const epoch = getSelectedEpoch();
    const epochCount = record.histograms.ratios.length;
    const preRetuneRecord = preRetune(record.update);
    epochs.setOptions(epochCount);
    const fraction = epoch === null ? ` ${formatPercent(record.scalars.clip_fraction)}` : "";
    setChildren(
      legend,
      isClipped
        ? [
            createSwatch(source.color, "within the clip range"),
            createSwatch("var(--clipped)", `clipped${fraction}`),
          ]
        : createElement("span", {}, "This objective does not clip."),
      preRetuneRecord &&
        createElement(
          "span",
          { class: "legend-entry outline" },
          `update ${preRetuneRecord.update}, before the retune`,
        ),
      epoch !== null &&
        epoch >= epochCount &&
        createElement("span", {}, `ended after epoch ${epochCount}`),
    );
  };
  const getDependencies = () => [
    getSelectedEpoch(),
    getPendingClipRange(),
    source.run().journal_length,
  ];
  // The legend is slower, because each change to it lays the page out again.
  const subscriptions = [
    source.onChange(RATIO_PERIOD_MS, getDependencies, renderHistogram),
    source.onChange(CHART_PERIOD_MS, getDependencies, renderLegend),
  ];
  const parts = [...subscriptions, card];
  return { element: card.element, dispose: combineDisposers(...parts.map((part) => part.dispose)) };
}

const DISTRIBUTIONS = {
  advantages: {
    title: "Advantages",
    description: "Each action's estimated advantage, before normalization.",
    axis: "advantage",
  },
  value_targets: {
    title: "Value targets",
    description: "The critic's regression targets: advantage plus value.",
    axis: "value target",
  },
};

/**
 * Creates a live histogram of advantages or value targets.
 * @param {RecordSource} source The run's records.
 * @param {keyof typeof DISTRIBUTIONS} name The histogram's key in a record.
 */
export function createDistributionCard(source, name) {
  const { title, description, axis } = DISTRIBUTIONS[name];
  const card = createChartCard({ title, description, isStreaming: () => isActive(source.run()) });
  const unusedReason = name === "value_targets" && getUnusedReason(source.run(), "value_target");
  const renderHistogram = () => {
    const record = source.shown();
    const histogram = record?.histograms?.[name];
    if (!histogram) return card.showMessage(unusedReason || source.getEmptyReason());
    card.draw(() => {
      const figure = buildHistogramFigure({
        histogram: excludeOutliers(histogram),
        color: source.color,
        title: axis,
      });
      return { ...figure, layout: { ...figure.layout, meta: { update: record.update } } };
    });
  };
  const subscription = source.onChange(CHART_PERIOD_MS, () => [], renderHistogram);
  return { element: card.element, dispose: combineDisposers(subscription.dispose, card.dispose) };
}
