// The card that shows how the compared runs' versions of an environment's code differ.

import { loadCodeDiff } from "../code/diff-view.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createElement, setChildren } from "../core/dom.js";
import { state } from "../core/store.js";
import { createCard } from "../ui/card.js";
import { createSelect } from "../ui/controls.js";

/**
 * Returns the versions of each environment that has several, oldest first.
 * @param {Run[]} runs
 */
function findDifferingVersions(runs) {
  const sortedRuns = runs.toSorted((first, second) => first.number - second.number);
  return [...Map.groupBy(sortedRuns, (run) => run.env).values()]
    .map((group) => new Set(group.flatMap((run) => run.code_versions.map((e) => e.version))))
    .flatMap((versions) => (versions.size > 1 ? [...versions] : []));
}

/** Creates the card, which is hidden unless an environment has several versions. */
export function createCodeVersionsCard() {
  const [actions, body] = [createElement("div", { class: "row" }), createElement("div")];
  const description = "Runs with different code are never pooled as seeds.";
  const element = createCard({ title: "Code that differs", description, actions }, body);
  element.hidden = true;
  const pair = { From: "", To: "" };
  let renderedKey = "";
  const refreshDiff = coalesceCalls(async () =>
    setChildren(body, await loadCodeDiff(pair.From, pair.To)),
  );

  return {
    element,
    /** @param {Run[]} runs */
    show(runs) {
      const versions = findDifferingVersions(runs);
      element.hidden = versions.length === 0 || state.isReadOnly;
      if (element.hidden || versions.join() === renderedKey) return;
      renderedKey = versions.join();
      [pair.From, pair.To] = versions.slice(-2);
      const selects = /** @type {const} */ (["From", "To"]).map((label) =>
        createSelect({
          label,
          choices: versions.map((version) => /** @type {const} */ ([version, version])),
          value: pair[label],
          onChange(version) {
            pair[label] = version;
            refreshDiff();
          },
        }),
      );
      setChildren(actions, selects);
      refreshDiff();
    },
  };
}
