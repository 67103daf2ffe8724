// Cards, notices and badges.

import { applyLogScale } from "../charts/log-scale.js";
import { createElement, setChildren } from "../core/dom.js";
import { Plot } from "../core/plot.js";
import { createMenu } from "./menu.js";

/**
 * @typedef {object} CardOptions
 * @property {string} title
 * @property {string} [description] A one-sentence description.
 * @property {Child | Child[]} [actions] Controls beside the title.
 */

/**
 * Creates a titled card.
 * @param {CardOptions} options
 * @param {...(Child | Child[])} children Nodes or text.
 */
export function createCard({ title, description, actions }, ...children) {
  return createElement(
    "section",
    { class: "card", "aria-label": title },
    createElement(
      "div",
      { class: "card-header" },
      createElement("h2", {}, title),
      createElement("div", { class: "card-actions" }, actions),
    ),
    description && createElement("p", { class: "card-description" }, description),
    ...children,
  );
}

/**
 * A card that holds one Plot, with a readout by its title and SVG and PNG downloads.
 * Its height comes from its grid or from `--plot-height`.
 * @param {CardOptions & Omit<ConstructorParameters<typeof Plot>[0], "label">} options
 */
export function createChartCard({ title, description, actions, ...plotOptions }) {
  const plot = new Plot({ label: title, ...plotOptions });
  const readout = createElement("span", { class: "card-readout" });
  const message = createElement("p", { class: "chart-message" });
  const formats = /** @type {const} */ (["svg", "png"]).map((format) => ({
    label: `Save as ${format.toUpperCase()}`,
    onSelect: () => plot.download(format),
  }));
  const save = createMenu(`Save ${title}`, () => formats, {
    icon: "download",
    iconOnly: true,
    kind: "quiet",
    small: true,
  });
  const element = createCard(
    { title, description, actions: [readout, actions, save].flat() },
    createElement("div", { class: "chart-body" }, plot.element, message),
  );
  element.classList.add("chart-card");
  let isLogScale = false;
  /** @type {(() => Figure) | undefined} */
  let buildFigure;
  const redrawPlot = () => {
    const figure = buildFigure;
    if (figure) plot.draw(isLogScale ? () => applyLogScale(figure()) : figure);
  };
  return {
    element,
    plot,
    /** @param {...(Child | Child[])} children */
    setReadout: (...children) => setChildren(readout, ...children),
    /** Shows a message instead of the chart. @param {string} text */
    showMessage(text) {
      message.textContent = text;
    },
    /** @param {() => Figure} figure */
    draw(figure) {
      message.textContent = "";
      buildFigure = figure;
      redrawPlot();
    },
    /** @param {boolean} isLog Whether the y axis is logarithmic. */
    setLogScale(isLog) {
      if (isLog === isLogScale) return;
      isLogScale = isLog;
      redrawPlot();
    },
    dispose: () => plot.dispose(),
  };
}

/**
 * Creates a legend entry.
 * @param {string} color A CSS color.
 * @param {...Child} label The visible text or accessible name.
 */
export function createSwatch(color, ...label) {
  return createElement(
    "span",
    { class: "legend-entry" },
    createElement("i", { class: "swatch", style: `background:${color}` }),
    label,
  );
}

/**
 * Creates the placeholder of an empty view, with suggested actions.
 * @param {string} title The heading.
 * @param {string} text
 * @param {...Child} actions Buttons.
 */
export function createEmptyState(title, text, ...actions) {
  return createElement(
    "div",
    { class: "empty-state" },
    createElement("h2", {}, title),
    createElement("p", {}, text),
    createElement("div", { class: "row" }, actions),
  );
}

/**
 * Creates an inline message.
 * @param {"info" | "warning" | "error"} kind The severity.
 * @param {Child | Child[]} content The message.
 * @param {...Child} actions Buttons.
 */
export function createNotice(kind, content, ...actions) {
  return createElement(
    "div",
    { class: `notice ${kind}` },
    createElement("div", { class: "notice-text" }, content),
    actions,
  );
}

/**
 * Creates a run status badge.
 * @param {Run["status"]} status
 */
export function createStatusBadge(status) {
  return createElement("span", { class: `status ${status}` }, status);
}
