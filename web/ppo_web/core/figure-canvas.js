// Paints the figures of Live and Compare on a canvas. That takes about a millisecond, while Plotly
// takes tens of them for any change, and must be loaded first. Only the part of Plotly's figure
// format that those views use is read.

import { computeRange, computeTicks } from "./axis-scale.js";
import { getThemeToken } from "./colors.js";

/** @typedef {(number | null)[]} Column */
/** @typedef {(value: number) => number} Scale Maps a value to CSS pixels. */

/**
 * @typedef {object} Surface
 * @property {CanvasRenderingContext2D} context
 * @property {Scale} scaleX
 * @property {Scale} scaleY
 * @property {Scale} scalePaperX From 0 at the plot area's left edge to 1 at its right.
 * @property {Scale} scalePaperY From 0 at its bottom to 1 at its top.
 */

const FONT_SIZE = 11;
/** @type {Record<string, number[]>} */
const DASHES = { dot: [3, 3], dash: [9, 9] };
/** Vertices, in marker radii. Any other symbol is a circle. @type {Record<string, number[][]>} */
const SYMBOLS = {
  diamond: [
    [1.3, 0],
    [0, 1.3],
    [-1.3, 0],
    [0, -1.3],
  ],
  "triangle-down": [
    [-1.15, -0.5],
    [1.15, -0.5],
    [0, 1],
  ],
};

const measuringContext = /** @type {OffscreenCanvasRenderingContext2D} */ (
  new OffscreenCanvas(1, 1).getContext("2d")
);

/**
 * Returns a tick label's width in CSS pixels.
 * @param {string} label
 */
export function measureTickLabel(label) {
  measuringContext.font = `${FONT_SIZE}px ${getThemeToken("font")}`;
  return measuringContext.measureText(label).width;
}

/**
 * Whether `paintFigure` supports a figure. Stacked areas are left to Plotly.
 * @param {Figure} figure
 */
export function isPaintable({ data }) {
  return !data.some((trace) => trace.stackgroup);
}

/**
 * @param {Layout["xaxis"]} axis With its range.
 * @param {Scale} scalePaper
 * @returns {Scale}
 */
function createScale({ range, type } = {}, scalePaper) {
  const [low, high] = range ?? [];
  return (value) => scalePaper(((type === "log" ? Math.log10(value) : value) - low) / (high - low));
}

/**
 * Strokes the current path.
 * @param {CanvasRenderingContext2D} context
 * @param {{ color?: unknown, width?: unknown, dash?: string }} [line]
 */
function strokePath(context, { color, width = 1, dash = "" } = {}) {
  if (!color || !width) return;
  context.strokeStyle = `${color}`;
  context.lineWidth = Number(width);
  context.setLineDash(DASHES[dash] ?? []);
  context.stroke();
}

/**
 * Fills the current path.
 * @param {CanvasRenderingContext2D} context
 * @param {unknown} color
 */
function fillPath(context, color) {
  if (!color) return;
  context.fillStyle = `${color}`;
  context.fill();
}

/**
 * Paints a line or, with `fill`, a polygon. A null value ends it and starts another.
 * @param {Surface} surface
 * @param {Trace} trace
 */
function paintPath({ context, scaleX, scaleY }, trace) {
  const [x, y] = /** @type {Column[]} */ ([trace.x, trace.y]);
  const isStepped = trace.line?.shape === "vh";
  /** @type {number | null} */
  let previousLeft = null;
  context.beginPath();
  for (let index = 0; index < x.length; index++) {
    const [xValue, yValue] = [x[index], y[index]];
    if (xValue === null || yValue === null) {
      previousLeft = null;
      continue;
    }
    const [left, top] = [scaleX(xValue), scaleY(yValue)];
    if (previousLeft === null) context.moveTo(left, top);
    else {
      if (isStepped) context.lineTo(previousLeft, top);
      context.lineTo(left, top);
    }
    previousLeft = left;
  }
  if (trace.fill) fillPath(context, trace.fillcolor);
  else strokePath(context, trace.line);
}

/**
 * @param {Surface} surface
 * @param {Trace} trace
 */
