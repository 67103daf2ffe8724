// Run commands and their dialogs, shared by the header and the sidebar.

import { ApiError, downloadFile, findFieldError, postJson, sendRequest } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatCount, formatPlural } from "../core/format.js";
import { flushPendingEdits } from "../core/pending-edits.js";
import { allowsCommand, getCurrentNumber, isScheduled } from "../core/runs.js";
import { addRuns, showRun, state } from "../core/store.js";
import { fetchScheduleEnds } from "../forms/schedule-ends.js";
import { createProjectField } from "../projects/project-field.js";
import { createField } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { parseTags } from "./bulk-edits.js";

const MAX_LISTED_NAMES = 8;

const EXPORT_FORMATS = [
  ["csv", "CSV", "A row for each update."],
  ["json", "JSON", "Settings and every record."],
  ["tensorboard", "TensorBoard", "Event files under Stable-Baselines3's tags."],
  ["policy", "Policy", "An ONNX model with observation normalization and action bounds."],
  ["recipe", "Recipe", "Settings and retunes, to reproduce the run exactly."],
];

/** @typedef {"pause" | "resume" | "step" | "stop"} Command */

/**
 * Sends a command, after any retune that is still pending in a slider. A run that can only
 * continue as a fork stays paused, and its notice asks.
 * @param {Run} run
 * @param {Command} command The command's name.
 * @returns {Promise<Run>} The run.
 */
export async function sendCommand(run, command) {
  await flushPendingEdits();
  return postJson(`/api/runs/${run.id}/${command}?allow_fork=false`);
}

/**
 * Patches a run's metadata.
 * @param {Run} run
 * @param {Partial<Pick<Run, "name" | "project" | "tags" | "notes" | "pace">>} changes The changed fields.
 */
export function updateRun(run, changes) {
  return sendRequest("PATCH", `/api/runs/${run.id}`, changes);
}

/**
 * Adds a newly created run to the store and navigates to it.
 * @param {Run} run
 */
export function showCreatedRun(run) {
  addRuns(run);
  showRun(run.id);
}

/**
 * Deletes runs in order. A run that no longer exists counts as deleted.
 * @param {string[]} runIds
 * @param {AbortSignal} [signal] Stops before the next run.
 */
export async function deleteRuns(runIds, signal) {
  for (const runId of runIds) {
    if (signal?.aborted) return;
    try {
      await sendRequest("DELETE", `/api/runs/${runId}`);
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "not_found")) throw error;
    }
  }
}

/**
 * Builds a menu item for each export format that all the runs support.
 * @param {Run[]} runs
 * @param {number | null} [policyUpdate] The update whose policy is exported; null is the latest.
 */
export function buildExportMenuItems(runs, policyUpdate = null) {
  const supportedFormats = EXPORT_FORMATS.filter(
    ([format]) =>
      (format !== "policy" && format !== "recipe") ||
      runs.every((run) => allowsCommand(run, `export_${format}`)),
  );
  /** @type {(format: string, update: number | "best" | null) => () => Promise<void>} */
  const createDownload = (format, update) => () =>
    downloadFile("/api/export", { format, update, run: runs.map((run) => run.id) });
  const bestPolicyItem = runs.every((run) => run.best_update !== null) && {
    label: runs.length === 1 ? `Best policy (update ${runs[0].best_update})` : "Best policies",
    help: "The ONNX model of the update with the highest evaluation.",
    onSelect: createDownload("policy", "best"),
  };
  return supportedFormats.flatMap(([format, label, help]) => {
    const update = format === "policy" ? policyUpdate : null;
    const item = {
      label: update === null ? label : `${label} at update ${formatCount(update)}`,
      help,
      onSelect: createDownload(format, update),
    };
    return format === "policy" && bestPolicyItem ? [bestPolicyItem, item] : [item];
  });
}

/**
 * Opens the dialog that edits a run's name, project, tags and notes.
 * @param {Run} run
 */
