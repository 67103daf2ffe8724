// A line is one curve of a comparison: a group of seeds or a single run.

import { getDistinctColor, getRunColor } from "../core/colors.js";
import { state } from "../core/store.js";

/**
 * @typedef {object} Line
 * @property {string} id
 * @property {string} label
 * @property {string} color
 * @property {Run[]} runs
 * @property {Api["GroupSummary"]} group
 * @property {boolean} aggregated True if the line aggregates several seeds.
 */

/**
 * Converts groups to the lines to plot.
 * @param {Api["GroupSummary"][]} groups The groups from the server.
 * @param {boolean} grouped Whether to aggregate each group's seeds.
 * @returns {Line[]}
 */
export function buildLines(groups, grouped) {
  const lines = groups.flatMap((group) => {
    const runs = group.runs.flatMap(({ id }) => state.runs.get(id) ?? []);
    return grouped && group.seeds > 1 && runs.length
      ? [{ id: group.id, label: group.label, runs, group, aggregated: true }]
      : runs.map((run) => ({ id: run.id, label: run.name, runs: [run], group, aggregated: false }));
  });
  const colors = assignColors(lines);
  return lines.map((line) => ({ ...line, color: colors.get(line.id) ?? "" }));
}

/**
 * Maps each line's id to a color of its own: that of one of its runs, unless those are taken.
 * @param {Omit<Line, "color">[]} lines
 */
function assignColors(lines) {
  // Single runs choose first, having one candidate. Run order keeps colors when the ranking changes.
  const ordered = lines.toSorted(
    (a, b) => Number(a.aggregated) - Number(b.aggregated) || a.runs[0].number - b.runs[0].number,
  );
  /** @type {Map<string, string>} */
  const colors = new Map();
  const usedColors = new Set();
  const unassigned = [];
  for (const { id, runs } of ordered) {
    const color = runs.map(getRunColor).find((candidate) => !usedColors.has(candidate));
    if (color) {
      colors.set(id, color);
      usedColors.add(color);
    } else unassigned.push(id);
  }
  let index = 0;
  for (const id of unassigned) {
    while (usedColors.has(getDistinctColor(index))) index++;
    colors.set(id, getDistinctColor(index++));
  }
  return colors;
}

/**
 * @typedef {object} Branch The last update that two runs have in common.
 * @property {number} update
 * @property {string} fork The id of the run forked at that update.
 */

/**
 * Maps the ids of the run and its ancestors to the update where the run's lineage diverges.
 * @param {Run} run
 */
function getAncestorBranches(run) {
  let branch = { update: Infinity, fork: run.id };
  const branches = new Map([[run.id, branch]]);
  for (
    let child = state.runs.get(run.id);
    child?.parent_id && child.forked_at !== null;
    child = state.runs.get(child.parent_id)
  ) {
    const update = child.forked_at;
    if (update < branch.update) branch = { update, fork: child.id };
    branches.set(child.parent_id, branch);
  }
  return branches;
}

/**
 * @param {Branch} first
 * @param {Branch} second
 */
const getEarlierBranch = (first, second) => (second.update < first.update ? second : first);

/**
 * Maps each line that shares a prefix with an earlier line to the update where it diverges.
 * @param {Line[]} lines The lines, in drawing order.
 */
export function findBranchPoints(lines) {
  /** The plotted prefix of each run, including its forks' lines. @type {Map<string, Branch>} */
  const plottedBranches = new Map();
  /** @type {Map<string, Branch>} */
  const branches = new Map();
  const noBranch = { update: 0, fork: "" };

  for (const line of lines) {
    const ancestries = line.runs.map(getAncestorBranches);
    const shared = ancestries.map((candidate) =>
      [...candidate]
        .map(([id, branch]) => getEarlierBranch(branch, plottedBranches.get(id) ?? noBranch))
        .reduce((first, second) => (second.update > first.update ? second : first)),
    );
    const branch = shared.reduce(getEarlierBranch);
    if (branch.update) branches.set(line.id, branch);
    // A group shares an ancestor's prefix only up to its members' earliest fork point.
    for (const id of ancestries[0].keys()) {
      const common = ancestries
        .map((candidate) => candidate.get(id) ?? noBranch)
        .reduce(getEarlierBranch);
      if (common.update > (plottedBranches.get(id) ?? noBranch).update)
        plottedBranches.set(id, common);
    }
  }
  return branches;
}

/** @typedef {Api["GroupSummary"] & { name: string, color: string }} NamedGroup */

/**
 * Adds a display name and color to each group. A single-seed group uses its runs' names.
 * @param {Line[]} lines The lines, in drawing order.
 * @returns {NamedGroup[]}
 */
export function buildNamedGroups(lines) {
  return [...Map.groupBy(lines, (line) => line.group)].map(([group, candidate]) => ({
    ...group,
    name: group.seeds > 1 ? group.label : candidate.map((line) => line.label).join(", "),
    color: candidate[0].color,
  }));
}
