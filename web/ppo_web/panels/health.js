// The run's health findings, each with its evidence and a remedy, and the trials of remedies.

import { getJson, postJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren, setText } from "../core/dom.js";
import { formatChanges } from "../core/format.js";
import { state, watchState } from "../core/store.js";
import { openForkDialog } from "../forms/fork-dialog.js";
import { openNewRunDialog } from "../forms/new-run-dialog.js";
import { createCard } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createIcon } from "../ui/icons.js";
import { createTrialItem } from "./remedy-trial.js";

const CHECK_PERIOD_MS = 2000;

/**
 * Creates a list whose items are reused by key, which preserves the focus of their buttons.
 * @template Value
 * @param {string} label
 * @param {(value: Value) => string} getKey
 * @param {() => { element: HTMLElement, update: (value: Value) => void }} createItem
 */
function createKeyedList(label, getKey, createItem) {
  const element = createElement("ul", { class: "findings", "aria-label": label });
  /** @type {Map<string, ReturnType<typeof createItem>>} */
  let items = new Map();
  /** @param {Value[]} values */
  const show = (values) => {
    const keys = values.map(getKey);
    const isUnchanged = `${keys}` === `${[...items.keys()]}`;
    items = new Map(keys.map((key) => [key, items.get(key) ?? createItem()]));
    for (const value of values) items.get(getKey(value))?.update(value);
    if (!isUnchanged) element.replaceChildren(...[...items.values()].map((item) => item.element));
  };
  return { element, show };
}

/**
 * Creates the health panel.
 * @param {string} runId
 */
export function createHealthPanel(runId) {
  const badge = createElement("span", { class: "health-summary" });
  const summary = createElement("p", { class: "hint" });
  /** @type {string[]} */
  let trialRunIds = [];

  const loadReport = async () => {
    if (!state.runs.has(runId) || state.connection !== "open") return;
    /** @type {Api["RunHealth"]} */
    const report = await getJson(`/api/runs/${runId}/health/report`);
    const isHealthy = report.status === "healthy" && state.runs.get(runId)?.status !== "failed";
    setChildren(badge, isHealthy && [createIcon("check"), "No issues detected"]);
    setText(summary, report.summary);
    summary.hidden = report.status === "findings";
    findings.show(report.findings);
    trials.show(report.trials);
    trialRunIds = report.trials.flatMap(({ remedy, control }) => [remedy.run_id, control.run_id]);
  };
  const findings = createKeyedList(
    "Findings",
    ({ key }) => key,
    () => createFindingItem(runId, loadReport),
  );
  const trials = createKeyedList("Trials", ({ remedy }) => remedy.run_id, createTrialItem);
  const refreshReport = coalesceCalls(loadReport);
  const stopWatchingUpdates = watchState(
    () => [
      state.connection,
      ...[runId, ...trialRunIds].flatMap((id) => {
        const run = state.runs.get(id);
        return [run?.update, run?.journal_length, run?.status];
      }),
    ],
    coalesceCalls(async () => refreshReport(), CHECK_PERIOD_MS),
  );
  // A trial's result does not wait for the next periodic check.
  const stopWatchingTrials = watchState(
    () => trialRunIds.filter((id) => state.runs.get(id)?.status === "finished").length,
    (finishedCount) => finishedCount > 0 && refreshReport(),
  );
  return {
    element: createCard(
      { title: "Health", actions: badge },
      summary,
      findings.element,
      trials.element,
    ),
    dispose: combineDisposers(stopWatchingUpdates, stopWatchingTrials),
  };
}

/**
 * @param {string} runId
 * @param {() => Promise<void>} reloadReport
 */
function createFindingItem(runId, reloadReport) {
  /** @type {Api["ActionableFinding"]} */
  let finding;
  const [title, evidence] = [createElement("span"), createElement("p")];
  const advice = createElement("p", { class: "advice" });

  const showChart = () => {
    const chart = document.querySelector(`[data-metrics~="${CSS.escape(finding.metric)}"]`);
    if (!(chart instanceof HTMLElement)) return;
    chart.tabIndex = -1;
    chart.focus();
  };
  const applySuggestion = async () => {
    const run = state.runs.get(runId);
    const { changes, fork_at: at } = finding.suggestion;
    if (finding.action === "retune") await postJson(`/api/runs/${runId}/retune`, changes);
    else if (run && finding.action === "fork")
      openForkDialog({ runId, at: at ?? run.update, changes });
    else if (run?.config)
      openNewRunDialog({
        ...run,
        config: { ...run.config, ...changes },
        journal: [],
        journal_outline: null,
      });
  };
  const startTrial = async () => {
    await postJson(`/api/runs/${runId}/health/trials`, { finding: finding.key });
    await reloadReport();
  };
  const applyButton = createButton("", applySuggestion, { small: true });
  const tryButton = createButton("Try it", startTrial, {
    small: true,
    kind: "primary",
    icon: "fork",
    help: "Trains this remedy beside a control, and reports which did better. This run is not changed.",
  });
  const chartButton = createButton("Show chart", showChart, { small: true, kind: "quiet" });
  return {
    element: createElement(
      "li",
      {},
      createElement("h3", {}, createIcon("warning"), title),
      evidence,
      advice,
      createElement("div", { class: "row" }, applyButton, tryButton, chartButton),
    ),
    /** @param {Api["ActionableFinding"]} latest */
    update(latest) {
      finding = latest;
      const { label, kind, changes } = latest.suggestion;
      setText(title, latest.title);
      setText(evidence, latest.evidence);
      setText(applyButton, label);
      setText(advice, kind === "manual" ? label : `Train again with ${formatChanges(changes)}.`);
      advice.hidden = latest.action !== null;
      applyButton.hidden = latest.action === null;
      tryButton.hidden = !latest.can_try;
    },
  };
}
