// Notices about the updates that a replay cannot reproduce.

import { showCreatedRun } from "../commands/run-commands.js";
import { postJson } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";

const MAX_LISTED_RANGES = 3;

/** @param {Api["InexactRange"]} range */
function formatRange({ first_update: first, last_update: last }) {
  return first === last ? formatCount(first) : `${formatCount(first)} to ${formatCount(last)}`;
}

/** @param {Api["InexactRange"][]} ranges Ranges with one cause. */
function createInexactNotice(ranges) {
  const listed = ranges.slice(0, MAX_LISTED_RANGES).map(formatRange).join(", ");
  const isSingle = ranges.length === 1 && ranges[0].first_update === ranges[0].last_update;
  const subject = `Update${isSingle ? "" : "s"} ${listed}${ranges.length > MAX_LISTED_RANGES ? " and more" : ""}`;
  const { cause, reason } = ranges[0];
  const [title, text] = {
    format_1: [
      "came from release 0.1.0.",
      "It seeded environments differently, so among them only checkpoints can be forked or evaluated.",
    ],
    state_not_restored: ["did not start from the exact saved state.", reason],
    replay_mismatch: ["could not be replayed.", `${reason} Checkpoints can still be forked.`],
  }[cause];
  return createNotice(cause === "format_1" ? "info" : "warning", [
    createElement("strong", {}, `${subject} ${title}`),
    ` ${text}`,
  ]);
}

/**
 * Asks whether a run that cannot be resumed may continue as a fork.
 * @param {Run} run
 * @param {number} at The update of its last checkpoint.
 */
function createForkQuestion(run, at) {
  const continueAsFork = async () => showCreatedRun(await postJson(`/api/runs/${run.id}/resume`));
  return createNotice(
    "warning",
    [
      createElement("strong", {}, `Continue as a fork from update ${formatCount(at)}?`),
      ` The run cannot be resumed at update ${formatCount(run.update)}. A fork trains on from its last checkpoint, and this run keeps its history.`,
    ],
    createButton("Continue as a fork", continueAsFork, {
      icon: "fork",
      small: true,
      requiresControl: true,
    }),
  );
}

/**
 * Builds a notice for each cause of inexact updates, and for a resume that they prevented.
 * @param {Run} run
 */
export function buildReplayNotices(run) {
  return [
    run.resume_fork_update !== null && createForkQuestion(run, run.resume_fork_update),
    ...[...Map.groupBy(run.inexact_ranges, (range) => range.cause).values()].map(
      createInexactNotice,
    ),
  ];
}
