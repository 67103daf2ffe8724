// The Plotly wrapper: lazy loading, theme, render queue, zoom and image export.

import { computeBounds, computeRange, computeTicks } from "./axis-scale.js";
import { getThemeToken } from "./colors.js";
import { createElement } from "./dom.js";
import { isPaintable, measureTickLabel, paintFigure } from "./figure-canvas.js";
import { isConstantRange } from "./format.js";
import { downloadPlotImage } from "./plot-image.js";
import { state, watchState } from "./store.js";

/** @typedef {import("plotly.js").PlotlyHTMLElement} PlotElement */
/** @typedef {[number, number] | null} Zoom */

/** @type {Partial<import("plotly.js").Config> & { showSendToCloud: boolean }} */
const CONFIG = {
  displayModeBar: false,
  showSendToCloud: false,
  showTips: false,
  doubleClick: "autosize",
};

/** Plotly's 300 ms between two presses, plus the duration of the second press. */
const DOUBLE_CLICK_MS = 400;

/** A figure with more points takes Plotly too long to draw, so it is painted. */
const MAX_SVG_POINTS = 5000;
/** Plotly keeps drawing a chart for this long after a pointer event, for hovering and dragging. */
const POINTER_TIMEOUT_MS = 5000;
/** Plotly is loaded when a figure needs it, or this long after the first chart is created. */
const PRELOAD_DELAY_MS = 2000;
const DEFAULT_MARGIN = { l: 52, r: 14, t: 8, b: 36 };
const Y_TITLE_WIDTH = 20;
const MARGIN_STEP = 8;

/** The new x range for each key, as fractions of the current one. @type {Record<string, Zoom>} */
const ZOOM_KEYS = {
  ArrowUp: [0.25, 0.75],
  ArrowDown: [-0.5, 1.5],
  ArrowLeft: [-0.25, 0.75],
  ArrowRight: [0.25, 1.25],
  Escape: null,
};

/**
 * Escapes user text for Plotly, which parses tags and entities in names, titles and hover text.
 * @param {string} text Untrusted text.
 */
