// The timeline slider. Its maximum follows the latest update.

import { createElement, createSvgElement, setText } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { setState, state, watchState } from "../core/store.js";
import { createButton } from "../ui/controls.js";

/**
 * Creates the timeline.
 * @param {string} runId
 */
export function createTimeline(runId) {
  const getLastUpdate = () => state.runs.get(runId)?.update ?? 0;
  const getShownUpdate = () => Math.min(state.at ?? Infinity, getLastUpdate());
  /** @param {number} update */
  const seekToUpdate = (update) =>
    setState({ at: update >= getLastUpdate() ? null : Math.max(1, update) });

  const range = createElement("input", {
    type: "range",
    min: 1,
    "aria-label": "Timeline",
    title: "Drag back to any update. Tick marks show retunes and the best evaluation.",
    oninput: () => seekToUpdate(range.valueAsNumber),
  });
  const retunes = createSvgElement("path", { class: "timeline-retunes" });
  const forkPoint = createSvgElement("path", { class: "timeline-fork" });
  const bestPoint = createSvgElement("path", { class: "timeline-best" });
  const marks = createSvgElement(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    retunes,
    forkPoint,
    bestPoint,
  );
  const position = createElement("span", { class: "timeline-position" });
  const iconButtonOptions = /** @type {const} */ ({ iconOnly: true, kind: "quiet", small: true });
  const previousButton = createButton("Previous update", () => seekToUpdate(getShownUpdate() - 1), {
    icon: "left",
    ...iconButtonOptions,
  });
  const nextButton = createButton("Next update", () => seekToUpdate(getShownUpdate() + 1), {
    icon: "right",
    ...iconButtonOptions,
  });
  const live = createButton("Live", () => setState({ at: null }), {
    small: true,
    help: "Follows the latest update.",
  });
  live.classList.add("timeline-live");
  const bestButton = createButton(
    "Best",
    () => setState({ at: state.runs.get(runId)?.best_update ?? null }),
    { small: true, help: "Shows the update with the highest evaluation." },
  );
  bestButton.classList.add("timeline-best-button");

  /** @param {number} update */
  const getFraction = (update) =>
    getLastUpdate() > 1 ? Math.max(0, update - 1) / (getLastUpdate() - 1) : 1;
  /** @param {number[]} updates */
  const buildTickPath = (updates) =>
    updates
      .filter((update) => update <= getLastUpdate())
      .map((update) => `M${getFraction(update)} 0v1`)
      .join("");

  const renderTimeline = () => {
    const run = state.runs.get(runId);
    if (!run) return;
    range.max = `${Math.max(1, run.update)}`;
    range.valueAsNumber = getShownUpdate();
    range.disabled = run.update < 2;
    range.style.setProperty("--filled", `${getFraction(getShownUpdate())}`);
    const retuneUpdates =
      run.journal_outline?.updates ?? run.journal.map((entry) => entry.from_update);
    const codeUpdates = run.code_versions.slice(1).map((entry) => entry.from_update);
    retunes.setAttribute("d", buildTickPath([...retuneUpdates, ...codeUpdates]));
    forkPoint.setAttribute("d", buildTickPath(run.forked_at ? [run.forked_at] : []));
    bestPoint.setAttribute("d", buildTickPath(run.best_update ? [run.best_update] : []));
    bestButton.hidden = run.best_update === null;
    setText(bestButton.lastElementChild ?? bestButton, `Best ${formatCount(run.best_update ?? 0)}`);
    const following = state.at === null;
    setText(
      position,
      `update ${formatCount(getShownUpdate())}${following ? "" : ` of ${formatCount(run.update)}`}`,
    );
    live.ariaPressed = `${following}`;
    live.classList.toggle("primary", !following);
    live.classList.toggle("training", run.status === "running");
  };

  return {
    element: createElement(
      "div",
      { class: "timeline" },
      position,
      createElement("div", { class: "timeline-track" }, marks, range),
      createElement("span", { class: "timeline-steps" }, previousButton, nextButton),
      bestButton,
      live,
    ),
    dispose: watchState(() => [state.runs.get(runId), state.at], renderTimeline),
  };
}
