// Formatting of a search's sampled values.

import { formatSetting } from "../core/format.js";

/**
 * Formats a value as it is typed among choices, where a list needs its brackets.
 * @param {unknown} value
 */
export function formatSampledValue(value) {
  return Array.isArray(value) ? `[${formatSetting(value)}]` : formatSetting(value);
}

/**
 * Formats each value after its setting's name.
 * @param {Record<string, unknown>} values
 */
export function formatSampledValues(values) {
  return Object.entries(values).map(([name, value]) => `${name} ${formatSampledValue(value)}`);
}
