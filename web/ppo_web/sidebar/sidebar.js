import { postJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createElement, setChildren, setText } from "../core/dom.js";
import { formatCount, formatPlural } from "../core/format.js";
import { reconcileChildren } from "../core/reconcile.js";
import { getProjectRuns, state, watchState } from "../core/store.js";
import { openNewRunDialog } from "../forms/new-run-dialog.js";
import { createProjectSwitcher } from "../projects/switcher.js";
import { mountLazily } from "../shell/mount.js";
import { openSweepDialog } from "../sweeps/dialog.js";
import { createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createBulkBar, createSelectAllCheckbox } from "./bulk-actions.js";
import { createRunFilter } from "./filter.js";
import { createRunRow } from "./run-row.js";

const REDRAW_PERIOD_MS = 250;
/** The list grows by this many rows whenever it is scrolled near its end. */
const PAGE_ROW_COUNT = 60;

/**
 * Mounts the run list and its controls.
 * @param {HTMLElement} container The parent element.
 */
export function mountSidebar(container) {
  let rowLimit = PAGE_ROW_COUNT;
  const onscroll = () => {
    const isNearEnd = list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
    if (!isNearEnd || rows.size < rowLimit) return;
    rowLimit += PAGE_ROW_COUNT;
    renderRunList();
  };
  const list = createElement("ul", { class: "run-list", onscroll });
  const emptyMessage = createElement("p", { class: "run-list-empty" });
  const count = createElement("span", { class: "hint" });
  const sweeps = createElement("div", { class: "sidebar-sweeps" });
  /** @type {Map<string, ReturnType<typeof createRunRow>>} */
  let rows = new Map();

  const renderRunList = () => {
    const projectRuns = getProjectRuns();
    const visibleRuns = flattenRunTree(projectRuns.filter(filter.matches));
    const renderedRuns = visibleRuns.slice(0, rowLimit);
    const selectedRunIds = new Set(state.selectedRunIds);
    rows = new Map(renderedRuns.map(({ run }) => [run.id, rows.get(run.id) ?? createRunRow(run)]));
    for (const { run, depth } of renderedRuns)
      rows.get(run.id)?.update(run, depth, selectedRunIds.has(run.id));
    reconcileChildren(
      list,
      [...rows.values()].map((row) => row.element),
    );
    selectAll.update(visibleRuns.map(({ run }) => run.id));
    const total = projectRuns.length;
    setText(
      count,
      visibleRuns.length < total
        ? `${formatCount(visibleRuns.length)} of ${formatPlural(total, "run")}`
        : formatPlural(total, "run"),
    );
    setText(
      emptyMessage,
      visibleRuns.length
        ? ""
        : total
          ? "No run matches. Clear the search or the filter."
          : "Runs will be listed here.",
    );
    filterBar.hidden = total === 0;
  };
  const filter = createRunFilter(renderRunList);
  const selectAll = createSelectAllCheckbox("Select all listed runs");
  const filterBar = createElement(
    "div",
    { class: "sidebar-filters" },
    filter.search,
    createElement("div", { class: "sidebar-count" }, selectAll.element, count, filter.facetSelect),
  );

  container.append(
    createElement(
      "div",
      { class: "brand" },
      createElement("img", { src: "./icon.svg", alt: "", width: 22, height: 22 }),
      "PPO Scope",
    ),
    createProjectSwitcher(),
    createElement(
      "div",
      { class: "sidebar-start requires-control" },
      createButton("New run", () => openNewRunDialog(), {
        icon: "plus",
        kind: "primary",
        help: "Starts a run from a preset, a file or your own settings.",
      }),
      createButton("Sweep", () => openSweepDialog(), {
        help: "Starts many runs that vary settings and seeds.",
      }),
      createButton("Search", async () => (await import("../search/dialog.js")).openSearchDialog(), {
        help: "Searches ranges of settings, and confirms the best on fresh seeds.",
      }),
    ),
    createInterruptedNotice(),
    sweeps,
    filterBar,
    emptyMessage,
    list,
    createBulkBar(filter.matches).element,
  );
  mountLazily(sweeps, () => import("../sweeps/progress.js"));
  watchState(
    () => [state.project, state.runId, state.selectedRunIds, state.view, state.runs.size],
    renderRunList,
  );
  watchState(
    () => state.runs,
    coalesceCalls(async () => renderRunList(), REDRAW_PERIOD_MS),
  );
}

/**
 * Orders root runs newest first, each followed by its forks, oldest first.
 * @param {Run[]} runs
 */
function flattenRunTree(runs) {
  const listedIds = new Set(runs.map((run) => run.id));
  const oldestFirst = runs.toSorted((a, b) => a.number - b.number);
  const forks = Map.groupBy(oldestFirst, ({ parent_id: id }) =>
    id && listedIds.has(id) ? id : null,
  );
  /** @type {(run: Run, depth: number) => { run: Run, depth: number }[]} */
  const flattenSubtree = (run, depth) => [
    { run, depth },
    ...(forks.get(run.id) ?? []).flatMap((fork) => flattenSubtree(fork, depth + 1)),
  ];
  return (forks.get(null) ?? []).toReversed().flatMap((run) => flattenSubtree(run, 0));
}

function createInterruptedNotice() {
  const element = createElement("div", { class: "sidebar-interrupted" });
  const resume = createButton(
    "Resume all",
    () => postJson("/api/runs/resume-interrupted?allow_fork=false"),
    {
      small: true,
      requiresControl: true,
    },
  );
  watchState(
    () => [...state.runs.values()].filter((run) => run.interrupted).length,
    (count) =>
      setChildren(element, count > 0 && createNotice("warning", `${count} interrupted`, resume)),
  );
  return element;
}
