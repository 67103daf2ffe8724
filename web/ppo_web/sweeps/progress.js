// The sidebar's list of active sweeps and searches, with their progress and commands.

import { getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { formatDuration } from "../core/format.js";
import { getProjectRuns, state, watchState } from "../core/store.js";
import { createSweepControls, onSweepCommand } from "./controls.js";
import { describeRunCounts } from "./counts.js";
import { openSweep } from "./open.js";

const REFRESH_MS = 500;

/** @param {Api["Sweep"]} initialSweep */
function createSweepRow(initialSweep) {
  let sweep = initialSweep;
  const isSearch = sweep.kind === "search";
  const controls = createSweepControls(sweep, { iconOnly: true, small: true, kind: "quiet" });
  const name = createElement(
    "button",
    {
      type: "button",
      class: "sweep-name truncate",
      title: `${isSearch ? "Open" : "Compare the runs of"} ${sweep.name}`,
      onclick: () => openSweep(sweep),
    },
    sweep.name,
  );
  const bar = createElement("progress", { "aria-label": `Progress of ${sweep.name}` });
  const detail = createElement("p", { class: "hint" });

  return {
    element: createElement(
      "li",
      { class: "sweep" },
      name,
      controls.buttons,
      bar,
      detail,
      controls.forkQuestion,
    ),
    /** @param {Api["Sweep"]} next */
    show(next) {
      sweep = next;
      const { status, seconds_left, progress } = sweep;
      controls.show(sweep);
      bar.value = progress;
      const details = [
        ...describeRunCounts(sweep),
        status === "paused" && "paused",
        seconds_left !== null && `${formatDuration(seconds_left)} left`,
      ];
      detail.textContent = details.filter(Boolean).join(" · ");
    },
  };
}

/**
 * Mounts the list of active sweeps. The newest sweep is listed even after it ends.
 * @param {HTMLElement} container The parent element.
 * @returns {Dispose}
 */
export function mountView(container) {
  const list = container.appendChild(
    createElement("ul", { class: "sweeps", "aria-label": "Sweeps", hidden: true }),
  );
  /** @type {Map<string, ReturnType<typeof createSweepRow>>} */
  let rows = new Map();
  const getSweepRuns = () => getProjectRuns().filter((run) => run.sweep_id);

  const refreshSweeps = coalesceCalls(async () => {
    if (state.connection !== "open") return;
    const listedIds = new Set(getSweepRuns().map((run) => run.sweep_id));
    /** @type {Api["Sweep"][]} */
    const allSweeps = listedIds.size ? await getJson("/api/sweeps") : [];
    const projectSweeps = allSweeps.filter(({ id }) => listedIds.has(id));
    const sweeps = projectSweeps
      .filter((sweep) => sweep.status !== "ended" || sweep === projectSweeps.at(-1))
      .reverse();
    if (sweeps.map(({ id }) => id).join() !== [...rows.keys()].join()) {
      rows = new Map(
        sweeps.map((sweep) => [sweep.id, rows.get(sweep.id) ?? createSweepRow(sweep)]),
      );
      setChildren(
        list,
        [...rows.values()].map(({ element }) => element),
      );
    }
    for (const sweep of sweeps) rows.get(sweep.id)?.show(sweep);
    list.hidden = !sweeps.length;
  }, REFRESH_MS);

  return combineDisposers(
    watchState(() => [state.connection, ...getSweepRuns()], refreshSweeps),
    onSweepCommand(refreshSweeps),
    () => list.remove(),
  );
}