function paintMarkers({ context, scaleX, scaleY }, { x, y, marker = {} }) {
  const radius = Number(marker.size ?? 6) / 2;
  const vertices = SYMBOLS[`${marker.symbol}`];
  /** @type {Column} */ (y).forEach((value, index) => {
    if (value === null) return;
    const [left, top] = [scaleX(Number(x?.[index])), scaleY(value)];
    context.beginPath();
    if (!vertices) context.arc(left, top, radius, 0, 2 * Math.PI);
    for (const [dx, dy] of vertices ?? []) context.lineTo(left + radius * dx, top + radius * dy);
    context.closePath();
    fillPath(context, Array.isArray(marker.color) ? marker.color[index] : marker.color);
    strokePath(context, marker.line);
  });
}

/**
 * @param {Surface} surface
 * @param {Trace} trace `z[column][row]` is the opacity of the color scale's last color. `x` and
 *   `y` are the cells' edges, and rows have equal heights.
 */
function paintHeatmap({ context, scaleX, scaleY }, trace) {
  const [x, y] = /** @type {number[][]} */ ([trace.x, trace.y]);
  const z = /** @type {number[][]} */ (trace.z);
  const [, [, color]] = /** @type {[number, string][]} */ (trace.colorscale);
  const [columnCount, rowCount] = [x.length - 1, y.length - 1];
  const pixels = new ImageData(columnCount, rowCount);
  z.forEach((opacities, column) => {
    opacities.forEach((opacity, row) => {
      pixels.data[4 * ((rowCount - 1 - row) * columnCount + column) + 3] = 255 * opacity;
    });
  });
  const cells = new OffscreenCanvas(columnCount, rowCount);
  const cellContext = /** @type {OffscreenCanvasRenderingContext2D} */ (cells.getContext("2d"));
  cellContext.putImageData(pixels, 0, 0);
  Object.assign(cellContext, { globalCompositeOperation: "source-in", fillStyle: color });
  cellContext.fillRect(0, 0, columnCount, rowCount);

  const [top, bottom] = [scaleY(y[rowCount]), scaleY(y[0])];
  // Whole pixels, because antialiased edges would show as seams between the columns.
  const edges = x.map((edge) => Math.round(scaleX(edge) * devicePixelRatio) / devicePixelRatio);
  context.imageSmoothingEnabled = false;
  for (let column = 0; column < columnCount; column++) {
    const width = edges[column + 1] - edges[column];
    context.drawImage(cells, column, 0, 1, rowCount, edges[column], top, width, bottom - top);
  }
}

/**
 * @param {Surface} surface
 * @param {Shape} shape Of the plot area's height: a rectangle, or vertical lines.
 */
function paintShape({ context, scaleX, scalePaperY }, shape) {
  const [top, height] = [scalePaperY(1), scalePaperY(0) - scalePaperY(1)];
  const pathPositions = shape.path?.match(/(?<=M)[^,]+/g) ?? [];
  const [left, right] = [shape.x0, shape.x1].map((x) => scaleX(Number(x)));
  context.beginPath();
  if (shape.type === "rect") context.rect(left, top, right - left, height);
  else
    for (const x of shape.path ? pathPositions.map((text) => scaleX(Number(text))) : [left]) {
      context.moveTo(x, top);
      context.lineTo(x, top + height);
    }
  fillPath(context, shape.fillcolor);
  strokePath(context, shape.line);
}

/**
 * Reverts `escapeLabel`.
 * @param {string} [label]
 */
function unescapeLabel(label = "") {
  return label.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(Number(code)));
}

/**
 * @param {Surface} surface
 * @param {Annotation} annotation With `y` in paper coordinates. It is anchored at a corner.
 */
function paintAnnotation({ context, scaleX, scalePaperX, scalePaperY }, annotation) {
  const { x, y, xref, xanchor, yanchor, font, bgcolor } = annotation;
  const text = unescapeLabel(annotation.text);
  context.font = `${font?.size ?? FONT_SIZE}px ${getThemeToken("font")}`;
  const [width, height] = [context.measureText(text).width + 4, FONT_SIZE + 7];
  const left =
    (xref === "paper" ? scalePaperX : scaleX)(Number(x)) - (xanchor === "left" ? 0 : width);
  const top = scalePaperY(Number(y)) - (yanchor === "bottom" ? height : 0);
  context.beginPath();
  context.rect(left, top, width, height);
  fillPath(context, bgcolor);
  context.fillStyle = `${font?.color ?? getThemeToken("muted")}`;
  context.fillText(text, left + width / 2, top + height / 2);
}

