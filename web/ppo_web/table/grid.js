// The table element. Only the rows in view exist, so its cost does not depend on their number.

import { createElement, setChildren } from "../core/dom.js";
import { reconcileChildren } from "../core/reconcile.js";
import { state } from "../core/store.js";
import { createSelectAllCheckbox, setRunsSelected } from "../sidebar/bulk-actions.js";
import { getCellTexts } from "./cells.js";
import { createGridRow, formatSeedCount } from "./grid-row.js";

/** @typedef {import("./grid-row.js").GridItem} GridItem */
/** @typedef {import("./grid-row.js").GridColumn} GridColumn */

const ROW_HEIGHT = 30;
const OVERSCAN_ROWS = 5;
const MEASURED_ROW_COUNT = 200;
const CHARACTER_WIDTH = 7.2;
const MAX_WIDTHS = { name: 340, groupLabel: 460, other: 240 };

/**
 * Returns each column's alignment, width and range.
 * @param {Api["TableColumn"][]} columns The visible ones; the first is the name.
 * @param {Api["RunTable"]} table
 * @returns {GridColumn[]}
 */
function measureColumns(columns, { rows, groups }) {
  const sampleRows = [rows, groups ?? []].flatMap((list) => list.slice(0, MEASURED_ROW_COUNT));
  const isOneTask = new Set(rows.map((row) => state.runs.get(row.id)?.env)).size === 1;
  return columns.map((column, index) => {
    const lengths = sampleRows.map((/** @type {GridItem["row"]} */ row) => {
      if (index === 0 && "label" in row) return (row.label + formatSeedCount(row)).length + 3;
      const { text, interval } = getCellTexts(row, column, index);
      return text.length + interval.length + ({ tag: 3, status: 2 }[column.key] ?? 0);
    });
    const length = Math.max(column.label.length + 1, ...lengths);
    const width = Math.ceil((length * CHARACTER_WIDTH + (index ? 18 : 48)) / 8) * 8;
    const numbers = rows.map((row) => row.values[index]).filter((v) => typeof v === "number");
    const low = numbers.reduce((a, b) => Math.min(a, b), Infinity);
    const high = numbers.reduce((a, b) => Math.max(a, b), -Infinity);
    return {
      column,
      isNumeric: column.kind === "metric" || numbers.length > 0,
      width: Math.min(width, MAX_WIDTHS[index ? "other" : groups ? "groupLabel" : "name"]),
      range: column.kind === "metric" && isOneTask ? [low, high] : null,
    };
  });
}

/**
 * Creates the table. Arrows move between rows, Space selects one, and Enter activates it.
 * @param {object} handlers
 * @param {(column: GridColumn) => void} handlers.onSort Called on a click on a header.
 * @param {(item: GridItem) => void} handlers.onActivate Called on a click on a row.
 * @param {(tag: string) => void} handlers.onTag Called on a click on a tag.
 */
