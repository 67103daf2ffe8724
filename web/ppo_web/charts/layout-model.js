// A project's chart layout: its changes to a view's default arrangement, stored on the server.

import { getJson, putJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { state, watchState } from "../core/store.js";

/** @typedef {Api["ChartLayout"]["sections"][string] | "task"} Section */

/**
 * @typedef {object} Chart A chart that a view can show.
 * @property {string} id
 * @property {string} label
 * @property {Section} section Its section in the default layout.
 * @property {string} [metricKey] Set for a metric's chart, which can have a log axis.
 * @property {() => { element: HTMLElement, setLogScale?: (isLog: boolean) => void }} getCard
 *   Called only for a chart that is shown.
 */

/** @typedef {ReturnType<typeof createLayoutModel>} LayoutModel */

/** @type {Api["ChartLayout"]} */
const DEFAULT_LAYOUT = { sections: {}, order: [], log_scale: [] };

/**
 * Describes a metric's chart.
 * @param {import("./task-metrics.js").ChartMetric} metric
 * @param {Section} section Its section in the default layout.
 * @param {(metric: import("./task-metrics.js").ChartMetric) => ReturnType<Chart["getCard"]>} getCard
 * @returns {Chart}
 */
export function describeMetricChart(metric, section, getCard) {
  const { key, label } = metric;
  return { id: `metric:${key}`, label, section, metricKey: key, getCard: () => getCard(metric) };
}

/**
 * Permutes the ids that `order` lists into that order. The others keep their indices.
 * @param {string[]} ids
 * @param {string[]} order
 */
function applyOrder(ids, order) {
  const availableIds = new Set(ids);
  const orderedIds = new Set(order.filter((id) => availableIds.has(id)));
  const iterator = orderedIds.values();
  return ids.map((id) => (orderedIds.has(id) ? (iterator.next().value ?? id) : id));
}

/**
 * Loads a view's layout, and saves each change.
 * @param {"live" | "compare"} view
 * @param {() => string | null} getProject Reads the project from the state.
 * @param {() => void} onChange Called once the layout is loaded, and after each change.
 */
export function createLayoutModel(view, getProject, onChange) {
  const path = `/api/chart-layouts/${view}`;
  let layout = DEFAULT_LAYOUT;
  /** @type {string | null | undefined} The project of `layout`, once it is loaded. */
  let project;

  const loadLayout = coalesceCalls(async () => {
    const requestedProject = getProject();
    if (state.connection !== "open" || requestedProject === project) return;
    layout = await getJson(path, { project: requestedProject });
    project = requestedProject;
    onChange();
  });
  const saveLayout = coalesceCalls(() => putJson(path, { project }, layout));
  /** @param {Partial<Api["ChartLayout"]>} changes */
  const updateLayout = (changes) => {
    layout = { ...layout, ...changes };
    onChange();
    saveLayout();
  };
  /** @param {Chart} chart @returns {Section} */
  const getSection = (chart) => layout.sections[chart.id] ?? chart.section;
  /** @param {Chart} chart @param {Section} section */
  const buildSections = (chart, section) => {
    const { [chart.id]: _, ...others } = layout.sections;
    return section === "task" ? others : { ...others, [chart.id]: section };
  };
  /** @param {Chart[]} charts */
  const sortCharts = (charts) => {
    const chartsById = new Map(charts.map((chart) => [chart.id, chart]));
    return applyOrder([...chartsById.keys()], layout.order).flatMap(
      (id) => chartsById.get(id) ?? [],
    );
  };
  /** @param {Chart} chart @param {Section} section */
  const setSection = (chart, section) => updateLayout({ sections: buildSections(chart, section) });
  /** @param {Chart} chart */
  const getUnpinnedSection = (chart) => (chart.section === "task" ? "task" : "grid");

  return {
    isLoaded: () => project !== undefined,
    getProject: () => project,
    getSection,
    sortCharts,
    /** @param {Chart} chart */
    hasLogScale: (chart) => layout.log_scale.includes(chart.id),
    /** @param {Chart} chart @param {boolean} isPinned */
    setPinned: (chart, isPinned) =>
      setSection(chart, isPinned ? "pinned" : getUnpinnedSection(chart)),
    /** @param {Chart} chart @param {boolean} isShown */
    setShown(chart, isShown) {
      const shownSection = chart.section === "hidden" ? "grid" : chart.section;
      setSection(chart, isShown ? shownSection : "hidden");
    },
    /** @param {Chart} chart @param {boolean} isLog */
    setLogScale(chart, isLog) {
      const others = layout.log_scale.filter((id) => id !== chart.id);
      updateLayout({ log_scale: isLog ? [...others, chart.id] : others });
    },
    /**
     * Moves a chart to the index and the section of another.
     * @param {Chart[]} charts All of the view's charts.
     * @param {Chart} chart
     * @param {Chart} target
     */
    moveChart(charts, chart, target) {
      const sortedIds = sortCharts(charts).map(({ id }) => id);
      const ids = sortedIds
        .filter((id) => id !== chart.id)
        .toSpliced(sortedIds.indexOf(target.id), 0, chart.id);
      const section = getSection(target);
      updateLayout({
        // Charts that only the project's other runs have stay in the order.
        order: applyOrder([...new Set([...layout.order, ...ids])], ids),
        ...(section !== getSection(chart) && { sections: buildSections(chart, section) }),
      });
    },
    resetLayout: () => updateLayout(DEFAULT_LAYOUT),
    dispose: watchState(() => [getProject(), state.connection], loadLayout),
  };
}
