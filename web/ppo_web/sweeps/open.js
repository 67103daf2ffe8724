// Navigation to a sweep or a search.

import { openView } from "../core/store.js";

/**
 * Opens a search in its own view, and a sweep's runs in Compare.
 * @param {Api["Sweep"]} sweep
 */
export function openSweep({ id, kind, run_ids: selectedRunIds }) {
  if (kind === "search") openView("search", { params: { search: id } });
  else openView("compare", { selectedRunIds });
}
