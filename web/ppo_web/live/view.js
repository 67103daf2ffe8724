import { resetZoomOnAxisChange } from "../charts/zoom.js";
import { combineDisposers, createElement } from "../core/dom.js";
import { hasTrainer } from "../core/runs.js";
import { getCurrentRun, state } from "../core/store.js";
import { createDriverNote } from "../panels/driver-note.js";
import { createHealthPanel } from "../panels/health.js";
import { createRetuneLog } from "../panels/retune-log.js";
import { createTuningPanel } from "../panels/tuning.js";
import { mountLazily } from "../shell/mount.js";
import { createChartLayout } from "./chart-layout.js";
import { createRecordSource } from "./record-source.js";

/**
 * Mounts this module's view, and returns its dispose function.
 * @param {HTMLElement} container The parent element.
 */
export function mountView(container) {
  const run = getCurrentRun();
  if (!run) return () => {};
  const source = createRecordSource(run);
  const charts = createChartLayout(source);
  const [tuning, health, log] = [
    createTuningPanel(source),
    createHealthPanel(run.id),
    createRetuneLog(run.id),
  ];
  const playback = createElement("div");

  container.append(
    charts.element,
    createElement(
      "div",
      { class: "side-panels" },
      hasTrainer(run) && tuning.element,
      health.element,
      createDriverNote(run) ?? playback,
      hasTrainer(run) && log.element,
    ),
  );
  const components = [source, charts, tuning, health, log];
  return combineDisposers(
    ...components.map((part) => part.dispose),
    resetZoomOnAxisChange(),
    state.isReadOnly ? () => {} : mountLazily(playback, () => import("../playback/panel.js")),
  );
}
