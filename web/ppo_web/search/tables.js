// A search's tables: the confirmed result, the settings' importances and the trials.

import { getMetricFormat } from "../compare/metric-picker.js";
import { createIntervalLabel } from "../compare/tables.js";
import { createVerdictText } from "../compare/verdict.js";
import { createElement, setChildren } from "../core/dom.js";
import { formatCompact, formatPercent } from "../core/format.js";
import { openView, showRun } from "../core/store.js";
import { buildUrl } from "../core/url-state.js";
import { createCard } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createLink } from "../ui/link.js";
import { createTable } from "../ui/table.js";
import { formatSampledValue } from "./values.js";

/** @typedef {Api["Search"]} Search */
/** @template Row @typedef {import("../ui/table.js").Column<Row>} Column */

/**
 * @param {Search["space"]} space
 * @returns {Column<{ values: Record<string, unknown> }>[]}
 */
function buildSettingColumns(space) {
  return Object.entries(space).map(([name, { kind }]) => ({
    label: name,
    numeric: true,
    cell: ({ values }) => (name in values ? formatSampledValue(values[name]) : "default"),
    sortBy: ({ values }) => {
      const value = values[name];
      return kind === "range" || typeof value === "number"
        ? Number(value)
        : formatSampledValue(value);
    },
  }));
}

/**
 * Creates the card with the confirmation's results, which are the search's only result.
 * @param {Search} initialSearch
 */
export function createResultCard({ space, metric }) {
  /** @type {Search} */
  let search;
  const formatValue = getMetricFormat(metric);
  /** @type {Column<Api["Candidate"]>[]} */
  const columns = [
    {
      label: "Candidate",
      cell: (candidate) => [
        candidate.label,
        search.best !== null &&
          candidate === search.candidates[0] &&
          createElement("span", { class: "tag search-best" }, "best"),
      ],
    },
    {
      label: `Final ${metric.key} (95% interval)`,
      numeric: true,
      cell: ({ final_value: estimate }) => [
        createElement("b", {}, formatValue(estimate?.value)),
        estimate && createIntervalLabel(estimate, formatValue),
      ],
    },
    {
      label: "Seeds",
      numeric: true,
      cell: ({ finished, diverged, run_ids: runIds }) =>
        `${finished} of ${runIds.length}${diverged ? `, ${diverged} diverged` : ""}`,
    },
    ...buildSettingColumns(space).map((column) => ({ ...column, sortBy: undefined })),
  ];
  const table = createTable({ label: "Candidates", columns });
  const summary = createElement("div", { class: "search-summary", role: "status" });
  const compareRuns = () =>
    openView("compare", {
      selectedRunIds: search.candidates.flatMap((candidate) => candidate.run_ids),
      params: { metric: metric.key, direction: metric.direction },
    });
  const compareButton = createButton("Compare these runs", compareRuns, { small: true });
  const element = createCard(
    {
      title: "Result on fresh seeds",
      description:
        "The best trial is partly a lucky seed, so the leading trials and the starting settings are trained again.",
      actions: compareButton,
    },
    summary,
    table.element,
  );
  return {
    element,
    /** @param {Search} next */
    show(next) {
      search = next;
      table.element.hidden = compareButton.hidden = !search.candidates.length;
      table.setRows(search.candidates);
      setChildren(summary, describeResult(search));
    },
  };
}

/** @param {Search} search */
function describeResult({ verdict, status, phase, best, candidates }) {
  if (!verdict) {
    const pendingText =
      phase === "tuning" ? "No result yet: the trials come first." : "Confirming…";
    const endedText = best
      ? "The starting settings were the only candidate."
      : "No result: the search ended before a confirmation finished.";
    return [createElement("p", { class: "muted" }, status === "ended" ? endedText : pendingText)];
  }
  // The verdict's first group is the best trial, and its second the starting settings.
  const pair = [candidates.find(({ trial }) => trial), candidates.find(({ trial }) => !trial)];
  return [
    createVerdictText(
      verdict,
      pair.map((candidate) => candidate?.label ?? ""),
    ),
  ];
}

/** Creates the card with a bar for each setting's importance. */
export function createImportanceCard() {
  const body = createElement("div");
  const description =
    "How far the best quarter of the trials differs from all of them in each setting (PED-ANOVA). It is rough with few trials.";
  return {
    element: createCard({ title: "Importance", description }, body),
    /** @param {Search} search */
    show({ importances }) {
      const rows = Object.entries(importances).flatMap(([name, share]) => [
        createElement("span", { class: "truncate", title: name }, name),
        createElement("progress", { value: share, "aria-label": `Importance of ${name}` }),
        createElement("span", { class: "numeric" }, formatPercent(share, 0)),
      ]);
      setChildren(
        body,
        rows.length
          ? createElement("div", { class: "search-importances" }, rows)
          : createElement("p", { class: "muted" }, "It needs eight trials whose outcomes differ."),
      );
    },
  };
}

/**
 * Creates the card that lists the trials.
 * @param {Search} initialSearch
 */
export function createTrialsCard({ space, metric }) {
  /** @type {Column<Api["Trial"]>[]} */
  const columns = [
    {
      label: "Trial",
      sortBy: (trial) => trial.number,
      cell: ({ number, run_id: runId }) =>
        runId
          ? createLink(
              { href: buildUrl({ view: "live", runId, at: null, params: {} }) },
              () => showRun(runId),
              `Trial ${number}`,
            )
          : `Trial ${number}`,
    },
    {
      label: "Status",
      sortBy: (trial) => trial.status,
      cell: ({ status, error }) => [
        createElement("span", { class: `status ${status}` }, status),
        error && createElement("p", { class: "hint search-error", title: error }, error),
      ],
    },
    {
      label: "Rank",
      numeric: true,
      sortBy: (trial) => trial.rank && -trial.rank,
      cell: (trial) => trial.rank,
    },
    {
      label: "Tuning score",
      numeric: true,
      help: "From one seed. A pruned trial's is from where it was pruned.",
      sortBy: (trial) => trial.last_score,
      cell: ({ score, last_score: lastScore }) =>
        createElement(
          "span",
          { class: score === null && "muted" },
          getMetricFormat(metric)(lastScore),
        ),
    },
    {
      label: "Steps",
      numeric: true,
      sortBy: (trial) => trial.timesteps,
      cell: (trial) => formatCompact(trial.timesteps),
    },
    ...buildSettingColumns(space),
  ];
  const table = createTable({ label: "Trials", columns, sortParam: "sort" });
  const description = "A pruned trial is a stopped run: open it to resume it.";
  return {
    element: createCard({ title: "Trials", description }, table.element),
    /** @param {Search} search */
    show({ trials }) {
      const focusedUrl = table.element.querySelector("a:focus")?.getAttribute("href");
      table.setRows(trials);
      for (const link of focusedUrl ? table.element.querySelectorAll("a") : [])
        if (link.getAttribute("href") === focusedUrl) link.focus();
    },
  };
}
