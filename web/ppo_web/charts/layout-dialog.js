// The dialog that lists every chart of a view, including the hidden ones.

import { createElement, setChildren } from "../core/dom.js";
import { createButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";

/** @typedef {import("./layout-model.js").Chart} Chart */

/**
 * Opens the dialog. Each change applies at once.
 * @param {Chart[]} charts
 * @param {import("./layout-model.js").LayoutModel} model
 */
export function openLayoutDialog(charts, model) {
  /** @param {Chart} chart */
  const createRow = (chart) => {
    /**
     * @param {string} label
     * @param {(chart: Chart, isChecked: boolean) => void} applyChange
     */
    const createToggle = (label, applyChange) =>
      createElement("input", {
        type: "checkbox",
        "aria-label": `${label}: ${chart.label}`,
        onchange: ({ target }) => {
          applyChange(chart, target.checked);
          syncToggles();
        },
      });
    const [shown, pinned, logScale] = [
      createToggle("Show", model.setShown),
      createToggle("Pin", model.setPinned),
      createToggle("Log axis", model.setLogScale),
    ];
    const syncToggles = () => {
      shown.checked = model.getSection(chart) !== "hidden";
      pinned.checked = model.getSection(chart) === "pinned";
      logScale.checked = model.hasLogScale(chart);
    };
    syncToggles();
    const { label, metricKey } = chart;
    return createElement(
      "tr",
      {},
      createElement(
        "th",
        { scope: "row" },
        `${label} `,
        metricKey && metricKey !== label ? createElement("code", {}, metricKey) : null,
      ),
      [shown, pinned, metricKey ? logScale : null].map((cell) => createElement("td", {}, cell)),
    );
  };
  const rows = createElement("tbody");
  const renderRows = () => {
    const query = filter.value.trim().toLowerCase();
    const matches = model
      .sortCharts(charts)
      .filter(({ label, metricKey = "" }) => `${label} ${metricKey}`.toLowerCase().includes(query));
    const noMatches = createElement("td", { colspan: 4, class: "hint" }, "No chart matches.");
    setChildren(rows, matches.length ? matches.map(createRow) : createElement("tr", {}, noMatches));
  };
  const filter = createElement("input", {
    type: "search",
    placeholder: "Filter by name or key",
    "aria-label": "Filter charts",
    oninput: renderRows,
    // Enter would submit the dialog's form, which closes it.
    onkeydown: (event) => event.key === "Enter" && event.preventDefault(),
  });
  const resetButton = createButton("Reset layout", () => {
    model.resetLayout();
    renderRows();
  });
  const headings = ["Chart", "Show", "Pin", "Log axis"].map((heading) =>
    createElement("th", { scope: "col" }, heading),
  );
  renderRows();
  const project = model.getProject();
  const scope = project ? `the project ${project}` : "runs without a project";
  openDialog({
    title: "Charts",
    body: [
      createElement(
        "p",
        { class: "hint" },
        `This layout is kept for ${scope}. To reorder, drag a chart's title, or press Alt and an arrow key in the chart.`,
      ),
      createElement("div", { class: "row chart-list-filter" }, filter, resetButton),
      createElement(
        "div",
        { class: "chart-list" },
        createElement(
          "table",
          { "aria-label": "Charts" },
          createElement("thead", {}, createElement("tr", {}, headings)),
          rows,
        ),
      ),
    ],
  });
}
