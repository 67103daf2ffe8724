// Fixed-point formatting with a Unicode minus sign, for table columns and equations.

/**
 * Formats a number with a fixed count of decimals.
 * @param {number} value
 */
export function formatDecimal(value, decimalPlaces = 3) {
  const magnitude = Math.abs(value);
  const digits = magnitude >= 1e6 ? magnitude.toExponential(2) : magnitude.toFixed(decimalPlaces);
  return value < 0 && Number(digits) !== 0 ? `−${digits}` : digits;
}

/**
 * Like `formatDecimal`, but a small value keeps three significant digits.
 * @param {number} value
 */
export function formatPreciseDecimal(value) {
  const magnitude = Math.abs(value);
  return formatDecimal(
    value,
    magnitude >= 0.01 || magnitude < 1e-7 ? 3 : 2 - Math.floor(Math.log10(magnitude)),
  );
}

/**
 * Formats a probability ratio, with six decimals if three would round it to 1.
 * @param {number} ratio
 */
export function formatRatio(ratio) {
  const text = formatDecimal(ratio);
  return Number(text) === 1 && ratio !== 1 ? formatDecimal(ratio, 6) : text;
}

/**
 * Formats an equation's input to six significant digits, so that its result can be recomputed.
 * @param {number} value
 */
export function formatExactDecimal(value) {
  return `${Number(value.toPrecision(6))}`.replace(/^-/, "−");
}

/**
 * Formats the right operand of an operator, in parentheses if negative.
 * @param {number} value
 */
export function formatOperand(value) {
  const text = formatExactDecimal(value);
  return text.startsWith("−") ? `(${text})` : text;
}
