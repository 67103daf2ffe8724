// DOM construction. Strings become text nodes only, so user input is never parsed as HTML.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/**
 * Creates an HTML element. `on*` functions become listeners; false and null are omitted.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag The tag name.
 * @param {Attributes} [attributes] Attributes and event listeners.
 * @param {...(Child | Child[])} children Nodes or text.
 */
export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

/**
 * Creates an SVG element, like `createElement`.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag The tag name.
 * @param {Attributes} [attributes] Attributes and event listeners.
 * @param {...(Child | Child[])} children Nodes or text.
 */
export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );
}

/**
 * @template {Element} Built
 * @param {Built} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  setChildren(element, ...children);
  return element;
}

/**
 * Replaces an element's children, omitting false and null.
 * @param {Element} element
 * @param {...(Child | Child[])} children Nodes or text.
 */
export function setChildren(element, ...children) {
  const present = children.flat().filter((child) => child !== false && child != null);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : `${child}`)));
}

/**
 * Replaces an element's children only if they differ, which keeps their focus and open menus.
 * @param {Element} element
 * @param {Element[]} children
 */
export function syncChildren(element, children) {
  const current = element.children;
  if (children.length !== current.length || children.some((child, i) => child !== current[i]))
    element.replaceChildren(...children);
}

/**
 * Sets an element's text only if it differs, which avoids a layout.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

let lastId = 0;

/** Returns a unique element id. */
export function generateId() {
  return `id-${++lastId}`;
}

/**
 * Returns a function that calls every disposer.
 * @param {...Dispose} disposers
 * @returns {Dispose}
 */
export function combineDisposers(...disposers) {
  return () => {
    for (const dispose of disposers) dispose();
  };
}
