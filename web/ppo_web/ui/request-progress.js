// The progress of slow requests, which the server reports by request id.

import { ApiError, getJson, sendRequest } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createElement, setText } from "../core/dom.js";
import { createButton } from "./controls.js";
import { mountToast } from "./toast.js";

const POLL_PERIOD_MS = 500;

/** Creates a description above a bar. It changes too often to be announced. */
export function createProgressBar() {
  const label = createElement("span");
  const bar = createElement("progress", { "aria-label": "Progress" });
  return {
    element: createElement("div", { class: "progress-bar", "aria-live": "off" }, label, bar),
    /** @param {Api["Progress"]} progress */
    show({ description, fraction }) {
      setText(label, description);
      if (fraction === null) bar.removeAttribute("value");
      else bar.value = fraction;
    },
  };
}

/**
 * Polls a pending request. Returns the function that stops polling.
 * @param {string} requestId
 * @param {(progress: Api["Progress"]) => void} onProgress Called while it waits for a job.
 */
export function pollProgress(requestId, onProgress) {
  let isStopped = false;
  const fetchProgress = coalesceCalls(async () => {
    try {
      /** @type {Api["Progress"] | null} */
      const progress = await getJson(`/api/requests/${requestId}`);
      if (progress && !isStopped) onProgress(progress);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error; // The watched request reports the cause.
    }
  });
  const timer = setInterval(fetchProgress, POLL_PERIOD_MS);
  return () => {
    isStopped = true;
    clearInterval(timer);
  };
}

/**
 * Shows a request's progress in the dialog that is being submitted, which cancels it by closing,
 * or else in a toast with a Cancel button.
 * @type {import("../core/api.js").RequestWatcher}
 */
export function showRequestProgress(requestId) {
  const actions = document.querySelector(".dialog-actions:has(> [aria-busy])");
  const cancelRequest = () => sendRequest("DELETE", `/api/requests/${requestId}`);
  /** @type {ReturnType<typeof createProgressBar> | undefined} */
  let bar;
  /** @type {HTMLElement | undefined} */
  let toast;
  const stopPolling = pollProgress(requestId, (progress) => {
    if (actions && !actions.isConnected) return void cancelRequest();
    if (!bar) {
      bar = createProgressBar();
      if (actions) actions.prepend(bar.element);
      else {
        const cancel = createButton("Cancel", cancelRequest, { small: true });
        toast = createElement("div", { class: "toast progress-toast" }, bar.element, cancel);
        mountToast(toast);
      }
    }
    bar.show(progress);
  });
  return () => {
    stopPolling();
    (toast ?? bar?.element)?.remove();
  };
}
