// The popover that chooses the table's columns.

import { createElement, setChildren } from "../core/dom.js";
import { setParams, state } from "../core/store.js";
import { createButton, createCheckbox } from "../ui/controls.js";
import { positionPopover } from "../ui/menu.js";

const SECTIONS = /** @type {const} */ ([
  ["field", "Run"],
  ["metric", "Metrics"],
  ["setting", "Settings"],
]);

/**
 * Returns the column keys in a URL parameter. A doubled comma is part of a key.
 * @param {"show" | "hide"} name
 */
export function readColumnKeys(name) {
  return (state.params[name]?.match(/(,,|[^,])+/g) ?? []).map((key) => key.replaceAll(",,", ","));
}

/**
 * The URL holds only the user's choices, so other settings still appear once they differ.
 * @param {string} key
 * @param {boolean} isVisible
 */
function setColumnVisible(key, isVisible) {
  /** @type {(name: "show" | "hide", includesKey: boolean) => string | null} */
  const encodeKeys = (name, includesKey) =>
    [...readColumnKeys(name).filter((other) => other !== key), ...(includesKey ? [key] : [])]
      .map((item) => item.replaceAll(",", ",,"))
      .join() || null;
  setParams({ show: encodeKeys("show", isVisible), hide: encodeKeys("hide", !isVisible) });
}

/**
 * Creates the Columns button.
 * @param {() => Api["RunTable"] | undefined} getTable Returns the latest table.
 */
export function createColumnPicker(getTable) {
  const list = createElement("div", { class: "column-list" });
  const renderList = () => {
    const { columns = [], visible_keys = [] } = getTable() ?? {};
    const text = search.value.trim().toLowerCase();
    const matches = columns.filter(
      ({ key, label }) => key !== "name" && `${key} ${label}`.toLowerCase().includes(text),
    );
    /** @param {Api["TableColumn"]} column */
    const createOption = ({ key, kind, label, help, is_default }) => {
      const onChange = (/** @type {boolean} */ checked) => setColumnVisible(key, checked);
      const { element } = createCheckbox(label, visible_keys.includes(key), onChange, help);
      if (kind === "setting" && is_default)
        element.append(createElement("span", { class: "tag", "aria-hidden": "true" }, "differs"));
      return element;
    };
    const sections = SECTIONS.flatMap(([kind, title]) => {
      const options = matches.filter((column) => column.kind === kind).map(createOption);
      return options.length
        ? [createElement("h3", { class: "section-label" }, title), ...options]
        : [];
    });
    setChildren(
      list,
      sections,
      !matches.length && createElement("p", { class: "hint" }, "No column matches."),
    );
  };
  const search = createElement("input", {
    type: "search",
    placeholder: "Search columns",
    "aria-label": "Search columns",
    autofocus: true,
    oninput: renderList,
  });
  const resetColumns = () => {
    setParams({ show: null, hide: null });
    popover.hidePopover();
  };
  const popover = createElement(
    "div",
    { class: "column-picker", popover: true, role: "dialog", "aria-label": "Columns" },
    search,
    list,
    createButton("Reset to what differs", resetColumns, { icon: "reset", small: true }),
  );
  const button = createButton("Columns", () => {}, { icon: "list" });
  button.popoverTargetElement = popover;
  popover.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    search.value = "";
    renderList();
    positionPopover(popover, button);
  });
  return createElement("span", { class: "menu-anchor" }, button, popover);
}
