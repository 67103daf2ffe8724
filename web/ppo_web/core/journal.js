// The entries of a long journal, of which a run carries only an excerpt.

import { getJson } from "./api.js";

const PAGE_ENTRIES = 5000;

/**
 * Returns every entry of a run's journal.
 * @param {Run} run
 */
export async function fetchJournal(run) {
  if (!run.journal_outline) return run.journal;
  /** @type {Run["journal"]} */
  const entries = [];
  for (;;) {
    const page = await fetchPage(run, entries.at(-1)?.from_update ?? 0, PAGE_ENTRIES);
    entries.push(...page);
    if (page.length < PAGE_ENTRIES) return entries;
  }
}

/**
 * Returns the changes that a run's journal makes at exactly one update.
 * @param {Run} run
 * @param {number} update
 */
export async function fetchChangesAt(run, update) {
  const entries = run.journal_outline ? await fetchPage(run, update - 1, 1) : run.journal;
  return entries.find((entry) => entry.from_update === update)?.changes ?? {};
}

/** @type {(run: Run, after: number, limit: number) => Promise<Run["journal"]>} */
const fetchPage = (run, after, limit) => getJson(`/api/runs/${run.id}/journal`, { after, limit });
