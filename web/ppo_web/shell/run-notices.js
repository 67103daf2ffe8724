// Notices for a failed, early-stopped, interrupted or inexact run, with recovery actions.

import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { showRun, state, watchState } from "../core/store.js";
import { openForkDialog } from "../forms/fork-dialog.js";
import { openNewRunDialog } from "../forms/new-run-dialog.js";
import { createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { buildReplayNotices } from "./replay-notices.js";
import { createRunProgress } from "./run-progress.js";

// Instability usually starts a few updates before a value overflows.
const UPDATES_BEFORE_DIVERGING = 3;

/**
 * Creates the run's notice area.
 * @param {string} runId
 */
export function createRunNotices(runId) {
  const element = createElement("div", { class: "run-notices", role: "status" });
  const progress = createRunProgress(runId);
  const stopWatching = watchState(
    () => {
      const run = state.runs.get(runId);
      const replayKey = JSON.stringify([
        !run?.progress,
        run?.resume_fork_update,
        run?.inexact_ranges,
      ]);
      return [run?.error, run?.notice, run?.damage, replayKey, run?.interrupted, run?.stop_reason];
    },
    () => {
      const run = state.runs.get(runId);
      setChildren(element, run ? buildNotices(run) : [], run?.progress && progress.element);
    },
  );
  return { element, dispose: combineDisposers(stopWatching, progress.dispose) };
}

/** @param {Run} run */
function buildNotices(run) {
  const continuedAs = run.continued_as;
  /** @type {(title: string, text: string) => Child[]} */
  const prefixTitle = (title, text) => [createElement("strong", {}, title), " ", text];
  return [
    run.damage !== null && createNotice("error", prefixTitle("Damaged.", run.damage)),
    run.error !== null && createFailureNotice(run),
    run.notice !== null &&
      createNotice(
        "warning",
        run.notice,
        continuedAs !== null &&
          createButton("Open the fork", () => showRun(continuedAs), { small: true }),
      ),
    run.stop_reason !== null &&
      createNotice("info", prefixTitle("Stopped early.", run.stop_reason)),
    run.interrupted &&
      !run.notice &&
      createNotice(
        "info",
        prefixTitle(
          "Interrupted.",
          "The server stopped while this run was training. Resume it to continue.",
        ),
      ),
    ...buildReplayNotices(run),
  ];
}

/** @param {Run} run */
function createFailureNotice(run) {
  const at = Math.max(0, run.update - UPDATES_BEFORE_DIVERGING);
  const actionButton = run.diverged
    ? createButton(`Fork from update ${at}`, () => openForkDialog({ runId: run.id, at }), {
        icon: "fork",
        small: true,
      })
    : run.config !== null &&
      createButton("Copy this run", () => openNewRunDialog(run), { small: true });
  return createNotice(
    "error",
    [
      createElement(
        "p",
        { class: "run-error" },
        createElement("strong", {}, run.diverged ? "Diverged." : "Failed."),
        " ",
        run.error,
      ),
      run.traceback &&
        createElement(
          "details",
          {},
          createElement("summary", {}, "Traceback"),
          createElement("pre", { tabindex: 0 }, run.traceback),
        ),
    ],
    !state.isReadOnly && actionButton,
  );
}
