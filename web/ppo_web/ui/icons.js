import { createSvgElement } from "../core/dom.js";

// Strokes on a 16 by 16 grid.
const PATHS = {
  plus: "M8 3v10M3 8h10",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3.2v9.6L12.5 8z",
  step: "M4 3.5v9L10 8zM12.5 3.5v9",
  stop: "M4 4h8v8H4z",
  fork: "M4.5 2.5v11M4.5 10c0-3 7-1.5 7-5.5M9.5 5l2-2.2 2 2.2",
  more: "M3 8h.5M7.75 8h.5M12.5 8h.5",
  download: "M8 2.5v7.5M5 7.2l3 3 3-3M3 13h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.2 3.2L13 4.5",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  warning: "M8 2.2l6.2 11H1.8zM8 6.5v3M8 11.4v.1",
  theme: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11v11M8 5.5h4.5M8 8h5.5M8 10.5h4.5",
  list: "M2.5 4h11M2.5 8h11M2.5 12h11",
  edit: "M3 13l.7-3L11 2.7 13.3 5 6 12.3z",
  report: "M4 2.5h5l3 3v8H4zM6.2 8h3.6M6.2 10.7h3.6",
  link: "M6.5 9.5l3-3M7.2 4.6l1-1a3 3 0 0 1 4.2 4.2l-1 1M8.8 11.4l-1 1a3 3 0 0 1-4.2-4.2l1-1",
  reset: "M3 3v3.5h3.5M3.3 6.3A5 5 0 1 1 3.4 10",
};

/** @typedef {keyof typeof PATHS} IconName */

/**
 * Creates an inline SVG icon.
 * @param {IconName} name
 */
export function createIcon(name) {
  const attributes = { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return createSvgElement("svg", attributes, createSvgElement("path", { d: PATHS[name] }));
}
