// Every sweep and search of the current project.

import { getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { setParams, state, watchState } from "../core/store.js";
import { describeRunCounts } from "../sweeps/counts.js";
import { openSweep } from "../sweeps/open.js";
import { createEmptyState } from "../ui/card.js";
import { createButton } from "../ui/controls.js";
import { createTable } from "../ui/table.js";
import { formatTime } from "./cells.js";

const REFRESH_MS = 2000;

/** @typedef {Api["Sweep"] & { envs: string, projects: string, created: string }} SweepRow */

/** @param {Api["Sweep"]} sweep */
function buildRows(sweep) {
  const runs = sweep.run_ids.flatMap((id) => state.runs.get(id) ?? []);
  if (!runs.some((run) => state.project === null || run.project === state.project)) return [];
  /** @param {"env" | "project"} field */
  const joinDistinct = (field) => [...new Set(runs.flatMap((run) => run[field] ?? []))].join(", ");
  const created = runs[0].created_at;
  return [{ ...sweep, envs: joinDistinct("env"), projects: joinDistinct("project"), created }];
}

/** @param {SweepRow} sweep */
function createProgress(sweep) {
  const { status, progress, name } = sweep;
  const bar = createElement("progress", { value: progress, "aria-label": `Progress of ${name}` });
  return [describeRunCounts(sweep).join(" · "), status !== "ended" && bar];
}

/** @type {import("../ui/table.js").Column<SweepRow>[]} */
const COLUMNS = [
  {
    label: "Name",
    sortBy: (sweep) => sweep.name.toLowerCase(),
    cell: (sweep) =>
      createElement(
        "button",
        { type: "button", class: "sweep-link", onclick: () => openSweep(sweep) },
        sweep.name,
      ),
  },
  { label: "Kind", sortBy: (sweep) => sweep.kind, cell: (sweep) => sweep.kind },
  {
    label: "Status",
    sortBy: (sweep) => sweep.status,
    cell: (sweep) => createElement("span", { class: `status ${sweep.status}` }, sweep.status),
  },
  { label: "Runs", sortBy: (sweep) => sweep.run_ids.length, cell: createProgress },
  { label: "Environment", sortBy: (sweep) => sweep.envs, cell: (sweep) => sweep.envs },
  { label: "Project", sortBy: (sweep) => sweep.projects, cell: (sweep) => sweep.projects || "–" },
  {
    label: "Created",
    sortBy: (sweep) => sweep.created,
    cell: (sweep) => formatTime(sweep.created),
  },
  {
    label: "Table",
    cell: ({ id }) =>
      createButton(
        "Show runs",
        () => setParams({ tab: null, filter: `sweep_id = "${id}"`, show: null, hide: null }),
        { small: true },
      ),
  },
];

/**
 * Mounts the list.
 * @param {HTMLElement} toolbar Receives its search field.
 * @param {HTMLElement} container Receives the list.
 * @returns {Dispose}
 */
export function mountSweepList(toolbar, container) {
  /** @type {Api["Sweep"][]} */
  let sweeps = [];
  let renderedKey = "";
  const label = "Sweeps and searches";
  const table = createTable({ label, columns: COLUMNS, sortParam: "sweepSort" });
  const emptyMessage = createElement("div");
  const renderRows = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const rows = sweeps.flatMap(buildRows).filter(({ name, kind, envs, projects, id }) => {
      const text = [name, kind, envs, projects, id].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const key = JSON.stringify(rows);
    if (key === renderedKey) return;
    renderedKey = key;
    table.setRows(rows.reverse());
    const hint = "Sweeps and searches are listed here for as long as they have runs.";
    setChildren(emptyMessage, !rows.length && createEmptyState("No sweep or search found", hint));
  };
  const search = createElement("input", {
    type: "search",
    class: "run-table-filter",
    placeholder: "Search by name, environment or project",
    "aria-label": "Search sweeps",
    oninput: renderRows,
  });
  toolbar.append(search);
  container.append(
    createElement("div", { class: "run-table sweep-list" }, table.element, emptyMessage),
  );
  const refreshSweeps = coalesceCalls(async () => {
    if (state.connection !== "open") return;
    sweeps = await getJson("/api/sweeps");
    renderRows();
  }, REFRESH_MS);
  return combineDisposers(
    watchState(() => state.runs, refreshSweeps),
    watchState(
      () => state.project,
      () => renderedKey && renderRows(),
    ),
  );
}