export function escapeLabel(text) {
  return text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** @type {Promise<unknown> | undefined} An exported report has Plotly inline. */
let loading = window.Plotly && Promise.resolve();

// Plotly is several megabytes, so it is fetched only after the rest of the page has been drawn.
function loadPlotly() {
  loading ??= new Promise((onload, onerror) =>
    document.head.append(createElement("script", { src: "./plotly.min.js", onload, onerror })),
  ).catch((error) => {
    loading = undefined;
    throw error;
  });
  return loading;
}

/**
 * @param {Layout} layout
 * @returns {Layout}
 */
function applyPlotTheme(layout) {
  const font = { family: getThemeToken("font"), size: 11, color: getThemeToken("muted") };
  const axis = {
    gridcolor: getThemeToken("grid"),
    linecolor: getThemeToken("line-strong"),
    zerolinecolor: getThemeToken("line"),
    title: { font, standoff: 6 },
    exponentformat: "SI",
    minexponent: 3,
    ticks: "",
    ticklabelstandoff: 3,
  };
  const template = {
    layout: {
      font,
      paper_bgcolor: getThemeToken("surface"),
      plot_bgcolor: getThemeToken("surface"),
      showlegend: false,
      hovermode: "closest",
      hoverlabel: {
        bgcolor: getThemeToken("raised"),
        bordercolor: getThemeToken("line-strong"),
        font: { ...font, size: 12, color: getThemeToken("text") },
      },
      xaxis: { ...axis, showgrid: false, showline: true, zeroline: false },
      // A standoff wider than the margin aligns every y title with its card's edge.
      yaxis: { ...axis, title: { font, standoff: 80 } },
      annotationdefaults: { showarrow: false, font },
    },
  };
  const margin = { ...DEFAULT_MARGIN, ...layout.margin };
  return /** @type {Layout} */ ({ uirevision: "kept", template, ...layout, margin });
}

/**
 * Fixes the y range of constant data, where autorange would magnify rounding errors.
 * @param {Figure} figure
 * @returns {Layout}
 */
function padConstantRange({ data, layout }) {
  if (layout.yaxis?.range) return layout;
  const [low, high] = computeBounds(data, "y");
  if (!(low <= high && isConstantRange(low, high))) return layout;
  // Constant zeros would get -1 to 1, although most metrics cannot be negative.
  if (high === 0 || layout.yaxis?.rangemode === "tozero")
    return { ...layout, yaxis: { ...layout.yaxis, rangemode: "tozero" } };
  const padding = Math.abs(high) / 100;
  const edges = [low - padding, high + padding];
  const range = layout.yaxis?.type === "log" ? edges.map(Math.log10) : edges;
  return { ...layout, yaxis: { ...layout.yaxis, range } };
}

/**
 * Widens the left margin if the y axis's tick labels would overlap its title.
 * @param {Figure} figure Its layout has a size and all margins.
 * @returns {Layout}
 */
function fitLeftMargin(figure) {
  const { layout } = figure;
  const { yaxis, height = 0, margin: { l = 0, t = 0, b = 0 } = {} } = layout;
  if (!yaxis?.title?.text || yaxis.automargin || yaxis.tickvals) return layout;
  const ticks = computeTicks({ ...yaxis, range: computeRange(figure, "y") }, "y", height - t - b);
  const labelWidth = Math.max(0, ...ticks.map(({ label }) => measureTickLabel(label)));
  // Quantized, so that the plot area of a streaming chart rarely moves.
  const extraWidth = MARGIN_STEP * Math.ceil((labelWidth + Y_TITLE_WIDTH - l) / MARGIN_STEP);
  return { ...layout, margin: { ...layout.margin, l: l + Math.max(0, extraWidth) } };
}

/** @type {Set<Plot>} */
const renderQueue = new Set();
let isRendering = false;

/** Renders one plot per task, so input and high-priority plots wait for at most one render. */
async function flushRenderQueue() {
  if (isRendering) return;
  isRendering = true;
  try {
    await loadPlotly();
    for (const plot of renderQueue) {
      plot.renderNow();
      await new Promise((resolve) => {
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = () => resolve(port1.close());
        port2.postMessage(null);
      });
    }
  } finally {
    isRendering = false;
  }
}

/**
 * A chart that renders only while visible and at most once a frame, tracks its size and the theme,
 * and keeps its zoom. A streaming or large figure is painted on a canvas until the pointer moves
 * over it, and so is any figure while Plotly loads. `element.paintedFigure` is then that figure.
 */
export class Plot {
  /** @type {(() => Figure) | undefined} */
  #figure;
  #size = { width: 0, height: 0 };
  #stale = false;
  #isFrameRequested = false;
  /** @type {Figure | undefined} */
  #paintedFigure;
  /** @type {Promise<unknown> | undefined} The latest drawing, once there has been one. */
  #lastRender;
  #lastPointerTime = -Infinity;
  #graph = /** @type {PlotElement} */ (/** @type {unknown} */ (createElement("div")));
  #canvas = createElement("canvas", { hidden: true });
  #options;
  #stopWatching;
  visible = false;

  /**
   * @param {object} options
   * @param {string} options.label The accessible name, also used for exported file names.
   * @param {boolean} [options.highPriority] Bypasses the queue of Plotly renders.
   * @param {(zoom: Zoom) => void} [options.onZoom] Receives the selected x range, or null on reset.
   * @param {(point: import("plotly.js").PlotDatum) => void} [options.onClick]
   * @param {() => boolean} [options.isStreaming] Whether frequent redraws are expected. Only a
   *   chart with this option is ever painted, and its figures must suit `paintFigure`.
   * @param {() => void} [options.onVisible] Called when the plot enters the viewport.
   */
  constructor(options) {
    this.#options = options;
    this.element = createElement(
      "div",
      { class: "plot", role: "img", "aria-label": options.label },
      this.#graph,
      this.#canvas,
    );
    // These precede the mouse and touch events that Plotly handles.
    this.element.onpointermove = this.element.onpointerdown = () => {
      this.#lastPointerTime = performance.now();
      if (!this.#canvas.hidden) this.#requestPlotlyRender(true);
    };
    if (options.onZoom) {
      this.element.tabIndex = 0;
      this.element.ariaKeyShortcuts = Object.keys(ZOOM_KEYS).join(" ");
      this.element.onkeydown = (event) => this.#zoomByKey(event);
    }
    const visibilityObserver = new IntersectionObserver((entries) => {
      this.visible = entries[entries.length - 1].isIntersecting;
      if (this.visible) options.onVisible?.();
      if (this.#stale) this.#scheduleRender();
    });
    const resizeObserver = new ResizeObserver(([{ contentRect }]) => {
      this.#size = { width: Math.floor(contentRect.width), height: Math.floor(contentRect.height) };
      this.#scheduleRender();
    });
    if (!loading) setTimeout(() => loadPlotly().catch(() => {}), PRELOAD_DELAY_MS);
    visibilityObserver.observe(this.element);
    resizeObserver.observe(this.element);
    const unwatchTheme = watchState(
      () => state.theme,
      () => this.#scheduleRender(),
    );
    this.#stopWatching = () => {
      visibilityObserver.disconnect();
      resizeObserver.disconnect();
      unwatchTheme();
    };
  }

  /**
   * Schedules a render. `figure` is called lazily, and again on a theme or size change.
   * @param {() => Figure} figure
   */
  draw(figure) {
    this.#figure = figure;
    this.#scheduleRender();
  }

  #scheduleRender() {
    this.#stale = true;
    if (!this.#figure || !this.visible || !this.#size.width || !this.#size.height) return;
    if (this.#isFrameRequested) return;
    this.#isFrameRequested = true;
    requestAnimationFrame(() => this.#renderFrame());
  }

  #renderFrame() {
    this.#isFrameRequested = this.#stale = false;
    const { isStreaming, highPriority = false } = this.#options;
    const figure = isStreaming && this.#buildFigure();
    if (!figure || !isPaintable(figure)) return this.#requestPlotlyRender(highPriority);
    const pointCount = figure.data.reduce((count, { x }) => count + (x?.length ?? 0), 0);
    const isPointerActive = performance.now() - this.#lastPointerTime < POINTER_TIMEOUT_MS;
    const { yaxis } = this.#graph.layout ?? {};
    // Only Plotly knows a y range that the user has dragged.
    const isYZoomed = yaxis?.autorange === false && !figure.layout.yaxis?.range;
    const needsPlotly =
      isPointerActive || isYZoomed || !(isStreaming() || pointCount > MAX_SVG_POINTS);
    if (!needsPlotly || !window.Plotly) this.#setPaintedFigure(paintFigure(this.#canvas, figure));
    this.element.ariaBusy = needsPlotly && this.#paintedFigure ? "true" : null;
    if (needsPlotly) this.#requestPlotlyRender(highPriority);
    else renderQueue.delete(this);
  }

  /** @returns {Figure | undefined} */
  #buildFigure() {
    const figure = this.#figure?.();
    if (!figure) return;
    const { data } = figure;
    const layout = applyPlotTheme({ ...this.#size, ...padConstantRange(figure) });
    return { data, layout: fitLeftMargin({ data, layout }) };
  }

  /** @param {Figure | undefined} paintedFigure */
  #setPaintedFigure(paintedFigure) {
    this.#paintedFigure = paintedFigure;
    this.#canvas.toggleAttribute("hidden", !paintedFigure);
    Object.assign(this.element, { paintedFigure });
  }

  /** @param {boolean} isImmediate Bypasses the queue, once Plotly is loaded. */
  #requestPlotlyRender(isImmediate) {
    if (isImmediate && window.Plotly) return this.renderNow();
    renderQueue.add(this);
    flushRenderQueue();
  }

  /** Renders with Plotly, which must be loaded. */
  renderNow() {
    renderQueue.delete(this);
    const figure = this.#buildFigure();
    if (!figure) return;
    const isFirstRender = !this.#lastRender;
    this.#lastRender = window.Plotly.react(this.#graph, figure.data, figure.layout, CONFIG);
    this.#setPaintedFigure(undefined);
    this.element.ariaBusy = null;
    if (isFirstRender) this.#bindEvents(this.#graph);
  }

  /** @param {PlotElement} plot */
  #bindEvents(plot) {
    const { onZoom, onClick } = this.#options;
    // Plotly also emits a click for each half of a double click, which must only reset the zoom.
    let [clickTimer, doubleClickTime] = [0, -Infinity];
    plot.on("plotly_click", ({ points }) => {
      clearTimeout(clickTimer);
      if (performance.now() - doubleClickTime > DOUBLE_CLICK_MS)
        clickTimer = setTimeout(() => this.#figure && onClick?.(points[0]), DOUBLE_CLICK_MS);
    });
    plot.on("plotly_doubleclick", () => {
      clearTimeout(clickTimer);
      doubleClickTime = performance.now();
    });
    plot.on("plotly_relayout", (change) => {
      if (change["xaxis.autorange"]) onZoom?.(null);
      else if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) {
        onZoom?.(/** @type {Zoom} */ (plot.layout.xaxis.range?.slice()));
      }
    });
  }

  /** @param {KeyboardEvent} event */
  #zoomByKey(event) {
    const fractions = ZOOM_KEYS[event.key];
    const shownRange = (this.#paintedFigure ?? this.#graph).layout?.xaxis?.range;
    if (fractions === undefined || event.ctrlKey || event.metaKey || event.altKey || !shownRange)
      return;
    event.preventDefault();
    const [low, high] = shownRange;
    const span = high - low;
    this.#options.onZoom?.(fractions && [low + fractions[0] * span, low + fractions[1] * span]);
  }

  /** @param {"svg" | "png"} format */
  async download(format) {
    const buildFigure = this.#figure;
    if (!buildFigure) return;
    await loadPlotly();
    const buildThemedFigure = () => {
      const figure = buildFigure();
      return { data: figure.data, layout: applyPlotTheme(padConstantRange(figure)) };
    };
    await downloadPlotImage(escapeLabel(this.#options.label), buildThemedFigure, format);
  }

  dispose() {
    this.#stopWatching();
    this.#figure = undefined;
    // Plotly completes a render asynchronously, and rejects if the chart is purged before that.
    this.#lastRender?.then(() => window.Plotly.purge(this.#graph));
  }
}
