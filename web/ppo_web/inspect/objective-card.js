// The recomputed objective, beside the value that the optimizer computed during training.

import { formatDecimal, formatPreciseDecimal } from "../core/decimals.js";
import { createElement, setChildren } from "../core/dom.js";
import { formatNumber, formatPercent } from "../core/format.js";
import { createCard } from "../ui/card.js";

/** @param {number} value */
function formatObjective(value) {
  return Math.abs(value) < 1e-4 ? formatPreciseDecimal(value) : formatDecimal(value, 5);
}

/** Creates the card of objective values. */
export function createObjectiveCard() {
  const valueList = createElement("dl", { class: "inspect-values" });
  return {
    element: createCard({ title: "Objective" }, valueList),
    /** @param {Api["Inspection"]} inspection */
    show({ steps, applied, optimizer_objective, totals }) {
      const isWhatIf = JSON.stringify(steps.method) !== JSON.stringify(applied);
      const lines = [
        [
          isWhatIf ? "What if" : "Recomputed",
          formatObjective(steps.objective),
          "Step 6, over the selected samples.",
        ],
        [
          "In training",
          formatObjective(optimizer_objective),
          "The value that the optimizer computed for these samples, in float32.",
        ],
        applied.objective === "clipped" && [
          "Clip fraction, all epochs",
          formatPercent(totals.clip_fraction),
          "Equals the value in the Live view unless a setting is overridden.",
        ],
        applied.objective !== "log_prob" && [
          "KL, all epochs",
          formatNumber(totals.approx_kl),
          "Equals the value in the Live view.",
        ],
      ];
      setChildren(
        valueList,
        lines.flatMap((line) =>
          line
            ? [createElement("dt", { title: line[2] }, line[0]), createElement("dd", {}, line[1])]
            : [],
        ),
      );
    },
  };
}
