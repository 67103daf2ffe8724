// The runs table: its toolbar, its requests, and its order. Its state is in the URL parameters.

import { ApiError, getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren, setText } from "../core/dom.js";
import { formatCount, formatPlural } from "../core/format.js";
import { setParams, state, watchState } from "../core/store.js";
import { createBulkBar } from "../sidebar/bulk-actions.js";
import { createEmptyState } from "../ui/card.js";
import { createButton, createCheckbox } from "../ui/controls.js";
import { sortRows } from "./cells.js";
import { createColumnPicker, readColumnKeys } from "./column-picker.js";
import { createFilterInput, quoteTerm } from "./filter-input.js";
import { createRunGrid } from "./grid.js";
import { createDetailsPanel } from "./run-details.js";

/** @typedef {import("./grid-row.js").GridItem} GridItem */

const MIN_REFRESH_PERIOD_MS = 500;
/** Live refreshes take at most this share of the server's time. */
const MAX_REFRESH_LOAD = 0.1;

function readSortOrder() {
  const text = state.params.sort ?? "-created";
  return { key: text.replace(/^-/, ""), descending: text.startsWith("-") };
}

/**
 * Returns the sorted rows, or the sorted groups with the runs of the expanded ones.
 * @param {Api["RunTable"]} table
 * @param {Set<string>} expandedIds
 * @returns {GridItem[]}
 */
function buildItems({ rows, groups, visible_keys }, expandedIds) {
  const { key, descending } = readSortOrder();
  const index = visible_keys.indexOf(key);
  /** @type {<Row extends GridItem["row"]>(list: Row[]) => Row[]} */
  const sort = (list) => {
    // The server lists the newest first.
    if (index < 0 || key === "created") return index < 0 || descending ? list : list.toReversed();
    /** @param {GridItem["row"]} row */
    const getValue = (row) => (index === 0 && "label" in row ? row.label : row.values[index]);
    return sortRows(list, getValue, descending);
  };
  /** @param {Api["TableRow"]} row */
  const buildItem = (row) => ({ key: row.id, row, runIds: [row.id], isMember: groups !== null });
  if (!groups) return sort(rows).map(buildItem);
  const rowsById = new Map(rows.map((row) => [row.id, row]));
  return sort(groups).flatMap((group) => {
    const isExpanded = expandedIds.has(group.id);
    const members = isExpanded ? group.run_ids.flatMap((id) => rowsById.get(id) ?? []) : [];
    const item = { key: `group ${group.id}`, row: group, runIds: group.run_ids, isExpanded };
    return [item, ...sort(members).map(buildItem)];
  });
}

/** @param {Api["RunTable"]} table */
function describeCounts({ rows, groups, total_count, pending_count }) {
  const total = formatPlural(total_count, "run");
  return [
    rows.length < total_count ? `${formatCount(rows.length)} of ${total}` : total,
    groups && formatPlural(groups.length, "group"),
    pending_count && `computing the final values of ${formatPlural(pending_count, "run")}…`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Api["RunTable"]} table */
function createNoRowsMessage({ total_count }) {
  if (!total_count) return createEmptyState("No runs yet", "Each run gets a row here.");
  const clearButton = createButton("Clear the filter", () => setParams({ filter: null }));
  return createEmptyState("No run matches", "No run meets every condition.", clearButton);
}

/**
 * Mounts the table.
 * @param {HTMLElement} toolbar Receives its controls.
 * @param {HTMLElement} container Receives the table and the details panel.
 * @returns {Dispose}
 */
export function mountRunTable(toolbar, container) {
  /** @type {Api["RunTable"] | undefined} */
  let table;
  let listedIds = new Set();
  const expandedIds = new Set();
  let request = new AbortController();

  const filter = createFilterInput(() => table?.columns ?? []);
  const grid = createRunGrid({
    onSort({ column, isNumeric }) {
      const current = readSortOrder();
      const descending = current.key === column.key ? !current.descending : isNumeric;
      grid.element.scrollTop = 0;
      setParams({ sort: `${descending ? "-" : ""}${column.key}` });
    },
    onActivate({ row: { id }, isExpanded }) {
      if (isExpanded === undefined) return setParams({ details: id });
      if (!expandedIds.delete(id)) expandedIds.add(id);
      renderItems();
    },
    onTag: (tag) => setParams({ filter: `${filter.input.value} tag = ${quoteTerm(tag)}`.trim() }),
  });
  const grouping = createCheckbox(
    "Group seeds",
    false,
    (checked) => setParams({ group: checked ? "seeds" : null }),
    "One row for the runs that differ only in their seeds, with means and 95% intervals.",
  );
  const details = createDetailsPanel(grid.focus);
  const bulkBar = createBulkBar((run) => listedIds.has(run.id));
  const counts = createElement("p", { class: "hint spacer", role: "status" });
  const emptyMessage = createElement("div", { class: "run-table-empty" });
  toolbar.append(filter.input, filter.suggestions, grouping.element);
  toolbar.append(
    createColumnPicker(() => table),
    filter.error,
  );
  const footer = createElement("div", { class: "run-table-footer" }, counts, bulkBar.element);
  container.append(
    createElement("div", { class: "run-table" }, grid.element, emptyMessage, footer),
    details.element,
  );

  function renderItems() {
    const { key, descending } = readSortOrder();
    if (table) grid.setItems(buildItems(table, expandedIds), key, descending);
  }

  async function loadTable() {
    request.abort();
    request = new AbortController();
    const query = {
      project: state.project,
      filter: state.params.filter,
      group: Boolean(state.params.group),
      show: readColumnKeys("show"),
      hide: readColumnKeys("hide"),
    };
    /** @type {Api["RunTable"]} */
    let loaded;
    try {
      loaded = await getJson("/api/run-table", query, request.signal);
    } catch (error) {
      if (error instanceof ApiError && error.status === 422) return filter.setError(error.message);
      throw error;
    }
    table = loaded;
    listedIds = new Set(table.rows.map((row) => row.id));
    filter.setError("");
    setText(counts, describeCounts(table));
    setChildren(emptyMessage, !table.rows.length && createNoRowsMessage(table));
    grid.setColumns(table);
    renderItems();
    if (table.pending_count) refreshTable();
  }

  let pendingLoad = Promise.resolve();
  const refreshTable = coalesceCalls(async () => {
    await Promise.allSettled([pendingLoad]);
    if (!grid.element.isConnected || state.connection !== "open") return;
    const start = performance.now();
    await loadTable();
    const delay = table?.pending_count ? 0 : (performance.now() - start) / MAX_REFRESH_LOAD;
    await new Promise((resolve) => setTimeout(resolve, delay));
  }, MIN_REFRESH_PERIOD_MS);

  let loadedRuns = state.runs;
  return combineDisposers(
    watchState(
      () => [state.project, ...["filter", "group", "show", "hide"].map((key) => state.params[key])],
      () => {
        grouping.input.checked = Boolean(state.params.group);
        grid.element.scrollTop = 0;
        pendingLoad = loadTable();
      },
    ),
    watchState(
      () => state.runs,
      (runs) => {
        if (runs !== loadedRuns) refreshTable();
        loadedRuns = runs;
      },
    ),
    watchState(() => state.params.sort, renderItems),
    watchState(() => [state.selectedRunIds, state.params.details], grid.renderSelection),
    () => request.abort(),
    ...[filter, grid, details, bulkBar].map((part) => part.dispose),
  );
}