/**
 * Paints the grid, the tick labels and the axis titles.
 * @param {Surface} surface
 * @param {Layout} layout With its size and ranges.
 */
function paintAxes({ context, scaleX, scaleY, scalePaperX, scalePaperY }, layout) {
  const { xaxis = {}, yaxis = {}, height = 0 } = layout;
  const [left, right, top, bottom] = [
    scalePaperX(0),
    scalePaperX(1),
    scalePaperY(1),
    scalePaperY(0),
  ];
  const yTicks = computeTicks(yaxis, "y", bottom - top);
  for (const { value } of yTicks) {
    context.fillStyle = getThemeToken(value ? "grid" : "line");
    context.fillRect(left, Math.round(scaleY(value) - 0.5), right - left, 1);
  }
  context.fillStyle = getThemeToken("line-strong");
  context.fillRect(left, bottom, right - left, 1);
  if (xaxis.zeroline && scaleX(0) >= left && scaleX(0) <= right)
    context.fillRect(Math.round(scaleX(0) - 0.5), top, 1, bottom - top);

  context.fillStyle = getThemeToken("muted");
  context.font = `${FONT_SIZE}px ${getThemeToken("font")}`;
  context.textAlign = "right";
  for (const { value, label } of yTicks) context.fillText(label, left - 4, scaleY(value) + 1);
  context.textAlign = "center";
  for (const { value, label } of computeTicks(xaxis, "x", right - left))
    context.fillText(label, scaleX(value), bottom + 13);
  context.fillText(unescapeLabel(xaxis.title?.text), (left + right) / 2, height - 6);
  context.save();
  context.rotate(-Math.PI / 2);
  context.fillText(unescapeLabel(yaxis.title?.text), -(top + bottom) / 2, 8);
  context.restore();
}

/**
 * Replaces a canvas's content with a figure.
 * @param {HTMLCanvasElement} canvas
 * @param {Figure} figure Its layout has a size and all margins. A second y axis spans 0 to 1.
 * @returns {Figure} The figure with the ranges that it was painted on.
 */
export function paintFigure(canvas, figure) {
  const layout = {
    ...figure.layout,
    xaxis: { ...figure.layout.xaxis, range: computeRange(figure, "x") },
    yaxis: { ...figure.layout.yaxis, range: computeRange(figure, "y") },
  };
  const { width = 0, height = 0, margin: { l = 0, r = 0, t = 0, b = 0 } = {} } = layout;
  const [pixelWidth, pixelHeight] = [width, height].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
    canvas.style.width = `${width}px`;
  }
  const context = /** @type {CanvasRenderingContext2D} */ (
    canvas.getContext("2d", { alpha: false })
  );
  context.setTransform(pixelWidth / width, 0, 0, pixelHeight / height, 0, 0);
  Object.assign(context, {
    fillStyle: getThemeToken("surface"),
    textBaseline: "middle",
    miterLimit: 2,
  });
  context.fillRect(0, 0, width, height);
  /** @type {Scale[]} */
  const [scalePaperX, scalePaperY] = [
    (fraction) => l + fraction * (width - l - r),
    (fraction) => height - b - fraction * (height - t - b),
  ];
  const scaleX = createScale(layout.xaxis, scalePaperX);
  const scaleY = createScale(layout.yaxis, scalePaperY);
  const surface = { context, scaleX, scaleY, scalePaperX, scalePaperY };
  const shapes = layout.shapes ?? [];
  for (const shape of shapes) if (shape.layer === "below") paintShape(surface, shape);
  paintAxes(surface, layout);

  context.save();
  context.beginPath();
  context.rect(l, t, width - l - r, height - t - b);
  context.clip();
  for (const trace of figure.data) {
    const traceSurface = trace.yaxis ? { ...surface, scaleY: scalePaperY } : surface;
    context.globalAlpha = trace.opacity ?? 1;
    if (trace.type === "heatmap") paintHeatmap(traceSurface, trace);
    else if (trace.mode === "markers") paintMarkers(traceSurface, trace);
    else paintPath(traceSurface, trace);
  }
  context.globalAlpha = 1;
  for (const shape of shapes) if (shape.layer !== "below") paintShape(surface, shape);
  context.restore();
  for (const annotation of layout.annotations ?? []) paintAnnotation(surface, annotation);
  return { data: figure.data, layout };
}
