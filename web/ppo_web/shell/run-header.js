// The header of Live and Inspect: the run's summary, commands, timeline and notices.

import { createPaceSelect } from "../commands/pace.js";
import {
  buildExportMenuItems,
  openDeleteDialog,
  openEditDialog,
  openExtendDialog,
  sendCommand,
  updateRun,
} from "../commands/run-commands.js";
import { getRunColor } from "../core/colors.js";
import { combineDisposers, createElement, setChildren, setText } from "../core/dom.js";
import { formatCompact } from "../core/format.js";
import { allowsCommand, getCurrentNumber, hasTrainer } from "../core/runs.js";
import { state, watchRun, watchState } from "../core/store.js";
import { openForkDialog } from "../forms/fork-dialog.js";
import { openNewRunDialog } from "../forms/new-run-dialog.js";
import { openSweepDialog } from "../sweeps/dialog.js";
import { createStatusBadge } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createMenu } from "../ui/menu.js";
import { createRunNotices } from "./run-notices.js";
import { createTimeline } from "./timeline.js";

/**
 * Mounts the run header.
 * @param {HTMLElement} container The parent element.
 * @param {Run} initialRun The run at mount time.
 */
export function mountRunHeader(container, initialRun) {
  const getRun = () => state.runs.get(initialRun.id) ?? initialRun;
  const components = [
    createRunSummary(getRun),
    createCommandBar(getRun),
    createTimeline(initialRun.id),
    createRunNotices(initialRun.id),
  ];
  const [titleElement, commandsElement, ...otherElements] = components.map((part) => part.element);
  container.style.setProperty("--run", getRunColor(initialRun));
  container.append(
    createElement("div", { class: "run-bar" }, titleElement, commandsElement),
    ...otherElements,
  );
  return combineDisposers(...components.map((part) => part.dispose));
}

/** @param {() => Run} getRun */
function createRunSummary(getRun) {
  const title = createElement("div", { class: "run-title" });
  const details = createElement("span", { class: "run-details truncate" });
  const notes = createElement("span", { class: "run-notes truncate" });
  const name = createElement("h1", { class: "truncate" });
  const badges = createElement("span", { class: "run-badges" });
  const editButton = createButton("Edit name, tags and notes", () => openEditDialog(getRun()), {
    icon: "edit",
    iconOnly: true,
    kind: "quiet",
    small: true,
    requiresControl: true,
  });
  title.append(name, editButton, badges);

  const renderLabels = () => {
    const run = getRun();
    name.textContent = name.title = run.name;
    notes.textContent = notes.title = run.notes;
    setChildren(
      badges,
      createStatusBadge(run.status),
      run.tags.map((tag) => createElement("span", { class: "tag" }, tag)),
    );
  };
  /** @param {Run} run */
  const renderDetails = (run) => {
    const { config, current } = run;
    const isPpo = config?.estimator === "gae" && config.objective === "clipped";
    const method = !config
      ? run.driver
      : isPpo
        ? "PPO"
        : `${config.estimator}, ${config.objective}`;
    const totalTimesteps = getCurrentNumber(run, "total_timesteps");
    const total = totalTimesteps ? ` of ${formatCompact(totalTimesteps)}` : "";
    const steps = `${formatCompact(run.timesteps)}${total} steps`;
    const seed = current.seed != null && `seed ${current.seed}`;
    const originUpdate = run.init_from?.update ? `@${run.init_from.update}` : "";
    const origin = run.init_from && `weights from ${run.init_from.name}${originUpdate}`;
    const policy = config?.policy !== "MlpPolicy" && config?.policy;
    const backend = run.backend && `${run.backend} backend`;
    const parts = [run.env, method, policy, seed, steps, backend, origin];
    setText(details, parts.filter(Boolean).join(" · "));
  };
  return {
    element: createElement(
      "div",
      { class: "run-summary" },
      title,
      createElement("div", { class: "run-subtitle" }, details, notes),
    ),
    dispose: combineDisposers(
      watchState(
        () => [getRun().name, getRun().notes, getRun().status, ...getRun().tags],
        renderLabels,
      ),
      watchRun(getRun().id, renderDetails),
    ),
  };
}

