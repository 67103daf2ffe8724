// The table of results, and the table of the settings that differ.

import { createElement, setChildren } from "../core/dom.js";
import { formatCompact, formatDuration, formatNumber, formatPercent } from "../core/format.js";
import { setParams, state } from "../core/store.js";
import { createCard, createSwatch } from "../ui/card.js";
import { createTable } from "../ui/table.js";
import { getMetricFormat, getMetricNoun } from "./metric-picker.js";
import { getCompareOptions, parseNumericParam } from "./options.js";

/** @typedef {import("./lines.js").NamedGroup} Row */
/** @typedef {import("../ui/table.js").Column<Row>} Column */

const MAX_NOTES = 12;

/**
 * Creates a label that wraps between its settings, rather than between a name and its value.
 * @param {string} name
 */
function createGroupName(name) {
  const parts = name
    .split(/(?<=,) /)
    .flatMap((text, index) => [index > 0 && " ", createElement("span", {}, text)]);
  return createElement("span", { class: "compare-group-name" }, parts);
}

/** @type {Column} */
const NAME_COLUMN = {
  label: "Group",
  cell: ({ color, name }) => createSwatch(color, createGroupName(name)),
  sortBy: ({ name }) => name,
};

/**
 * Creates badges that count the runs excluded from the statistics, by reason.
 * @param {Api["GroupSummary"]} group
 */
export function createExclusionBadges({ runs, seeds, unfinished, stopped, failed }) {
  const duplicateCount = runs.length - seeds;
  const duplicateHelp = "Excluded: another run of the group has the same seed.";
  return [
    failed > 0 && createElement("span", { class: "status failed" }, `${failed} failed`),
    stopped > 0 && createElement("span", { class: "status" }, `${stopped} stopped`),
    unfinished > 0 && createElement("span", { class: "status" }, `${unfinished} unfinished`),
    duplicateCount > 0 &&
      createElement(
        "span",
        { class: "status", title: duplicateHelp },
        `${duplicateCount} same seed`,
      ),
  ];
}

/**
 * Creates the label of a confidence interval, if there is one.
 * @param {Api["Estimate"] | null} estimate A value with its interval.
 */
export function createIntervalLabel(estimate, format = formatNumber) {
  return (
    estimate?.low != null &&
    createElement(
      "span",
      { class: "muted" },
      ` (${format(estimate.low)} to ${format(estimate.high)})`,
    )
  );
}

/**
 * @param {string} label
 * @param {string} help
 * @param {(row: Row) => number | null | undefined} value
 * @param {(value: number, row: Row) => Child | Child[]} cell
 * @returns {Column}
 */
function buildNumericColumn(label, help, value, cell = (number) => formatNumber(number)) {
  return {
    label,
    help,
    numeric: true,
    sortBy: value,
    cell(row) {
      const number = value(row);
      return number == null ? formatNumber(null) : cell(number, row);
    },
  };
}

/**
 * @param {Row} row
 * @param {Api["MetricInfo"]} metric
 */
function renderStepsToThreshold(row, metric) {
  const { steps_to_threshold: steps, reached, finished, threshold } = row;
  if (threshold === null || !row.final_value) return formatNumber(null);
  const target = metric.is_rate
    ? `${formatNumber(100 * threshold, 6)}%`
    : formatNumber(threshold, 6);
  const fraction = createElement(
    "span",
    { class: "muted" },
    ` (${reached} of ${finished} reach ${target})`,
  );
  return [steps === null ? "not reached" : formatCompact(steps), fraction];
}

/**
 * @param {string} noun
 * @param {(row: Row) => Api["Estimate"] | null} getEstimate
 * @param {(value: number | null | undefined) => string} format
 * @param {"b" | "span"} tag
 */
function buildFinalColumn(noun, getEstimate, format, tag) {
  return buildNumericColumn(
    `Final ${noun}`,
    "The mean over the last tenth of the steps, with its 95% interval over seeds.",
    (row) => getEstimate(row)?.value,
    (value, row) => [
      createElement(tag, {}, format(value)),
      tag === "b" && createIntervalLabel(getEstimate(row), format),
    ],
  );
}

/**
 * @param {Api["MetricInfo"]} metric The ranking metric.
 * @param {boolean} hasSuccessRate
 * @returns {Column[]}
 */
function buildResultColumns(metric, hasSuccessRate) {
  const [noun, format] = [getMetricNoun(metric), getMetricFormat(metric)];
  const finalColumns = [buildFinalColumn(noun, (row) => row.final_value, format, "b")];
  if (metric.key !== "episode_return")
    finalColumns.push(buildFinalColumn("return", (row) => row.final_return, formatNumber, "span"));
  if (metric.key !== "success_rate" && hasSuccessRate)
    finalColumns.push(
      buildFinalColumn("success rate", (row) => row.final_success_rate, formatPercent, "span"),
    );
  return [
    {
      ...NAME_COLUMN,
      cell: (row) =>
        createElement(
          "span",
          { class: "compare-rank", "data-rank": row.rank },
          NAME_COLUMN.cell(row),
        ),
    },
    {
      label: "Seeds finished",
      help: "The independent runs that finished. Only these are included in the statistics.",
      cell: (row) =>
        createElement(
          "span",
          { class: "row compare-run-counts" },
          `${row.finished} of ${row.seeds}`,
          createExclusionBadges(row),
        ),
      sortBy: (row) => row.finished,
    },
    ...finalColumns,
    buildNumericColumn(
      "Area under curve",
      `The ${noun} averaged over all steps: a measure of sample efficiency.`,
      (row) => row.area_under_curve,
      (value) => format(value),
    ),
    {
      label: "Steps to threshold",
      help: "The median seed's steps until its recent mean first reaches the threshold.",
      numeric: true,
      cell: (row) => renderStepsToThreshold(row, metric),
      sortBy: (row) => row.steps_to_threshold,
    },
    buildNumericColumn(
      "Mean KL",
      "Approximate KL, averaged over all updates.",
      (row) => row.approx_kl,
    ),
    buildNumericColumn(
      "Clip fraction",
      "Clip fraction, averaged over all updates.",
      (row) => row.clip_fraction,
      (fraction) => formatPercent(fraction),
    ),
    buildNumericColumn(
      "Training time",
      "Training time per run, excluding pauses.",
      (row) => row.training_time,
      formatDuration,
    ),
  ];
}

