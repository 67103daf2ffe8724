// The report's cards about single runs: their notes, and their recipes.

import { saveFile } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatCompact } from "../core/format.js";
import { createCard, createStatusBadge, createSwatch } from "../ui/card.js";
import { createButton } from "../ui/controls.js";

/** @typedef {Api["ReportRun"]} ReportRun */

/**
 * Creates the card of the runs' notes and errors; null if there are none.
 * @param {ReportRun[]} runs
 */
export function createNotesCard(runs) {
  const entries = runs
    .filter(({ notes, error }) => notes || error)
    .flatMap(({ name, notes, error }) => [
      createElement("dt", {}, name),
      notes ? createElement("dd", {}, notes) : null,
      error ? createElement("dd", { class: "report-error" }, `Failed: ${error}`) : null,
    ]);
  if (!entries.length) return null;
  return createCard({ title: "Notes" }, createElement("dl", { class: "report-notes" }, entries));
}

/** @param {ReportRun} run */
function createRecipe({ id, recipe, driver }) {
  if (recipe === null)
    return createElement("p", { class: "hint" }, `This run is ${driver}, so it has no recipe.`);
  const saveRecipe = () => saveFile(new Blob([recipe]), `recipe-${id}.yaml`);
  return createElement(
    "div",
    { class: "report-recipe" },
    createElement("pre", { tabindex: 0 }, recipe),
    createButton("Save recipe", saveRecipe, { icon: "download", small: true }),
  );
}

/**
 * Creates the list of runs, each of which expands to its recipe.
 * @param {ReportRun[]} runs
 * @param {import("../compare/lines.js").Line[]} lines They give the order and the colors.
 */
export function createRunsCard(runs, lines) {
  const runsById = new Map(runs.map((run) => [run.id, run]));
  /** @type {(run: ReportRun, color: string) => HTMLElement} */
  const createEntry = (run, color) =>
    createElement(
      "details",
      { class: "report-run" },
      createElement(
        "summary",
        {},
        createSwatch(color, run.name),
        run.tags.map((tag) => createElement("span", { class: "tag" }, tag)),
        createElement("span", { class: "spacer" }),
        createElement("span", { class: "hint" }, `${formatCompact(run.timesteps)} steps`),
        createStatusBadge(run.status),
      ),
      createRecipe(run),
    );
  return createCard(
    {
      title: "Runs and recipes",
      description: "A recipe trains its run again: pposcope train --config FILE",
    },
    lines.flatMap(({ runs, color }) =>
      runs.flatMap(({ id }) => runsById.get(id) ?? []).map((run) => createEntry(run, color)),
    ),
  );
}
