// Distributes a view's charts over its sections, and lets the user pin, hide, move and add them.

import { createElement, syncChildren } from "../core/dom.js";
import { state } from "../core/store.js";
import { createButton } from "../ui/controls.js";
import { createMenu } from "../ui/menu.js";
import { openLayoutDialog } from "./layout-dialog.js";
import { createLayoutModel } from "./layout-model.js";
import { createTaskMetricsSection } from "./task-metrics.js";

/** @typedef {import("./layout-model.js").Chart} Chart */

/** With Alt, these keys move a chart by one index. @type {Record<string, -1 | 1>} */
const MOVE_KEYS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

/**
 * Creates the sections of a view's charts. The view inserts and styles their elements.
 * @param {"live" | "compare"} view
 * @param {() => string | null} getProject Reads the layout's project from the state.
 */
export function createChartArranger(view, getProject) {
  /** @type {Chart[]} */
  let charts = [];
  /** @type {string | null} */
  let taskNotice = null;
  /** The chart of each card that has been shown. @type {WeakMap<Element, Chart>} */
  const chartsByCard = new WeakMap();
  /** @type {Chart | undefined} */
  let draggedChart;
  const pinnedElement = createElement("div", { class: `${view}-primary pinned-charts` });
  const gridElement = createElement("div", { class: `${view}-secondary` });
  const announcement = createElement("span", { class: "visually-hidden", "aria-live": "polite" });
  const openDialog = () => openLayoutDialog(charts, model);
  const addButton = createButton("Add or arrange charts", openDialog, {
    icon: "plus",
    small: true,
    requiresControl: true,
  });
  // The dialog lists the charts as it opens, so it is offered once they are known.
  addButton.hidden = true;

  /** @param {Element} card @param {-1 | 1} offset */
  const findNeighbor = (card, offset) => {
    const sibling = offset < 0 ? card.previousElementSibling : card.nextElementSibling;
    return sibling && chartsByCard.get(sibling);
  };

  /** @param {HTMLElement} card */
  const addControls = (card) => {
    const getChart = () => /** @type {Chart} */ (chartsByCard.get(card));
    /** @param {-1 | 1} offset */
    const moveCard = (offset) => {
      const target = findNeighbor(card, offset);
      if (!target) return;
      model.moveChart(charts, getChart(), target);
      announcement.textContent = `${getChart().label} moved ${offset < 0 ? "before" : "after"} ${target.label}.`;
    };
    const getMenuItems = () => {
      const chart = getChart();
      const [isPinned, isLog] = [model.getSection(chart) === "pinned", model.hasLogScale(chart)];
      return [
        { label: isPinned ? "Unpin" : "Pin", onSelect: () => model.setPinned(chart, !isPinned) },
        Boolean(chart.metricKey) && {
          label: isLog ? "Linear axis" : "Log axis",
          onSelect: () => model.setLogScale(chart, !isLog),
        },
        Boolean(findNeighbor(card, -1)) && { label: "Move earlier", onSelect: () => moveCard(-1) },
        Boolean(findNeighbor(card, 1)) && { label: "Move later", onSelect: () => moveCard(1) },
        { label: "Hide", onSelect: () => model.setShown(chart, false) },
        null,
        { label: "Add or arrange charts…", onSelect: openDialog },
      ];
    };
    const buttonOptions = /** @type {const} */ ({ icon: "more", iconOnly: true, kind: "quiet" });
    const menu = createMenu("Arrange", getMenuItems, { ...buttonOptions, small: true });
    menu.classList.add("chart-menu");
    card.querySelector(".card-actions")?.append(menu);
    card.onkeydown = (event) => {
      if (!event.altKey || !MOVE_KEYS[event.key] || event.target instanceof HTMLSelectElement)
        return;
      event.preventDefault();
      moveCard(MOVE_KEYS[event.key]);
    };

    const title = /** @type {HTMLElement} */ (card.querySelector("h2"));
    title.draggable = true;
    title.ondragstart = ({ dataTransfer }) => {
      draggedChart = getChart();
      dataTransfer?.setData("text/plain", draggedChart.label);
      dataTransfer?.setDragImage(card, 24, 20);
    };
    title.ondragend = () => {
      draggedChart = undefined;
    };
    card.ondragover = (event) => {
      if (!draggedChart || draggedChart.id === getChart().id) return;
      if (model.getSection(getChart()) === "task" && draggedChart.section !== "task") return;
      event.preventDefault();
      card.classList.add("drop-target");
    };
    card.ondragleave = () => card.classList.remove("drop-target");
    card.ondrop = (event) => {
      event.preventDefault();
      card.classList.remove("drop-target");
      if (draggedChart) model.moveChart(charts, draggedChart, getChart());
    };
  };

  /** @param {Chart} chart */
  const getCardElement = (chart) => {
    const { element, setLogScale } = chart.getCard();
    if (!chartsByCard.has(element) && !state.isReadOnly) addControls(element);
    chartsByCard.set(element, chart);
    setLogScale?.(model.hasLogScale(chart));
    return element;
  };
  const taskMetrics = createTaskMetricsSection(getCardElement);

  const renderSections = () => {
    if (!model.isLoaded()) return;
    const focused = document.activeElement;
    const card = focused?.closest(".chart-card");
    const neighbor = card?.nextElementSibling ?? card?.previousElementSibling;
    const sections = Object.groupBy(model.sortCharts(charts), model.getSection);
    syncChildren(pinnedElement, sections.pinned?.map(getCardElement) ?? []);
    syncChildren(gridElement, sections.grid?.map(getCardElement) ?? []);
    taskMetrics.show(sections.task ?? [], taskNotice);
    // Moving or removing a card drops the keyboard focus.
    if (!card || !(focused instanceof HTMLElement) || focused === document.activeElement) return;
    if (card.isConnected) focused.focus();
    else (neighbor?.querySelector(".chart-menu")?.querySelector("button") ?? addButton).focus();
  };
  const model = createLayoutModel(view, getProject, renderSections);

  return {
    pinnedElement,
    gridElement,
    taskElement: taskMetrics.element,
    footerElement: createElement("div", { class: "charts-footer" }, addButton, announcement),
    /**
     * @param {Chart[]} available The view's charts, in their default order.
     * @param {string | null} [notice] A warning about the task metrics.
     */
    show(available, notice = null) {
      [charts, taskNotice] = [available, notice];
      addButton.hidden = false;
      renderSections();
    },
    dispose: model.dispose,
  };
}
