// Saves a chart as an image for print: light, of a fixed size, with its title and whole legend.

import { withLightTheme } from "./colors.js";

// Scaled to a 6.5 inch text width, the text is 10 pt.
const [WIDTH, PLOT_HEIGHT] = [660, 340];
const FONT = { family: "Helvetica, Arial, sans-serif", size: 14, color: "#000000" };
const TITLE_SIZE = 16;
const LINE_HEIGHT = 1.3;
const PADDING = 12;
const AXIS_HEIGHT = 54;
const LEGEND_TEXT_WIDTH = 500;
const LEGEND_ENTRY_GAP = 3;
const PNG_SCALE = 3;

/**
 * Breaks a label into lines, at spaces where possible.
 * @param {string} label Escaped for Plotly; an entity is never split.
 * @param {number} maxWidth In pixels.
 * @param {number} fontSize In pixels.
 */
function wrapLabel(label, maxWidth, fontSize) {
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(1, 1).getContext("2d")
  );
  context.font = `${fontSize}px ${FONT.family}`;
  /** @param {string} text */
  const fitsOnLine = (text) =>
    context.measureText(text.trimEnd().replace(/&#\d+;/g, "&")).width <= maxWidth;
  const parts = label
    .split(/(?<=\s)/)
    .flatMap((word) => (fitsOnLine(word) ? word : (word.match(/&#\d+;|./gsu) ?? [])));
  const lines = [""];
  for (const part of parts) {
    if (fitsOnLine(lines.at(-1) + part)) lines[lines.length - 1] += part;
    else lines.push(part);
  }
  return lines.map((line) => line.trimEnd());
}

/**
 * Returns a trace without data for each legend entry, so that it can have its own name and symbol.
 * @param {Figure} figure
 */
function buildLegendEntries({ data, layout }) {
  const listed = data.filter((trace) => trace.showlegend ?? layout.showlegend);
  // A reward term has one area for each sign, and one entry.
  const distinct = new Map(listed.map((trace) => [`${trace.line?.color} ${trace.name}`, trace]));
  return [...distinct.values()].map(({ name, mode, line, marker, fillcolor }) => {
    const lines = wrapLabel(name ?? "", LEGEND_TEXT_WIDTH, FONT.size);
    /** @type {Trace} */
    const trace = {
      name: lines.join("<br>"),
      x: [null],
      y: [null],
      showlegend: true,
      mode,
      marker: { ...marker },
      // A group's listed trace is the dotted one under its solid line.
      line: { ...line, dash: "solid" },
      ...(fillcolor && { fill: "toself", fillcolor }),
    };
    return { trace, lineCount: lines.length };
  });
}

/**
 * Lays out a figure for print. Its height grows with its title and legend.
 * @param {string} title Escaped for Plotly.
 * @param {Figure} figure With the light theme's template.
 */
function buildPrintFigure(title, { data, layout }) {
  const titleLines = wrapLabel(title, WIDTH - 2 * PADDING, TITLE_SIZE);
  const entries = buildLegendEntries({ data, layout });
  const legendHeight = entries.reduce(
    (sum, { lineCount }) => sum + lineCount * FONT.size * LINE_HEIGHT + LEGEND_ENTRY_GAP,
    0,
  );
  const traces = [
    ...data.map((trace) => ({ ...trace, showlegend: false })),
    ...entries.map(({ trace }) => trace),
  ];
  const top = Math.ceil(2 * PADDING + titleLines.length * TITLE_SIZE * LINE_HEIGHT);
  const bottom = Math.ceil(AXIS_HEIGHT + legendHeight + (legendHeight && 2 * PADDING));
  const height = top + PLOT_HEIGHT + bottom;
  /** @param {Layout["xaxis"]} axis */
  const buildPrintAxis = (axis) => ({
    ...axis,
    title: {
      text: wrapLabel(axis?.title?.text ?? "", PLOT_HEIGHT, FONT.size).join("<br>"),
      font: FONT,
      standoff: 8,
    },
    automargin: true,
    showline: true,
    linecolor: FONT.color,
    ticks: "outside",
  });
  const printLayout = {
    ...layout,
    width: WIDTH,
    height,
    font: FONT,
    margin: { l: 72, r: Math.max(24, layout.margin?.r ?? 0), t: top, b: bottom },
    title: {
      text: titleLines.join("<br>"),
      font: { ...FONT, size: TITLE_SIZE },
      x: PADDING / WIDTH,
      y: 1 - (PADDING + TITLE_SIZE) / height,
      yanchor: "bottom",
    },
    annotations: layout.annotations?.map((annotation) => ({
      ...annotation,
      font: { ...annotation.font, family: FONT.family, size: FONT.size - 1 },
    })),
    xaxis: buildPrintAxis(layout.xaxis),
    yaxis: buildPrintAxis(layout.yaxis),
    showlegend: legendHeight > 0,
    legend: {
      x: 0,
      xanchor: "left",
      yref: "container",
      y: PADDING / height,
      yanchor: "bottom",
      traceorder: "normal",
      valign: "top",
      maxheight: height,
      bgcolor: "rgba(0,0,0,0)",
    },
  };
  return { data: traces, layout: /** @type {Layout} */ (printLayout) };
}

/**
 * Saves a chart as a file.
 * @param {string} title Escaped for Plotly. It also names the file.
 * @param {() => Figure} buildFigure Returns the figure with the current theme applied.
 * @param {"svg" | "png"} format
 */
export async function downloadPlotImage(title, buildFigure, format) {
  const figure = buildPrintFigure(title, withLightTheme(buildFigure));
  const words = title.replace(/&#\d+;/g, " ").match(/[\p{L}\p{N}_]+/gu) ?? ["chart"];
  await window.Plotly.downloadImage(figure, {
    format,
    filename: words.join("-").toLowerCase().slice(0, 60),
    width: WIDTH,
    height: figure.layout.height ?? null,
    scale: format === "png" ? PNG_SCALE : 1,
  });
}
