// The progress within a slow update, or of the replay that resumes a run.

import { createElement, setText } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { watchRun } from "../core/store.js";
import { createNotice } from "../ui/card.js";
import { createProgressBar } from "../ui/request-progress.js";

/**
 * Creates a notice that is updated in place. Show it only while the run has `progress`.
 * @param {string} runId
 */
export function createRunProgress(runId) {
  const progressBar = createProgressBar();
  const hint = createElement("span", { class: "hint requires-control" });
  const element = createNotice("info", progressBar.element, hint);
  element.classList.add("run-progress");
  const dispose = watchRun(runId, ({ progress, update, status }) => {
    if (!progress) return;
    const isResuming = progress.phase === "restoring" || progress.phase === "replaying";
    const subject = isResuming ? "Resuming" : `Update ${formatCount(update + 1)}`;
    progressBar.show({ ...progress, description: `${subject}. ${progress.description}` });
    const pauseText = status === "pausing" ? "Pausing after" : "Pause waits for";
    hint.hidden = isResuming;
    setText(hint, `${pauseText} this update. Stop discards it.`);
  });
  return { element, dispose };
}
