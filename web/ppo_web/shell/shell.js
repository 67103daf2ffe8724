// The page layout: the sidebar, the tabs and the active view.

import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { formatPlural } from "../core/format.js";
import { isActive } from "../core/runs.js";
import { getCurrentRun, getProjectRuns, setState, state, watchState } from "../core/store.js";
import { mountSidebar } from "../sidebar/sidebar.js";
import { createEmptyState, createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { showToast } from "../ui/toast.js";
import { mountLazily } from "./mount.js";
import { mountRunHeader } from "./run-header.js";
import { createTopBar } from "./top-bar.js";
import { createWelcomeScreen } from "./welcome.js";

const VIEWS = {
  live: () => import("../live/view.js"),
  inspect: () => import("../inspect/view.js"),
  compare: () => import("../compare/view.js"),
  runs: () => import("../table/view.js"),
  search: () => import("../search/view.js"),
  learn: () => import("../learn/view.js"),
};

const CONNECTION_LOST_MESSAGE =
  "The server is not responding. If it has stopped, start pposcope again: this page reconnects automatically.";

function getServerWarning() {
  if (state.connection === "lost") return CONNECTION_LOST_MESSAGE;
  return state.connection === "unauthorized" ? state.accessError : state.storageNotice;
}

const isSingleRunView = () => state.view === "live" || state.view === "inspect";

/**
 * Mounts the page.
 * @param {HTMLElement} body The document's body.
 */
export function mountShell(body) {
  const sidebar = createElement("aside", { class: "sidebar", id: "sidebar", "aria-label": "Runs" });
  const connectionBanner = createElement("div", { class: "connection", role: "alert" });
  const viewContainer = createElement("div", { class: "view-container" });
  body.append(sidebar, createElement("main", {}, createTopBar(), connectionBanner, viewContainer));

  watchState(getServerWarning, (warning) =>
    setChildren(connectionBanner, warning ? createNotice("warning", warning) : null),
  );

  // The view's modules run while the page signs in. Mounting it reports a failure.
  VIEWS[state.view]().catch(() => {});
  let started = false;
  watchState(
    () => state.connection === "open",
    (open) => {
      if (!open || started) return;
      started = true;
      const missingCount = state.selectedRunIds.filter((id) => !state.runs.has(id)).length;
      if (missingCount)
        showToast(`${formatPlural(missingCount, "run")} of this link not found.`, "error");
      watchState(
        () => [state.runs, state.project, state.runId, state.selectedRunIds],
        normalizeSelection,
      );
      mountSidebar(sidebar);
      mountActiveView(viewContainer);
    },
  );
}

/** @type {string | null} The last current run that existed. */
let lastValidRunId = null;

/** Drops deleted runs from the selection, and defaults to the newest (preferably active) run. */
function normalizeSelection() {
  const selectedRunIds = state.selectedRunIds.filter((id) => state.runs.has(id));
  if (selectedRunIds.length < state.selectedRunIds.length) setState({ selectedRunIds });
  if (getCurrentRun()) {
    lastValidRunId = state.runId;
    return;
  }
  // A link to an unknown run shows an error; only the deletion of the open run selects another.
  if (state.runId && state.runId !== lastValidRunId) return;
  const newestFirst = getProjectRuns().sort((a, b) => b.number - a.number);
  const runId = (newestFirst.find(isActive) ?? newestFirst[0])?.id ?? null;
  const params = isSingleRunView() && state.runId ? {} : state.params;
  if (runId !== state.runId) setState({ runId, at: null, params });
}

/**
 * Mounts the active view. Live is remounted when its run reports a new built-in metric.
 * @param {HTMLElement} container
 */
function mountView(container) {
  const { view, runId } = state;
  let unmount = () => {};
  const stopWatching = watchState(
    () => {
      const run = view === "live" ? state.runs.get(runId ?? "") : undefined;
      return run?.used_metrics ?? [];
    },
    () => {
      unmount();
      unmount = mountLazily(container, VIEWS[view]);
    },
  );
  return combineDisposers(stopWatching, () => unmount());
}

/** @param {string} runId */
function createRunNotFound(runId) {
  return createEmptyState(
    "Run not found",
    `Run '${runId}' does not exist. It may have been deleted.`,
    createButton("Show the latest run", () => setState({ runId: null })),
  );
}

/** @param {HTMLElement} viewContainer */
function mountActiveView(viewContainer) {
  let dispose = () => {};
  watchState(
    () => [state.view, isSingleRunView() && (getCurrentRun()?.id ?? `missing ${state.runId}`)],
    () => {
      dispose();
      const run = isSingleRunView() ? getCurrentRun() : undefined;
      const header = createElement("div", { class: "run-header" });
      const view = createElement("div", { class: `view view-${state.view}` });
      setChildren(viewContainer, run && header, view);
      if (isSingleRunView() && !run) {
        view.append(state.runId ? createRunNotFound(state.runId) : createWelcomeScreen());
        dispose = () => {};
        return;
      }
      dispose = combineDisposers(...(run ? [mountRunHeader(header, run)] : []), mountView(view));
    },
  );
}
