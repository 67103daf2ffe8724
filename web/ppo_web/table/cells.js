// The text, the content and the sort order of the table's cells.

import { createElement } from "../core/dom.js";
import {
  formatCompact,
  formatCount,
  formatDuration,
  formatNumber,
  formatPercent,
  formatSetting,
} from "../core/format.js";
import { createStatusBadge } from "../ui/card.js";

/** @typedef {Api["TableColumn"]} Column */
/** @typedef {Api["TableRow"]["values"][number]} CellValue */

const collator = new Intl.Collator("en", { numeric: true });
const dateFormat = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "short" });

/**
 * Formats an ISO time in the browser's time zone: 2025-03-14 09:26.
 * @param {string} time
 */
export function formatTime(time) {
  return dateFormat.format(new Date(time));
}

/**
 * Returns a cell's text; empty if it has no value.
 * @param {Pick<Column, "key" | "kind" | "is_rate">} column
 * @param {CellValue} value
 */
export function formatCell({ key, kind, is_rate }, value) {
  if (value === null) return "";
  if (key === "created") return formatTime(String(value));
  if (typeof value !== "number") return formatSetting(value);
  if (key === "timesteps") return formatCompact(value);
  if (key === "training_time") return formatDuration(value);
  if (kind === "metric") return is_rate ? formatPercent(value) : formatNumber(value);
  if (Number.isInteger(value)) return key === "seed" ? String(value) : formatCount(value);
  return formatSetting(Number(value.toPrecision(5)));
}

/**
 * Returns a cell's text, and for a group's mean its interval.
 * @param {Api["TableRow"] | Api["TableGroup"]} row
 * @param {Column} column
 * @param {number} index The column's index among the visible ones.
 */
export function getCellTexts(row, column, index) {
  const interval = "intervals" in row ? row.intervals[index] : undefined;
  return {
    text: row.texts[index] ?? formatCell(column, row.values[index]),
    interval: interval?.map((bound) => formatCell(column, bound)).join(" to ") ?? "",
  };
}

/**
 * Creates a cell's content. A tag carries `data-tag`, for the table's click handler.
 * @param {Column} column
 * @param {CellValue} value
 * @param {ReturnType<typeof getCellTexts>} texts
 * @returns {Child[]}
 */
export function createCellContent({ key }, value, { text, interval }) {
  if (Array.isArray(value))
    return value.map((tag) =>
      createElement("span", { class: "tag", "data-tag": tag, title: `Filter by ${tag}` }, tag),
    );
  if (!text) return [createElement("span", { class: "run-grid-missing" }, "–")];
  if (key === "status") return [createStatusBadge(/** @type {Run["status"]} */ (text))];
  return [interval && createElement("span", { class: "run-grid-interval" }, interval), text];
}

/**
 * Returns rows sorted by a value. Numbers come before text, and missing values last either way.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => CellValue} getValue
 * @param {boolean} descending
 */
export function sortRows(rows, getValue, descending) {
  const sign = descending ? -1 : 1;
  const entries = rows.map((row) => {
    const value = getValue(row);
    const text = typeof value === "number" ? "" : String(value ?? "");
    return { row, value, text, rank: typeof value === "number" ? 0 : text ? 1 : 2 };
  });
  entries.sort(
    (a, b) =>
      a.rank - b.rank ||
      sign * (a.rank ? collator.compare(a.text, b.text) : Number(a.value) - Number(b.value)),
  );
  return entries.map(({ row }) => row);
}
