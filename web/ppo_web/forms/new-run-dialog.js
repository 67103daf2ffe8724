import { createPaceSelect } from "../commands/pace.js";
import { deleteRuns, showCreatedRun } from "../commands/run-commands.js";
import { postJson } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { fetchJournal } from "../core/journal.js";
import { createProjectField } from "../projects/project-field.js";
import { createField } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { createRunSetup } from "./run-setup.js";

/**
 * Opens the dialog that starts a run.
 * @param {Run} [original] The run to copy.
 * @param {number} [weightsUpdate] Starts from the weights that `original` had after this update.
 */
export async function openNewRunDialog(original, weightsUpdate) {
  const isWarmStart = original && weightsUpdate !== undefined;
  const name = createElement("input", {
    placeholder: "Generated if left empty",
    autocomplete: "off",
  });
  const project = createProjectField(original?.project);
  const pace = createPaceSelect(original?.pace ?? null);
  const setup = createRunSetup({
    config: original?.config ?? undefined,
    journal: original && (await fetchJournal(original)),
    initFrom: isWarmStart ? { run: original.id, update: weightsUpdate } : original?.init_from,
    onSource(source) {
      name.value ||= source.name ?? "";
      if (source.pace !== undefined) pace.set(source.pace);
    },
  });
  openDialog({
    title: original ? `${isWarmStart ? "Warm start from" : "Copy of"} ${original.name}` : "New run",
    wide: true,
    body: [
      createElement(
        "div",
        { class: "name-and-pace" },
        createField("Name", name).element,
        project.element,
        createField("Pace", pace.element).element,
      ),
      setup.element,
    ],
    action: "Start",
    onFieldErrors: setup.showFieldErrors,
    async onSubmit(signal) {
      const body = {
        ...setup.read(),
        name: name.value.trim() || null,
        project: project.read(),
        pace: pace.read(),
      };
      /** @type {Run} */
      const run = await postJson("/api/runs", body);
      if (signal.aborted) await deleteRuns([run.id]);
      else showCreatedRun(run);
    },
  });
}
