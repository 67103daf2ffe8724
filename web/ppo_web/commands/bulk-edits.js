// The dialogs that tag runs and move them to a project.

import { sendRequest } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import { createProjectField } from "../projects/project-field.js";
import { createCheckbox, createField } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";

/**
 * Returns the tags in comma-separated text.
 * @param {string} text
 */
export function parseTags(text) {
  return text
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);
}

/**
 * @param {Run[]} runs
 * @param {Partial<Omit<Api["BulkEdit"], "runs">>} edit
 */
function editRuns(runs, edit) {
  return sendRequest("PATCH", "/api/runs", { runs: runs.map((run) => run.id), ...edit });
}

/**
 * Opens the dialog that adds tags to runs, and removes those that they have.
 * @param {Run[]} runs
 */
export function openTagDialog(runs) {
  const newTags = createElement("input");
  const removals = [...new Set(runs.flatMap((run) => run.tags))]
    .sort()
    .map((tag) => ({ tag, ...createCheckbox(`Remove ${tag}`, false) }));
  const checkboxes = removals.map(({ element }) => element);
  openDialog({
    title: `Tag ${formatPlural(runs.length, "run")}`,
    body: [
      createField("Tags to add", newTags, "Comma-separated.").element,
      removals.length > 0 && createElement("div", { class: "row" }, checkboxes),
    ],
    action: "Save",
    onSubmit: () =>
      editRuns(runs, {
        add_tags: parseTags(newTags.value),
        remove_tags: removals.filter(({ input }) => input.checked).map(({ tag }) => tag),
      }),
  });
}

/**
 * Opens the dialog that moves runs to a project.
 * @param {Run[]} runs
 */
export function openMoveDialog(runs) {
  const project = createProjectField(null);
  const hint = "A new name creates the project. Leave it empty to take the runs out of theirs.";
  openDialog({
    title: `Move ${formatPlural(runs.length, "run")}`,
    body: [project.element, createElement("p", { class: "hint" }, hint)],
    action: "Move",
    onSubmit: () => editRuns(runs, { project: project.read() }),
  });
}