export function createRunGrid({ onSort, onActivate, onTag }) {
  /** @type {GridColumn[]} */
  let columns = [];
  /** @type {GridItem[]} */
  let items = [];
  /** @type {Map<string, ReturnType<typeof createGridRow>>} */
  let rows = new Map();
  let [focusedKey, anchorKey, columnsKey] = ["", "", ""];
  const selectAll = createSelectAllCheckbox("Select all runs in the table");
  const headerRow = createElement("tr", { "aria-rowindex": 1 });
  const body = createElement("tbody", { onclick: handleClick, onkeydown: handleKey });
  const table = createElement(
    "table",
    { role: "treegrid", "aria-label": "Runs table", "aria-multiselectable": "true" },
    createElement("thead", {}, headerRow),
    body,
  );
  const sizer = createElement("div", {}, table);
  const style = `--row-height:${ROW_HEIGHT}px`;
  const element = createElement("div", { class: "run-grid", style, onscroll: renderRows }, sizer);
  const observer = new ResizeObserver(renderRows);
  observer.observe(element);

  /** @param {string | null | undefined} key */
  const findIndex = (key) => items.findIndex((item) => item.key === key);

  function renderRows() {
    const rowCount = Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * OVERSCAN_ROWS;
    const firstInView = Math.floor(element.scrollTop / ROW_HEIGHT);
    const start = Math.max(Math.min(firstInView - OVERSCAN_ROWS, items.length - rowCount), 0);
    const shownItems = items.slice(start, start + rowCount);
    const hadFocus = body.matches(":focus-within");
    rows = new Map(
      shownItems.map((item) => [
        item.key,
        rows.get(item.key) ?? createGridRow(item, columns.length),
      ]),
    );
    const selectedIds = new Set(state.selectedRunIds);
    const tabStopKey = rows.has(focusedKey) ? focusedKey : items[firstInView]?.key;
    for (const [offset, row] of [...rows.values()].entries()) {
      const item = shownItems[offset];
      row.update(item, columns, selectedIds);
      row.element.ariaRowIndex = `${start + offset + 2}`;
      row.element.ariaCurrent = item.key === state.params.details ? "true" : null;
      row.element.tabIndex = item.key === tabStopKey ? 0 : -1;
    }
    body.style.translate = `0 ${start * ROW_HEIGHT}px`;
    reconcileChildren(
      body,
      [...rows.values()].map((row) => row.element),
    );
    if (hadFocus && !body.matches(":focus-within"))
      rows.get(tabStopKey)?.element.focus({ preventScroll: true });
  }

  /** @type {(index: number, isRange: boolean) => void} */
  const toggleSelection = (index, isRange) => {
    const anchorIndex = isRange ? findIndex(anchorKey) : -1;
    const bounds = [index, anchorIndex < 0 ? index : anchorIndex];
    const selectedIds = new Set(state.selectedRunIds);
    setRunsSelected(
      items.slice(Math.min(...bounds), Math.max(...bounds) + 1).flatMap((item) => item.runIds),
      !items[index].runIds.every((id) => selectedIds.has(id)),
    );
    anchorKey = items[index].key;
  };

  /** @param {MouseEvent & { target: HTMLElement }} event */
  function handleClick({ target, shiftKey }) {
    const index = findIndex(target.closest("tr")?.dataset.key);
    if (index < 0 || target.closest("a")) return;
    focusedKey = items[index].key;
    if (target.matches("input") || shiftKey) toggleSelection(index, shiftKey);
    else if (target.dataset.tag) onTag(target.dataset.tag);
    else onActivate(items[index]);
  }

  /** @param {KeyboardEvent & { target: HTMLElement }} event */
  function handleKey(event) {
    const index = findIndex(event.target.closest("tr")?.dataset.key);
    const pageSize = Math.floor(element.clientHeight / ROW_HEIGHT) - 1;
    const offset = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: pageSize,
      PageUp: -pageSize,
      End: items.length,
      Home: -items.length,
    }[event.key];
    if (offset) focusRow(Math.max(Math.min(index + offset, items.length - 1), 0));
    else if (event.key === " ") toggleSelection(index, event.shiftKey);
    else if (event.key === "Enter") onActivate(items[index]);
    else return;
    event.preventDefault();
  }

  /** @param {number} index */
  function focusRow(index) {
    focusedKey = items[index].key;
    const lowestTop = (index + 2) * ROW_HEIGHT - element.clientHeight;
    element.scrollTop = Math.min(Math.max(element.scrollTop, lowestTop), index * ROW_HEIGHT);
    renderRows();
    rows.get(focusedKey)?.element.focus({ preventScroll: true });
  }

  /** @type {(column: GridColumn, index: number) => HTMLElement} */
  const createHeader = ({ column }, index) => {
    const onclick = () => onSort(columns[index]);
    const button = createElement("button", { type: "button", onclick }, column.label);
    return createElement(
      "th",
      { scope: "col", title: `${column.key}\n${column.help}`.trim() },
      index ? button : createElement("div", { class: "run-grid-name" }, selectAll.element, button),
    );
  };

  return {
    element,
    /** @param {Api["RunTable"]} data */
    setColumns(data) {
      const visible = data.columns.filter(({ key }) => data.visible_keys.includes(key));
      const isSameLayout = columnsKey === JSON.stringify([data.visible_keys, !data.groups]);
      columnsKey = JSON.stringify([data.visible_keys, !data.groups]);
      // Widths only grow, so that live values do not shift the columns.
      columns = measureColumns(visible, data).map((column, index) => ({
        ...column,
        width: Math.max(column.width, isSameLayout ? columns[index].width : 0),
      }));
      if (!isSameLayout) {
        rows.clear();
        setChildren(headerRow, columns.map(createHeader));
      }
      for (const [index, { column, width, isNumeric }] of columns.entries()) {
        const startsSection = index > 1 && columns[index - 1].column.kind !== column.kind;
        headerRow.cells[index].style.setProperty("--width", `${width}px`);
        headerRow.cells[index].classList.toggle("numeric", isNumeric);
        headerRow.cells[index].classList.toggle("section-start", startsSection);
      }
    },
    /** @type {(nextItems: GridItem[], sortKey: string, descending: boolean) => void} */
    setItems(nextItems, sortKey, descending) {
      items = nextItems;
      for (const [index, { column }] of columns.entries())
        headerRow.cells[index].ariaSort =
          column.key === sortKey ? (descending ? "descending" : "ascending") : null;
      table.ariaRowCount = `${items.length + 1}`;
      sizer.style.height = `${(items.length + 1) * ROW_HEIGHT}px`;
      this.renderSelection();
    },
    renderSelection() {
      selectAll.update(items.flatMap((item) => (item.isMember ? [] : item.runIds)));
      renderRows();
    },
    /** @param {string} key */
    focus: (key) => rows.get(key)?.element.focus(),
    dispose: () => observer.disconnect(),
  };
}
