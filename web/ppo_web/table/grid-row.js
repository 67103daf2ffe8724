// A row of the runs table: a run, or a group of seeds.

import { getRunColor } from "../core/colors.js";
import { createElement, setChildren, setText } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import { showRun, state } from "../core/store.js";
import { buildUrl } from "../core/url-state.js";
import { createIcon } from "../ui/icons.js";
import { createLink } from "../ui/link.js";
import { createCellContent, getCellTexts } from "./cells.js";

/**
 * @typedef {object} GridItem
 * @property {string} key Unique among the items.
 * @property {Api["TableRow"] | Api["TableGroup"]} row
 * @property {string[]} runIds The runs that its checkbox selects.
 * @property {boolean} [isExpanded] For a group.
 * @property {boolean} [isMember] It is listed under its group.
 */

/**
 * @typedef {object} GridColumn
 * @property {Api["TableColumn"]} column
 * @property {boolean} isNumeric
 * @property {number} width In pixels.
 * @property {[number, number] | null} range The span of a metric's bars; null across environments.
 */

/** @param {Api["TableGroup"]} group */
export function formatSeedCount({ seed_count, run_ids }) {
  return seed_count === run_ids.length
    ? formatPlural(seed_count, "seed")
    : `${seed_count} of ${formatPlural(run_ids.length, "run")}`;
}

/**
 * Creates a row. Updating it replaces only the cells that changed, so a click survives a refresh.
 * @param {GridItem} initialItem
 * @param {number} columnCount
 */
export function createGridRow({ key, row: { id }, isExpanded }, columnCount) {
  const isGroup = isExpanded !== undefined;
  const checkbox = createElement("input", { type: "checkbox", tabindex: -1 });
  const href = buildUrl({ view: "live", runId: id, at: null, selectedRunIds: [], params: {} });
  const name = isGroup
    ? createElement("span", { class: "truncate" })
    : createLink({ class: "truncate", href, tabindex: -1 }, () => showRun(id));
  const seedCount = createElement("span", {
    class: "hint",
    title: "The means are over the finished runs with distinct seeds.",
  });
  const nameParts = [checkbox, isGroup && createIcon("right"), name, isGroup && seedCount];
  const cells = Array.from({ length: columnCount - 1 }, () => createElement("td"));
  const element = createElement(
    "tr",
    { "data-key": key, tabindex: -1, class: isGroup && "group" },
    createElement("td", {}, createElement("div", { class: "run-grid-name" }, nameParts)),
    cells,
  );
  const run = state.runs.get(id);
  if (run && !isGroup) element.style.setProperty("--checkbox-color", getRunColor(run));
  /** @type {string[]} */
  const signatures = [];

  /** @type {(item: GridItem, columns: GridColumn[], selectedIds: Set<string>) => void} */
  const update = ({ row, runIds, isExpanded, isMember }, columns, selectedIds) => {
    const selectedCount = runIds.filter((runId) => selectedIds.has(runId)).length;
    checkbox.checked = selectedCount === runIds.length;
    checkbox.indeterminate = selectedCount > 0 && !checkbox.checked;
    element.ariaSelected = `${checkbox.checked}`;
    element.ariaExpanded = isGroup ? `${isExpanded}` : null;
    element.ariaLevel = isMember ? "2" : "1";
    name.title = "label" in row ? row.label : String(row.values[0]);
    checkbox.ariaLabel = `Select ${name.title}`;
    setText(name, name.title);
    if ("label" in row) setText(seedCount, formatSeedCount(row));
    for (const [cellIndex, cell] of cells.entries()) {
      const index = cellIndex + 1;
      const [{ column, isNumeric, range }, value] = [columns[index], row.values[index]];
      const texts = getCellTexts(row, column, index);
      const signature = JSON.stringify([value, texts, isNumeric, range]);
      if (signature === signatures[index]) continue;
      signatures[index] = signature;
      setChildren(cell, createCellContent(column, value, texts));
      cell.className = isNumeric ? "numeric" : "";
      cell.title = texts.interval ? `95% interval: ${texts.interval}` : texts.text;
      const hasBar = range && range[1] > range[0] && typeof value === "number";
      const fraction = hasBar ? (value - range[0]) / (range[1] - range[0]) : 0;
      cell.style.setProperty("--fraction", `${fraction}`);
    }
  };
  return { element, update };
}
