import { createElement, setChildren } from "../core/dom.js";
import { createButton } from "./controls.js";

/** @typedef {{ label: string, help?: string, danger?: boolean, onSelect: () => unknown }} MenuItem */

/**
 * Positions a popover beside its button, towards the middle of the viewport.
 * @param {HTMLElement} popover
 * @param {HTMLElement} button
 */
export function positionPopover(popover, button) {
  const { top, bottom, left, right } = button.getBoundingClientRect();
  const [above, leftwards] = [top > innerHeight * 0.6, left > innerWidth / 3];
  popover.style.inset = [
    above ? "auto" : `${bottom + 4}px`,
    leftwards ? `${innerWidth - right}px` : "auto",
    above ? `${innerHeight - top + 4}px` : "auto",
    leftwards ? "auto" : `${left}px`,
  ].join(" ");
}

/**
 * Creates a button with a popover menu.
 * @param {string} label The visible text or accessible name.
 * @param {() => (MenuItem | null | false)[]} getItems Called on each opening; null is a divider, and false is skipped.
 * @param {Parameters<typeof createButton>[2]} [options]
 */
export function createMenu(label, getItems, options) {
  const list = createElement("div", {
    class: "menu",
    role: "menu",
    popover: true,
    "aria-label": label,
  });
  const toggleButton = createButton(label, () => {}, options);
  Object.assign(toggleButton, { popoverTargetElement: list, ariaHasPopup: "menu" });

  /** @param {MenuItem} item */
  const createMenuItem = ({ label: text, help, danger, onSelect }) => {
    const onclick = () => {
      list.hidePopover();
      return onSelect();
    };
    const attributes = { type: "button", role: "menuitem", class: danger && "danger", onclick };
    return createElement(
      "button",
      attributes,
      text,
      help && createElement("span", { class: "hint" }, help),
    );
  };

  list.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    setChildren(
      list,
      getItems().map((item) =>
        item === null ? createElement("hr") : item && createMenuItem(item),
      ),
    );
    list.querySelector("button")?.setAttribute("autofocus", "");
    positionPopover(list, toggleButton);
  });
  list.onkeydown = (event) => {
    const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!offset) return;
    event.preventDefault();
    const entries = [...list.querySelectorAll("button")];
    const focused = entries.findIndex((candidate) => candidate.matches(":focus"));
    entries.at((focused + offset) % entries.length)?.focus();
  };
  return createElement("span", { class: "menu-anchor" }, toggleButton, list);
}
