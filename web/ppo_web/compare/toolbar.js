// The Compare view's display options and export actions.

import { createTimeControls } from "../charts/time-axis.js";
import { buildExportMenuItems } from "../commands/run-commands.js";
import { downloadFile } from "../core/api.js";
import { combineDisposers, createElement } from "../core/dom.js";
import { getSelectedRuns, setParams, state, watchState } from "../core/store.js";
import { buildUrl } from "../core/url-state.js";
import { createButton, createCheckbox, createSegmentedControl } from "../ui/controls.js";
import { createMenu } from "../ui/menu.js";
import { showToast } from "../ui/toast.js";
import { getCompareOptions, STATISTICS } from "./options.js";

async function copyLink() {
  await navigator.clipboard.writeText(location.origin + buildUrl());
  showToast("Copied the link to this comparison.");
}

/**
 * Downloads the comparison with the options that the view shows.
 * @param {"html" | "summary"} format
 */
function downloadComparison(format) {
  const runs = getSelectedRuns();
  const { metric, direction, statistic, threshold, pair } = getCompareOptions();
  const isRecorded = !metric || runs.some((run) => run.metric_keys.includes(metric));
  return downloadFile("/api/export", {
    format,
    run: runs.map(({ id }) => id),
    ...(isRecorded && { metric, direction, threshold }),
    statistic,
    pair,
    x: state.x,
    smoothing: state.smoothing,
  });
}

/** Creates the view's toolbar. */
export function createToolbar() {
  const time = createTimeControls();
  const statistic = createSegmentedControl({
    label: "Statistic",
    help: "How a group's seeds are aggregated. IQM is the interquartile mean.",
    choices: STATISTICS,
    onChange: (value) => setParams({ statistic: value === "mean" ? null : value }),
  });
  const grouped = createCheckbox(
    "Group seeds",
    true,
    (checked) => setParams({ grouped: checked ? null : "no" }),
    "Draws runs that differ only in their seed as one curve, with a 95% band. A few seeds cannot show rare failures.",
  );
  const members = createCheckbox(
    "Members",
    false,
    (checked) => setParams({ members: checked ? "yes" : null }),
    "Also draws each run of a group, faintly and unsmoothed.",
  );
  const resetZoomButton = createButton("Reset zoom", () => setParams({ zoom: null }), {
    icon: "reset",
    small: true,
    help: "Shows the full x range.",
  });
  const copyLinkButton = createButton("Copy link", copyLink, {
    small: true,
    help: "The link includes the selected runs and display options.",
  });
  copyLinkButton.hidden = !isSecureContext;

  const stopWatching = watchState(getCompareOptions, (options) => {
    statistic.set(options.statistic);
    grouped.input.checked = options.grouped;
    Object.assign(members.input, { checked: options.members, disabled: !options.grouped });
    resetZoomButton.hidden = !options.zoom;
  });
  const reportButton = createButton("Report", () => downloadComparison("html"), {
    icon: "report",
    small: true,
    requiresControl: true,
    help: "Saves this comparison as one HTML file that opens offline, with notes and recipes.",
  });
  const summaryItem = {
    label: "Summary",
    help: "The table of results as CSV: a row for each group.",
    onSelect: () => downloadComparison("summary"),
  };
  const getExportItems = () => [summaryItem, null, ...buildExportMenuItems(getSelectedRuns())];
  const exportMenu = createMenu("Export", getExportItems, {
    icon: "download",
    iconOnly: true,
    small: true,
    requiresControl: true,
    help: "Exports the compared runs.",
  });
  return {
    element: createElement(
      "div",
      { class: "row compare-toolbar" },
      time.element,
      statistic.element,
      grouped.element,
      members.element,
      createElement(
        "div",
        { class: "row compare-actions" },
        resetZoomButton,
        copyLinkButton,
        reportButton,
        exportMenu,
      ),
    ),
    dispose: combineDisposers(time.dispose, stopWatching),
  };
}