/**
 * Creates one line for each distinct note, with the groups that it applies to.
 * @param {Row[]} rows
 */
function createNotes(rows) {
  const entries = rows.flatMap(({ name, notes }) => notes.map((note) => ({ name, note })));
  return [...Map.groupBy(entries, ({ note }) => note)].slice(0, MAX_NOTES).map(([note, groups]) => {
    const others = groups.length > 1 ? ` and ${groups.length - 1} more` : "";
    return createElement("p", {}, `“${groups[0].name}”${others} · ${note}`);
  });
}

/** Creates the table of group statistics, best first. A report's threshold is fixed. */
export function createResultsTable({ hasFixedThreshold = false } = {}) {
  const [body, notes] = [
    createElement("div"),
    createElement("div", { class: "hint compare-notes" }),
  ];
  /** @type {ReturnType<typeof createTable<Row>> | undefined} */
  let results;
  let renderedKey = "";
  const threshold = createElement("input", {
    type: "text",
    inputmode: "decimal",
    placeholder: "automatic",
    value: getCompareOptions().threshold,
    onchange() {
      // A rate is shown as a percentage, so it can be typed as one.
      const value = parseNumericParam(threshold.value.replace(/\s*%\s*$/, "e-2"));
      const isInvalid = value === null && threshold.value.trim() !== "";
      threshold.setCustomValidity(
        isInvalid ? "Enter a number with a decimal point, or leave it empty." : "",
      );
      if (threshold.reportValidity()) setParams({ threshold: value });
    },
  });
  const help =
    "The target value of “Steps to threshold”. Defaults to 90% of the improvement of the best group.";
  const actions =
    !hasFixedThreshold &&
    createElement(
      "label",
      { class: "row hint compare-threshold", title: help },
      "Threshold",
      threshold,
    );
  const description =
    "Runs that differ only in their seed form a group; each row aggregates its finished seeds.";
  return {
    element: createCard({ title: "Results", description, actions }, body, notes),
    /**
     * @param {Row[]} rows
     * @param {Api["Comparison"]} comparison
     */
    show(rows, { metric, interval_note: intervalNote }) {
      const hasSuccessRate = rows.some((row) => row.final_success_rate);
      if (!results || `${hasSuccessRate} ${metric.key}` !== renderedKey) {
        renderedKey = `${hasSuccessRate} ${metric.key}`;
        const columns = buildResultColumns(metric, hasSuccessRate);
        results = createTable({ label: "Results of each group", columns, sortParam: "sort" });
        setChildren(body, results.element);
      }
      results.setRows(rows.toSorted((a, b) => (a.rank ?? rows.length) - (b.rank ?? rows.length)));
      const hasIntervals = rows.some((row) => row.final_value?.low != null);
      setChildren(notes, hasIntervals && createElement("p", {}, intervalNote), createNotes(rows));
      if (document.activeElement !== threshold && threshold.validity.valid)
        threshold.value = `${getCompareOptions().threshold ?? ""}`;
    },
  };
}

/** Creates the table of settings that differ. */
export function createSettingsTable() {
  const body = createElement("div");
  /** @type {ReturnType<typeof createTable<Row>> | undefined} */
  let settings;
  let renderedKey = "";

  /**
   * @param {string} name
   * @returns {Column}
   */
  const buildSettingColumn = (name) => ({
    label: name,
    help: state.declarations.settings[name]?.help,
    cell: (row) => row.settings[name],
    sortBy: (row) => (typeof row.values[name] === "number" ? row.values[name] : row.settings[name]),
  });
  /** @param {Row} row */
  const formatSeeds = (row) => [...new Set(row.runs.map(({ seed }) => seed))].join(", ");
  const description = "Everything else is the same in all these runs. An arrow is a retune.";

  return {
    element: createCard({ title: "Settings that differ", description }, body),
    /**
     * @param {Row[]} rows
     * @param {string[]} differing
     */
    show(rows, differing) {
      if (!settings || differing.join() !== renderedKey) {
        renderedKey = differing.join();
        const columns = [
          NAME_COLUMN,
          ...differing.map(buildSettingColumn),
          { label: "seed", cell: formatSeeds },
        ];
        settings = createTable({ label: "Settings of each group", columns });
        setChildren(body, settings.element);
      }
      settings.setRows(rows);
    },
  };
}
