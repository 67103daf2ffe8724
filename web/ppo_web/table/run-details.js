// A run's full settings, final values, versions, and the commands that reproduce it.

import { openEditDialog } from "../commands/run-commands.js";
import { getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { flattenEnvChanges } from "../core/env-arguments.js";
import { formatChanges, formatCount, formatSetting } from "../core/format.js";
import { setParams, showRun, state, watchState } from "../core/store.js";
import { openNewRunDialog } from "../forms/new-run-dialog.js";
import { createStatusBadge } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { showToast } from "../ui/toast.js";
import { formatCell, formatTime } from "./cells.js";

const REFRESH_MS = 2000;
const MAX_LISTED_RETUNES = 50;

/** @typedef {{ name: string, text: string, help?: string, isChanged?: boolean }} Entry */

/**
 * Creates a titled list of names and values, or nothing if there are none.
 * @param {string} title
 * @param {Entry[]} entries
 */
function createSection(title, entries) {
  const terms = entries.flatMap(({ name, text, help, isChanged }) => [
    createElement("dt", { title: help, class: isChanged && "changed" }, name),
    createElement("dd", {}, text),
  ]);
  const heading = createElement("h3", { class: "section-label" }, title);
  return (
    entries.length > 0 &&
    createElement("section", { "aria-label": title }, heading, createElement("dl", {}, terms))
  );
}

/** @param {Run} run */
function listOverview(run) {
  const parentName = state.runs.get(run.parent_id ?? "")?.name ?? "a deleted run";
  return Object.entries({
    Id: run.id,
    Project: run.project,
    Tags: run.tags.join(", "),
    Notes: run.notes,
    Created: formatTime(run.created_at),
    Driver: run.driver,
    Progress: `update ${formatCount(run.update)}, ${formatCount(run.timesteps)} steps`,
    "Forked from": run.forked_at !== null && `${parentName}, at update ${run.forked_at}`,
    "Weights from": run.init_from && `${run.init_from.name}@${run.init_from.update}`,
    Error: run.error,
  }).flatMap(([name, text]) => (text ? [{ name, text }] : []));
}

/**
 * Lists the settings, first those that differ from their defaults.
 * @param {Run} run
 */
function listSettings({ config, external_settings }) {
  const { settings, defaults } = state.declarations;
  const defaultValues = flattenEnvChanges(defaults);
  const values = config ? flattenEnvChanges(config) : external_settings;
  const entries = Object.entries(values).map(([name, value]) => {
    const isChanged =
      config !== null && JSON.stringify(value) !== JSON.stringify(defaultValues[name]);
    const note = isChanged && name in defaults && `Default: ${formatSetting(defaultValues[name])}`;
    const help = [settings[name]?.help, note].filter(Boolean).join("\n");
    return { name, text: formatSetting(value) || "none", help, isChanged };
  });
  return entries.toSorted((a, b) => Number(b.isChanged) - Number(a.isChanged));
}

/** @param {Run} run */
function listRetunes({ journal }) {
  const entries = journal
    .map(({ from_update, changes }) => ({
      name: `from update ${formatCount(from_update)}`,
      text: formatChanges(changes),
    }))
    .filter(({ text }) => text);
  const earlierCount = entries.length - MAX_LISTED_RETUNES;
  const earlier = earlierCount > 0 ? [{ name: "earlier", text: `${earlierCount} more` }] : [];
  return [...earlier, ...entries.slice(-MAX_LISTED_RETUNES)];
}

/** @type {(run: Run, summary: Api["RunSummary"]) => Entry[]} */
function listVersions(run, { versions }) {
  const entries = Object.entries({
    ...versions,
    "environment code": run.code_versions.map(({ version }) => version),
    backend: run.backend ? [run.backend] : [],
  }).flatMap(([name, list]) => (list.length ? [{ name, text: list.join(" → ") }] : []));
  const isRecorded = Object.keys(versions).length > 0;
  return isRecorded ? entries : [...entries, { name: "libraries", text: "not recorded" }];
}

/** @param {Api["Reproduction"]} reproduction */
function createReproduction({ commands, caveats }) {
  const text = commands.join(" && ");
  const code = createElement(
    "pre",
    { "aria-label": "Command", role: "group" },
    // Lines break between options.
    text.split(/(?<= )(?=--)/).map((part) => createElement("span", {}, part)),
  );
  const copyCommand = () => {
    // The clipboard API is absent on plain HTTP, and may be denied to a frame.
    getSelection()?.selectAllChildren(code);
    const isCopied = document.execCommand("copy");
    showToast(isCopied ? "The command was copied." : "The command is selected: press Ctrl+C.");
  };
  return createElement(
    "section",
    { "aria-label": "Reproduce" },
    createElement(
      "div",
      { class: "row" },
      createElement("h3", { class: "section-label spacer" }, "Reproduce"),
      Boolean(text) && createButton("Copy command", copyCommand, { small: true, kind: "quiet" }),
    ),
    Boolean(text) && code,
    caveats.map((caveat) => createElement("p", { class: "hint" }, caveat)),
  );
}

/**
 * Creates a run's sections, which follow the run until they are disposed.
 * @param {string} runId
 */
function createRunDetails(runId) {
  const element = createElement("div", { class: "run-sections" });
  /** @type {string[]} */
  let renderedHtml = [];
  const refresh = coalesceCalls(async () => {
    const run = state.runs.get(runId);
    if (!run || state.connection !== "open") return;
    /** @type {[Api["RunSummary"], Api["Reproduction"] | null]} */
    const [summary, reproduction] = await Promise.all([
      getJson(`/api/runs/${runId}/summary`),
      state.isReadOnly ? null : getJson(`/api/runs/${runId}/reproduction`),
    ]);
    const finalValues = summary.final_values.map(({ column, value }) => ({
      name: column.label,
      help: column.help,
      text: formatCell(column, value),
    }));
    const sections = [
      createSection("Overview", listOverview(run)),
      reproduction !== null && createReproduction(reproduction),
      createSection("Versions", listVersions(run, summary)),
      createSection("Retunes", listRetunes(run)),
      createSection("Settings", listSettings(run)),
      createSection("Final values", finalValues),
    ].map((section) => section || createElement("section", { hidden: true }));
    // Unchanged sections stay, so that a text selection survives while the run trains.
    for (const [index, section] of sections.entries()) {
      if (!element.children[index]) element.append(section);
      else if (section.outerHTML !== renderedHtml[index])
        element.children[index].replaceWith(section);
    }
    renderedHtml = sections.map((section) => section.outerHTML);
  }, REFRESH_MS);
  return { element, dispose: watchState(() => state.runs.get(runId), refresh) };
}

/**
 * Opens a run's details in a dialog.
 * @param {Run} run
 */
export function openDetailsDialog(run) {
  const details = createRunDetails(run.id);
  const { element } = openDialog({ title: run.name, body: details.element });
  element.addEventListener("close", details.dispose);
}

/**
 * Creates the panel of the run that the `details` URL parameter names.
 * @param {(runId: string) => void} onClose Restores the focus.
 */
export function createDetailsPanel(onClose) {
  const getRun = () => state.runs.get(state.params.details ?? "");
  const closePanel = () => {
    onClose(state.params.details);
    setParams({ details: null });
  };
  const header = createElement("div", { class: "run-panel-header" });
  const body = createElement("div", { class: "run-panel-body", tabindex: 0 });
  const element = createElement(
    "section",
    { class: "run-panel", "aria-label": "Run details" },
    header,
    body,
  );
  /** @param {KeyboardEvent} event */
  const handleKey = ({ key }) => {
    const hasOverlay = document.querySelector("dialog, :popover-open:not(.toasts)");
    if (key === "Escape" && getRun() && !hasOverlay) closePanel();
  };
  addEventListener("keydown", handleKey);

  const renderHeader = () => {
    const run = getRun();
    if (!run) return;
    const options = { small: true, requiresControl: true };
    setChildren(
      header,
      createElement("h2", {}, run.name),
      createButton("Close details", closePanel, {
        icon: "close",
        iconOnly: true,
        kind: "quiet",
        small: true,
      }),
      createElement(
        "div",
        { class: "row" },
        createStatusBadge(run.status),
        createElement("span", { class: "spacer" }),
        createButton("Open", () => showRun(run.id), { small: true, help: "Shows its charts." }),
        createButton("Edit…", () => openEditDialog(getRun() ?? run), options),
        run.config !== null && createButton("Copy run…", () => openNewRunDialog(getRun()), options),
      ),
    );
  };
  let disposeDetails = () => {};
  /** @param {string | undefined} runId */
  const renderBody = (runId) => {
    disposeDetails();
    const details = runId ? createRunDetails(runId) : undefined;
    disposeDetails = details?.dispose ?? (() => {});
    element.hidden = !details;
    setChildren(body, details?.element);
  };
  return {
    element,
    dispose: combineDisposers(
      watchState(() => [getRun()?.id, getRun()?.name, getRun()?.status], renderHeader),
      watchState(() => getRun()?.id, renderBody),
      () => disposeDetails(),
      () => removeEventListener("keydown", handleKey),
    ),
  };
}
