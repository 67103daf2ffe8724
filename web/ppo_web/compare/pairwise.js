// The pairwise comparison of two groups, and the button that adds missing seeds.

import { postJson } from "../core/api.js";
import { createElement, setChildren } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import { setParams, setState, state, waitForRuns } from "../core/store.js";
import { createCard } from "../ui/card.js";
import { createButton, createSelect } from "../ui/controls.js";
import { selectMetric } from "./metric-picker.js";
import { createVerdictSummary, findVerdictPair } from "./verdict.js";

/** @typedef {import("./lines.js").NamedGroup} Group */

/** @param {Group} group Only a managed group can be trained with more seeds. */
function isManaged({ runs }) {
  return runs.every(({ id }) => state.runs.get(id)?.driver === "managed");
}

/**
 * @param {Api["Verdict"]} verdict
 * @param {Group[]} pair
 */
function createAddSeedsButton(verdict, pair) {
  const addSeeds = async () => {
    const runs = pair.flatMap((group) => group.runs.map(({ id }) => id));
    /** @type {Api["Sweep"]} */
    const sweep = await postJson("/api/sweeps/more-seeds", { runs });
    await waitForRuns(sweep.run_ids);
    setState({ selectedRunIds: [...state.selectedRunIds, ...sweep.run_ids] });
    element.disabled = true;
  };
  const help = "Starts these settings again with new seeds, until both groups have five.";
  const element = createButton(`Add ${formatPlural(verdict.missing_seeds, "seed")}`, addSeeds, {
    kind: "primary",
    icon: "plus",
    requiresControl: true,
    help,
  });
  return element;
}

/** Creates the pairwise comparison card. */
export function createPairwiseCard() {
  const [groupSelectors, body] = [
    createElement("div", { class: "row compare-pair" }),
    createElement("div", { class: "row compare-pairwise", role: "status" }),
  ];
  const element = createCard(
    {
      title: "Pairwise comparison",
      description:
        "Whether one group's final value of the ranking metric is significantly better than another's.",
    },
    groupSelectors,
    body,
  );
  let renderedKey = "";

  return {
    element,
    /**
     * @param {Api["Comparison"]} comparison
     * @param {Group[]} groups
     */
    show({ verdict, metric }, groups) {
      const pair = findVerdictPair(verdict, groups);
      element.hidden = pair.length < 2;
      // Re-rendering would close an open select.
      const expectedKey = JSON.stringify([
        verdict,
        metric.key,
        groups.map(({ name, runs }) => [name, runs.length]),
      ]);
      if (!verdict || element.hidden || expectedKey === renderedKey) return;
      renderedKey = expectedKey;

      const [first, second] = ["First group", "Second group"].map((label, side) =>
        createSelect({
          label,
          help: "A group to compare.",
          choices: groups.map(({ id, name }) => [id, name]),
          value: pair[side].id,
          onChange(id) {
            const ids = pair.map((group) => group.id);
            setParams({ pair: (ids.includes(id) ? ids.reverse() : ids.with(side, id)).join(",") });
          },
        }),
      );
      const focused = groupSelectors.querySelector(":focus")?.ariaLabel;
      setChildren(
        groupSelectors,
        first,
        createElement("span", { class: "muted" }, "against"),
        second,
      );
      [first, second].find(({ ariaLabel }) => ariaLabel === focused)?.focus();

      const offersSuccessRate =
        verdict.outcome === "not_comparable" &&
        metric.depends_on_reward &&
        pair.every((group) => group.final_success_rate);
      setChildren(
        body,
        createVerdictSummary(verdict, pair),
        offersSuccessRate &&
          createButton("Rank by success rate", () => selectMetric("success_rate"), {
            kind: "primary",
          }),
        verdict.missing_seeds > 0 && pair.every(isManaged) && createAddSeedsButton(verdict, pair),
      );
    },
  };
}
