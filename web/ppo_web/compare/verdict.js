// The verdict on two groups: its sentence, and the probability of improvement with its gauge.

import { createElement } from "../core/dom.js";
import { formatPercent } from "../core/format.js";
import { createIntervalLabel } from "./tables.js";

/** @typedef {import("./lines.js").NamedGroup} Group */

/**
 * Returns those of the verdict's two groups that are in `groups`.
 * @param {Api["Verdict"] | null} verdict
 * @param {Group[]} groups
 */
export function findVerdictPair(verdict, groups) {
  return [verdict?.first, verdict?.second].flatMap(
    (id) => groups.find((group) => group.id === id) ?? [],
  );
}

/**
 * Creates a gauge from 0 to 1 for the probability of improvement and its interval.
 * @param {Api["Estimate"]} probability
 * @param {Group[]} pair
 */
function createProbabilityGauge({ value, low, high }, [first, second]) {
  const style = `--value:${value};--low:${low};--high:${high};--first:${first.color};--second:${second.color}`;
  const labels = ["0%", "50%", "100%"].map((text) => createElement("span", {}, text));
  return createElement(
    "div",
    { class: "compare-gauge hint", style, "aria-hidden": "true" },
    createElement("i"),
    createElement("b"),
    labels,
  );
}

/**
 * Creates the verdict's text and, if it has a probability, its gauge.
 * @param {Api["Verdict"]} verdict
 * @param {Group[]} pair Its first and second group.
 */
export function createVerdictSummary(verdict, pair) {
  const { leader_probability: probability } = verdict;
  const leaderFirst = verdict.leader === verdict.second ? pair.toReversed() : pair;
  return [
    createVerdictText(
      verdict,
      pair.map((group) => group.name),
    ),
    probability && createProbabilityGauge(probability, leaderFirst),
  ];
}

/**
 * Creates the conclusion, the probability of improvement and the caveats.
 * @param {Api["Verdict"]} verdict
 * @param {string[]} names Of its first and second group.
 */
export function createVerdictText(verdict, names) {
  const { leader_probability: probability, conclusion, caveats } = verdict;
  const leaderName = names[Number(verdict.leader === verdict.second)];
  /** @param {number | null | undefined} fraction */
  const formatWholePercent = (fraction) => formatPercent(fraction, 0);
  return createElement(
    "div",
    {},
    createElement("p", {}, createElement("b", {}, conclusion)),
    probability &&
      createElement(
        "p",
        {},
        `Probability that a run of “${leaderName}” beats a run of the other: `,
        createElement("b", {}, formatWholePercent(probability.value)),
        createIntervalLabel(probability, formatWholePercent),
      ),
    caveats.length > 0 && createElement("p", { class: "muted" }, caveats.join(" ")),
  );
}