/** @param {() => Run} getRun */
function createCommandBar(getRun) {
  const { id: runId, driver } = getRun();
  const isManaged = driver === "managed";
  /** @param {import("../commands/run-commands.js").Command} command */
  const createCommandHandler = (command) => () => sendCommand(getRun(), command);
  const getShownUpdate = () => state.at ?? getRun().update;

  const pauseButton = createButton("Pause", createCommandHandler("pause"), {
    icon: "pause",
    help: "Pauses after the current update.",
  });
  const resumeButton = createButton("Resume", createCommandHandler("resume"), {
    icon: "play",
    kind: "primary",
    help: "Continues training from the last update.",
  });
  const extendButton = createButton("More steps", () => openExtendDialog(getRun()), {
    icon: "plus",
    help: "Increases total_timesteps and continues training.",
  });
  const stepButton = createButton("Step", createCommandHandler("step"), {
    icon: "step",
    help: "Runs one update of a paused run.",
  });
  const stopButton = createButton("Stop", createCommandHandler("stop"), {
    icon: "stop",
    help: isManaged
      ? "Ends the run, even one that hangs. It can be resumed later."
      : "Ends the script's training loop. The rest of the script runs on.",
  });
  const pace = createPaceSelect(null, async (selectedPace) => {
    try {
      await updateRun(getRun(), { pace: selectedPace });
    } catch (error) {
      pace.set(getRun().pace);
      throw error;
    }
  });
  const forkButton = createButton("Fork", () => openForkDialog({ runId, at: getShownUpdate() }), {
    icon: "fork",
    help: "Starts a new run from the update shown, with other settings.",
  });
  const exportMenu = createMenu("Export", () => buildExportMenuItems([getRun()], state.at), {
    icon: "download",
    iconOnly: true,
  });
  const moreMenu = createMenu(
    "More commands",
    () => [
      {
        label: "Run details…",
        help: "Its settings, its versions and the command that reproduces it.",
        onSelect: async () => (await import("../table/run-details.js")).openDetailsDialog(getRun()),
      },
      getRun().config !== null && {
        label: "Copy this run…",
        help: "A new run with the same settings.",
        onSelect: () => openNewRunDialog(getRun()),
      },
      allowsCommand(getRun(), "fork") && {
        label: "Sweep from here…",
        help: "Several settings and seeds, from the update shown.",
        onSelect: () => openSweepDialog({ from: { runId, at: getShownUpdate() } }),
      },
      allowsCommand(getRun(), "export_policy") && {
        label: "Warm start from here…",
        help: "A new run with the weights of the update shown, in any matching environment.",
        onSelect: () => openNewRunDialog(getRun(), getShownUpdate()),
      },
      allowsCommand(getRun(), "extend") && {
        label: "More steps…",
        help: "Increases total_timesteps.",
        onSelect: () => openExtendDialog(getRun()),
      },
      null,
      { label: "Delete…", danger: true, onSelect: () => openDeleteDialog([getRun()]) },
    ],
    { icon: "more", iconOnly: true },
  );
  const primarySlot = createElement("span", { class: "run-primary-command" });

  const updateButtonStates = () => {
    const run = getRun();

    const primaryButton = allowsCommand(run, "resume")
      ? resumeButton
      : allowsCommand(run, "pause") || !isManaged
        ? pauseButton
        : extendButton;
    const focused = primarySlot.matches(":focus-within");
    if (primaryButton !== primarySlot.firstChild) setChildren(primarySlot, primaryButton);
    if (focused) primaryButton.focus();
    pauseButton.disabled = !allowsCommand(run, "pause");
    extendButton.disabled = !allowsCommand(run, "extend");
    stepButton.disabled = !allowsCommand(run, "step");
    stopButton.disabled = !allowsCommand(run, "stop");
    forkButton.disabled = !allowsCommand(run, "fork");
    pace.element.disabled = !allowsCommand(run, "set_pace");
  };
  return {
    element: createElement(
      "div",
      { class: "run-commands requires-control", role: "group", "aria-label": "Run commands" },
      hasTrainer({ driver }) && [primarySlot, stepButton, stopButton],
      isManaged && [pace.element, forkButton],
      exportMenu,
      moreMenu,
    ),
    dispose: combineDisposers(
      watchState(() => [getRun().status, ...getRun().allowed_commands], updateButtonStates),
      watchState(() => getRun().pace, pace.set),
    ),
  };
}
