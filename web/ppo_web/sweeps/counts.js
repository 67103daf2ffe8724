// The outcomes of a sweep's or a search's runs, as text.

import { formatCount } from "../core/format.js";

/**
 * Returns the phrases that apply, such as "3 of 8 finished" and "1 failed".
 * @param {Api["Sweep"]} sweep
 */
export function describeRunCounts({ kind, counts, run_ids, pruned_count: prunedCount }) {
  // A search has yet to start some of its runs.
  const total = kind === "search" ? "" : ` of ${formatCount(run_ids.length)}`;
  const stoppedCount = (counts.stopped ?? 0) - prunedCount;
  return [
    `${counts.finished ?? 0}${total} finished`,
    prunedCount && `${prunedCount} pruned`,
    counts.failed && `${counts.failed} failed`,
    stoppedCount > 0 && `${stoppedCount} stopped`,
  ].filter(Boolean);
}
