import { createElement } from "../core/dom.js";

const DURATION_MS = { info: 4000, error: 10_000 };
const toasts = createElement("div", { class: "toasts", popover: "manual", role: "status" });

/**
 * Shows a temporary message.
 * @param {string} message
 * @param {"info" | "error"} [kind] The severity.
 */
export function showToast(message, kind = "info") {
  if ([...toasts.children].some((existing) => existing.textContent === message)) return;
  const element = createElement("p", { class: `toast ${kind}` }, message);
  mountToast(element);
  setTimeout(() => element.remove(), DURATION_MS[kind]);
}

/**
 * Shows an element among the toasts, until its owner removes it.
 * @param {HTMLElement} element
 */
export function mountToast(element) {
  toasts.append(element);
  // Re-appending raises it above any dialog opened since.
  document.body.append(toasts);
  toasts.showPopover();
}
