// The buttons that pause, resume and stop a sweep or a search.

import { postJson } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import { state } from "../core/store.js";
import { createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";

/** @type {Set<() => void>} */
const commandListeners = new Set();

/**
 * Calls `listener` after each command, which may change a search without changing any run.
 * @param {() => void} listener
 * @returns {Dispose}
 */
export function onSweepCommand(listener) {
  commandListeners.add(listener);
  return () => commandListeners.delete(listener);
}

/**
 * Creates the buttons. `show` displays those that the sweep's status allows, and `forkQuestion`
 * while a resumed run can continue only as a fork.
 * @param {Api["Sweep"]} sweep
 * @param {Parameters<typeof createButton>[2]} buttonOptions
 */
export function createSweepControls({ id, name, kind }, buttonOptions) {
  /** @param {"pause" | "resume" | "stop"} command */
  const sendCommand = async (command, allowFork = false) => {
    await postJson(`/api/sweeps/${id}/${command}?allow_fork=${allowFork}`);
    for (const listener of commandListeners) listener();
  };
  const consequence = kind === "search" ? " It starts no more runs, and cannot be resumed." : "";
  const confirmStop = () =>
    openDialog({
      title: `Stop ${name}?`,
      body: createElement(
        "p",
        {},
        `All its unfinished runs stop and keep their records.${consequence}`,
      ),
      action: `Stop the ${kind}`,
      danger: true,
      onSubmit: () => sendCommand("stop"),
    });
  const options = { ...buttonOptions, requiresControl: true };
  const buttons = [
    createButton(`Pause ${kind}`, () => sendCommand("pause"), { ...options, icon: "pause" }),
    createButton(`Resume ${kind}`, () => sendCommand("resume"), { ...options, icon: "play" }),
    createButton(`Stop ${kind}`, confirmStop, { ...options, icon: "stop" }),
  ];
  const [pause, resume, stop] = buttons;
  const questionText = createElement("span");
  const forkQuestion = createNotice(
    "warning",
    questionText,
    createButton("Continue as forks", () => sendCommand("resume", true), {
      small: true,
      requiresControl: true,
      help: "Each fork trains on from its run's last checkpoint. The run keeps its history.",
    }),
  );
  return {
    buttons,
    forkQuestion,
    /** @param {Api["Sweep"]} sweep */
    show({ status, run_ids: runIds }) {
      const blockedIds = runIds.filter((id) => state.runs.get(id)?.resume_fork_update != null);
      forkQuestion.hidden = !blockedIds.length;
      questionText.textContent = `${formatPlural(blockedIds.length, "run")} cannot resume exactly.`;
      const hasFocus = pause.matches(":focus") || resume.matches(":focus");
      [pause.hidden, resume.hidden] = [status !== "running", status !== "paused"];
      if (hasFocus) (pause.hidden ? resume : pause).focus();
      stop.hidden = status === "ended";
    },
  };
}
