// Formatting of numbers and settings.

import { ENV_PREFIX, flattenEnvChanges } from "./env-arguments.js";

const MISSING_VALUE = "–";
const ROUNDING_TOLERANCE = 1e-9;
const integerFormat = new Intl.NumberFormat("en-US");
const compactFormat = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/**
 * Formats a measurement to `digits` significant digits: 0.0123, 487, 1,250, 3e-5.
 * @param {number | null | undefined} value
 */
export function formatNumber(value, digits = 3) {
  if (value == null) return MISSING_VALUE;
  const magnitude = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  if (magnitude !== 0 && (magnitude < 1e-3 || magnitude >= 1e9)) return rounded.toExponential();
  return magnitude >= 10 ** digits ? integerFormat.format(Math.round(value)) : String(rounded);
}

/**
 * Whether a range is a single value, up to floating-point rounding.
 * @param {number} low The minimum.
 * @param {number} high The maximum.
 */
export function isConstantRange(low, high) {
  return high - low <= ROUNDING_TOLERANCE * Math.abs(high);
}

/**
 * Returns Plotly's `exponentformat` for an axis: 5e-4 is clearer than 500µ, and 20k than 2e4.
 * @param {(number | null)[]} values Those on the axis.
 * @returns {"e" | "SI"}
 */
export function selectExponentFormat(values) {
  return values.every((value) => Math.abs(value ?? 0) < 0.01) ? "e" : "SI";
}

/**
 * Formats an integer with separators: 614,400.
 * @param {number} value
 */
export function formatCount(value) {
  return integerFormat.format(value);
}

/**
 * Formats a number in compact notation: 614k.
 * @param {number} value
 */
export function formatCompact(value) {
  return compactFormat.format(value).replace("K", "k");
}

/**
 * Formats a fraction as a percentage.
 * @param {number | null | undefined} fraction From 0 to 1.
 */
export function formatPercent(fraction, decimals = 1) {
  return fraction == null ? MISSING_VALUE : `${(100 * fraction).toFixed(decimals)}%`;
}

/**
 * Formats a duration: 4.2 s, 3 min 5 s.
 * @param {number} seconds
 */
export function formatDuration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const rounded = Math.round(seconds);
  const minutes = Math.floor(rounded / 60);
  if (minutes === 0) return `${rounded} s`;
  if (minutes < 60) return `${minutes} min ${rounded % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * Formats a setting's value in a syntax that the server parses.
 * @param {unknown} value
 * @returns {string}
 */
export function formatSetting(value) {
  if (value == null) return "off";
  if (typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3)
    return value.toExponential();
  if (Array.isArray(value)) return value.join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/**
 * Formats setting changes: "clip_range 0.02, gamma 0.9".
 * @param {Record<string, unknown>} changes The changed fields.
 */
export function formatChanges(changes) {
  return Object.entries(flattenEnvChanges(changes))
    .map(
      ([name, value]) =>
        `${name.replace(ENV_PREFIX, "")} ${typeof value === "number" ? formatNumber(value, 5) : formatSetting(value)}`,
    )
    .join(", ");
}

/**
 * Formats a count with its noun: "1 run", "3 runs".
 * @param {number} count
 * @param {string} noun The singular form.
 */
export function formatPlural(count, noun) {
  return `${integerFormat.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}