export function openEditDialog(run) {
  const name = createElement("input", { value: run.name });
  const tags = createElement("input", { value: run.tags.join(", ") });
  const project = createProjectField(run.project);
  const notes = createElement("textarea", { rows: 4 }, run.notes);
  const [initialName, initialTags, initialNotes] = [name.value, tags.value, notes.value];
  openDialog({
    title: "Name, tags and notes",
    body: [
      createField("Name", name).element,
      project.element,
      createField("Tags", tags, "Comma-separated. The run list can be filtered by tag.").element,
      createField("Notes", notes).element,
    ],
    action: "Save",
    // Only edited fields are sent, so that concurrent edits of the others are not overwritten.
    onSubmit: () =>
      updateRun(run, {
        ...(name.value !== initialName && { name: name.value }),
        ...(project.read() !== run.project && { project: project.read() }),
        ...(tags.value !== initialTags && { tags: parseTags(tags.value) }),
        ...(notes.value !== initialNotes && { notes: notes.value }),
      }),
  });
  name.select();
}

/**
 * Opens the dialog that adds timesteps and continues training.
 * @param {Run} run
 */
export async function openExtendDialog(run) {
  const initialTotal = run.config?.total_timesteps;
  const steps = createElement("input", { value: initialTotal, inputmode: "numeric" });
  const help = `${formatCount(run.timesteps)} of ${formatCount(getCurrentNumber(run, "total_timesteps") ?? 0)} steps are done.`;
  const { settings } = state.declarations;
  const hasScheduleEnded = run.timesteps >= (initialTotal ?? Infinity);
  const heldSettings = (await fetchScheduleEnds(run))
    .filter(({ name }) => isScheduled(run, name))
    .map(({ name, finalValue, description }) => {
      const input = createElement(
        "input",
        hasScheduleEnded ? { name, value: finalValue } : { name, placeholder: "on its schedule" },
      );
      const hint = `${description} A number entered here applies from the next update.`;
      return { input, field: createField(`${settings[name].label} (${name})`, input, hint) };
    });
  const stepsField = createField("Steps to add", steps, help);
  openDialog({
    title: "More steps",
    body: [stepsField.element, ...heldSettings.map(({ field }) => field.element)],
    action: "Continue training",
    onFieldErrors(problems) {
      stepsField.setError(findFieldError(problems, "steps"));
      for (const { input, field } of heldSettings)
        field.setError(findFieldError(problems, input.name));
    },
    async onSubmit() {
      const editedInputs = heldSettings
        .map(({ input }) => input)
        .filter((input) => input.value !== input.defaultValue);
      const changes = Object.fromEntries(editedInputs.map(({ name, value }) => [name, value]));
      /** @type {Run} */
      let extendedRun = await postJson(`/api/runs/${run.id}/extend?allow_fork=false`, {
        steps: steps.value,
        changes,
      });
      if (allowsCommand(extendedRun, "resume"))
        extendedRun = await sendCommand(extendedRun, "resume");
      showCreatedRun(extendedRun);
    },
  });
  steps.select();
}

/**
 * Asks for confirmation, then deletes runs.
 * @param {Run[]} runs
 */
export function openDeleteDialog(runs) {
  const unlistedCount = runs.length - MAX_LISTED_NAMES;

  openDialog({
    title: `Delete ${formatPlural(runs.length, "run")}?`,
    body: [
      createElement(
        "ul",
        {},
        runs.slice(0, MAX_LISTED_NAMES).map((run) => createElement("li", {}, run.name)),
        unlistedCount > 0 && createElement("li", {}, `and ${unlistedCount} more`),
      ),
      createElement(
        "p",
        { class: "muted" },
        "Records and checkpoints are deleted permanently. Forks are not affected.",
      ),
    ],
    action: "Delete",
    danger: true,
    onSubmit: (signal) =>
      deleteRuns(
        runs.map((run) => run.id),
        signal,
      ),
  });
}
