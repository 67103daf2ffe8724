// The Runs view: the table of runs, and the list of sweeps and searches.

import { combineDisposers, createElement, setChildren } from "../core/dom.js";
import { setParams, setState, state, watchState } from "../core/store.js";
import { createSegmentedControl } from "../ui/controls.js";
import { mountRunTable } from "./run-table.js";
import { mountSweepList } from "./sweep-list.js";

/**
 * Opening another view clears the URL parameters, so they are restored on return.
 * @type {Record<string, string>}
 */
let lastParams = {};

/**
 * Mounts the view.
 * @param {HTMLElement} container The parent element.
 * @returns {Dispose}
 */
export function mountView(container) {
  if (!Object.keys(state.params).length) setState({ params: lastParams });
  const tabs = createSegmentedControl({
    label: "List",
    choices: [
      ["runs", "Runs"],
      ["sweeps", "Sweeps and searches"],
    ],
    onChange: (tab) => setParams({ tab: tab === "runs" ? null : tab }),
  });
  const controls = createElement("div", { class: "run-table-controls" });
  const content = createElement("div", { class: "run-table-content" });
  container.append(createElement("div", { class: "row" }, tabs.element, controls), content);
  let unmountTab = () => {};
  return combineDisposers(
    watchState(
      () => state.params.tab === "sweeps",
      (showsSweeps) => {
        unmountTab();
        for (const element of [controls, content]) setChildren(element);
        tabs.set(showsSweeps ? "sweeps" : "runs");
        unmountTab = (showsSweeps ? mountSweepList : mountRunTable)(controls, content);
      },
    ),
    watchState(
      () => state.params,
      (params) => {
        if (state.view === "runs") lastParams = params;
      },
    ),
    () => unmountTab(),
  );
}
