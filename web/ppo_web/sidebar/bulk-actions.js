import { openMoveDialog, openTagDialog } from "../commands/bulk-edits.js";
import { buildExportMenuItems, openDeleteDialog, sendCommand } from "../commands/run-commands.js";
import { createElement } from "../core/dom.js";
import { formatCount, formatPlural } from "../core/format.js";
import { allowsCommand } from "../core/runs.js";
import { getSelectedRuns, openView, setState, state, watchState } from "../core/store.js";
import { createButton } from "../ui/controls.js";
import { createMenu } from "../ui/menu.js";

/**
 * Adds runs to the selection, or removes them from it.
 * @param {string[]} runIds
 * @param {boolean} isSelected
 */
export function setRunsSelected(runIds, isSelected) {
  const [selectedIds, changedIds] = [new Set(state.selectedRunIds), new Set(runIds)];
  const nextIds = isSelected ? selectedIds.union(changedIds) : selectedIds.difference(changedIds);
  setState({ selectedRunIds: [...nextIds] });
}

/**
 * Creates a checkbox that selects or deselects every listed run.
 * @param {string} label The accessible name.
 */
export function createSelectAllCheckbox(label) {
  /** @type {string[]} */
  let listedIds = [];
  const onchange = () => setRunsSelected(listedIds, element.checked);
  const element = createElement("input", {
    type: "checkbox",
    "aria-label": label,
    title: label,
    onchange,
  });
  /** @param {string[]} ids */
  const updateCheckbox = (ids) => {
    listedIds = ids;
    const selectedCount = new Set(ids).intersection(new Set(state.selectedRunIds)).size;
    element.checked = selectedCount > 0 && selectedCount === ids.length;
    element.indeterminate = selectedCount > 0 && selectedCount < ids.length;
  };
  return { element, update: updateCheckbox };
}

/** @param {Run[]} runs */
function buildBulkMenuItems(runs) {
  /** @type {(label: string, command: import("../commands/run-commands.js").Command) => import("../ui/menu.js").MenuItem | false} */
  const buildCommandItem = (label, command) => {
    const eligibleRuns = runs.filter((run) => allowsCommand(run, command));
    const onSelect = () => Promise.all(eligibleRuns.map((run) => sendCommand(run, command)));
    return (
      eligibleRuns.length > 0 && {
        label: `${label} ${formatPlural(eligibleRuns.length, "run")}`,
        onSelect,
      }
    );
  };
  return [
    buildCommandItem("Pause", "pause"),
    buildCommandItem("Resume", "resume"),
    buildCommandItem("Stop", "stop"),
    runs.length > 0 && { label: "Tag…", onSelect: () => openTagDialog(runs) },
    runs.length > 0 && { label: "Move to project…", onSelect: () => openMoveDialog(runs) },
    { label: "Deselect all", onSelect: () => setState({ selectedRunIds: [] }) },
    null,
    runs.length > 0 && { label: "Delete…", danger: true, onSelect: () => openDeleteDialog(runs) },
  ];
}

/**
 * Creates the bar of bulk actions. Commands skip selected runs that the filter hides.
 * @param {(run: Run) => boolean} matchesFilter Whether a run is listed.
 */
export function createBulkBar(matchesFilter) {
  const count = createElement("span", { class: "spacer" });
  const small = { small: true, iconOnly: true, requiresControl: true };
  const element = createElement(
    "div",
    { class: "bulk-bar", role: "group", "aria-label": "Selected runs" },
    count,
    createButton("Compare", () => openView("compare"), {
      small: true,
      help: "Overlays the selected runs.",
    }),
    createMenu("Export the selected runs", () => buildExportMenuItems(getSelectedRuns()), {
      icon: "download",
      ...small,
    }),
    createMenu(
      "Act on the selected runs",
      () => buildBulkMenuItems(getSelectedRuns().filter(matchesFilter)),
      { icon: "more", ...small },
    ),
  );
  const dispose = watchState(
    () => state.selectedRunIds.length,
    (selectedCount) => {
      count.textContent = `${formatCount(selectedCount)} selected`;
      element.hidden = selectedCount === 0;
    },
  );
  return { element, dispose };
}
