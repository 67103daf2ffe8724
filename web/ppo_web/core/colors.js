// Colors for charts, which cannot read CSS variables, and the light or dark theme.

import { persistentStorage } from "./storage.js";
import { setState, state } from "./store.js";

// Adjacent colors differ in lightness and along the blue-yellow axis, so they are distinct under
// common color vision deficiencies, in both themes. Red is reserved for clipped samples.
export const PALETTE = [
  "#3380e0",
  "#e69a17",
  "#14a08a",
  "#cf7ac4",
  "#62bdea",
  "#8f8a2c",
  "#7a5fd6",
  "#8b97a8",
];

// Oklab (Ottosson 2020), and the part of it that is legible on both themes' surfaces.
const RGB_TO_LMS = [
  [0.4122, 0.5363, 0.0514],
  [0.2119, 0.6807, 0.1074],
  [0.0883, 0.2817, 0.63],
];
const LMS_TO_OKLAB = [
  [0.2105, 0.7936, -0.0041],
  [1.978, -2.4286, 0.4506],
  [0.0259, 0.7828, -0.8087],
];
const [MIN_LIGHTNESS, MAX_LIGHTNESS, MAX_CHROMA] = [0.52, 0.79, 0.19];

/**
 * Returns a run's palette color.
 * @param {Pick<Run, "number">} run
 */
export function getRunColor(run) {
  return PALETTE[(run.number + PALETTE.length - 1) % PALETTE.length];
}

/**
 * Converts an sRGB color to Oklab, in which distance approximates perceived difference.
 * @param {string} color As #rrggbb.
 */
function convertToOklab(color) {
  const linear = parseChannels(color).map((channel) => (channel / 255) ** 2.2);
  /** @param {number[][]} matrix @param {number[]} vector */
  const multiply = (matrix, [x, y, z]) => matrix.map(([a, b, c]) => a * x + b * y + c * z);
  return multiply(LMS_TO_OKLAB, multiply(RGB_TO_LMS, linear).map(Math.cbrt));
}

/** Yields the palette, then always the legible color that is farthest from all earlier ones. */
function* generateDistinctColors() {
  yield* PALETTE;
  const levels = Array.from({ length: 22 }, (_, level) =>
    (12 * level).toString(16).padStart(2, "0"),
  );
  const candidates = levels
    .flatMap((red) => levels.flatMap((green) => levels.map((blue) => `#${red}${green}${blue}`)))
    .map((color) => ({ color, oklab: convertToOklab(color), distance: Infinity }))
    .filter(
      ({ oklab: [lightness, a, b] }) =>
        lightness > MIN_LIGHTNESS && lightness < MAX_LIGHTNESS && Math.hypot(a, b) < MAX_CHROMA,
    );
  /** @param {string} color */
  const updateDistances = (color) => {
    const [lightness, a, b] = convertToOklab(color);
    for (const candidate of candidates) {
      const { oklab, distance } = candidate;
      const squared = (oklab[0] - lightness) ** 2 + (oklab[1] - a) ** 2 + (oklab[2] - b) ** 2;
      candidate.distance = Math.min(distance, squared);
    }
  };
  PALETTE.forEach(updateDistances);
  for (;;) {
    const { color } = candidates.reduce((best, next) =>
      next.distance > best.distance ? next : best,
    );
    updateDistances(color);
    yield color;
  }
}

const colorGenerator = generateDistinctColors();
/** @type {string[]} */
const distinctColors = [];

/**
 * Returns a color of a sequence that starts with the palette, and has over 2,000 different ones.
 * @param {number} index
 */
export function getDistinctColor(index) {
  while (distinctColors.length <= index) distinctColors.push(`${colorGenerator.next().value}`);
  return distinctColors[index];
}

/** @param {string} color As #rrggbb. */
function parseChannels(color) {
  return [1, 3, 5].map((start) => Number.parseInt(color.slice(start, start + 2), 16));
}

/**
 * Returns an rgba() color.
 * @param {string} color As #rrggbb.
 * @param {number} alpha The opacity, from 0 to 1.
 */
export function applyAlpha(color, alpha) {
  return `rgba(${parseChannels(color).join(",")},${alpha})`;
}

/** @type {Map<string, string>} */
const tokenCache = new Map();

/**
 * Returns the current value of a CSS variable in tokens.css.
 * @param {string} name The variable's name without the leading dashes.
 */
export function getThemeToken(name) {
  // Cached, because getComputedStyle forces a style recalculation on every chart render.
  const value =
    tokenCache.get(name) ?? getComputedStyle(document.body).getPropertyValue(`--${name}`);
  tokenCache.set(name, value);
  return value;
}

/**
 * Calls `callback` under the light theme. Nothing is painted meanwhile.
 * @template Result
 * @param {() => Result} callback
 */
export function withLightTheme(callback) {
  setDocumentTheme("light");
  try {
    return callback();
  } finally {
    setDocumentTheme(state.theme);
  }
}

/** @param {"light" | "dark"} theme */
function setDocumentTheme(theme) {
  document.documentElement.dataset.theme = theme;
  tokenCache.clear();
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const getSystemTheme = () => (systemDark.matches ? "dark" : "light");

function applyTheme() {
  const theme = (persistentStorage.get("theme") ?? getSystemTheme()) === "dark" ? "dark" : "light";
  setDocumentTheme(theme);
  setState({ theme });
}

/** Applies the stored or system theme, and tracks system changes. */
export function syncTheme() {
  systemDark.addEventListener("change", applyTheme);
  applyTheme();
}

/** Toggles the theme. Selecting the system theme clears the stored override. */
export function toggleTheme() {
  const theme = state.theme === "dark" ? "light" : "dark";
  persistentStorage.set("theme", theme === getSystemTheme() ? null : theme);
  applyTheme();
}
