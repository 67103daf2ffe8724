// Synchronizes the URL with the store, so that every view can be linked to and reloaded.

import { setState, state, watchState } from "./store.js";

/** @typedef {import("./store.js").UrlState} UrlState */

const VIEWS = /** @type {const} */ (["live", "inspect", "compare", "runs", "search", "learn"]);
const AXES = /** @type {const} */ (["timesteps", "update", "training_time"]);
const DEFAULT_SMOOTHING = 0.6;
// Browsers throttle history updates, and dragging a slider produces many.
const WRITE_DELAY_MS = 150;
// Servers and proxies reject longer URLs, so a larger selection is kept in the history entry.
const MAX_URL_RUNS = 500;

/**
 * Whether the page can show a view. Inspect and Learn need workers, which a read-only link lacks.
 * @param {UrlState["view"]} view
 */
export function isViewAvailable(view) {
  return !state.isReadOnly || (view !== "inspect" && view !== "learn");
}

/** @returns {UrlState} */
function readUrlState() {
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const { view, project, run, at, runs, x, smoothing, ...params } = query;
  return {
    view: VIEWS.find((name) => name === view && isViewAvailable(name)) ?? "live",
    project: project || null,
    runId: run ?? null,
    at: /^\d+$/.test(at) ? Number(at) : null,
    selectedRunIds: runs ? runs.split(",") : (history.state ?? []),
    x: AXES.find((name) => name === x) ?? "timesteps",
    smoothing: /^0(\.\d+)?$/.test(smoothing) ? Number(smoothing) : DEFAULT_SMOOTHING,
    params,
  };
}

/**
 * Returns the URL of the current state with `patch` applied.
 * @param {Partial<UrlState>} [patch] The properties to change.
 */
export function buildUrl(patch = {}) {
  const { view, project, runId, at, selectedRunIds, x, smoothing, params } = { ...state, ...patch };
  const query = new URLSearchParams();
  if (view !== "live") query.set("view", view);
  if (project) query.set("project", project);
  if (runId) query.set("run", runId);
  if (at !== null) query.set("at", String(at));
  if (selectedRunIds.length && selectedRunIds.length <= MAX_URL_RUNS)
    query.set("runs", selectedRunIds.join(","));
  if (x !== "timesteps") query.set("x", x);
  if (smoothing !== DEFAULT_SMOOTHING) query.set("smoothing", String(smoothing));
  for (const [name, value] of Object.entries(params)) query.set(name, value);
  const search = query.size ? `?${query}`.replaceAll("%2C", ",") : "";
  // The fragment holds the key of a read-only link, or the spent sign-in code of a frame.
  return location.pathname + search + location.hash;
}

/** Loads the state from the URL, then keeps both synchronized. */
export function syncUrlState() {
  setState(readUrlState());
  addEventListener("popstate", () => setState(readUrlState()));
  let [writtenAt, timer] = [-Infinity, 0];
  const writeUrl = () => {
    writtenAt = performance.now();
    const { view, runId } = readUrlState();
    const isNavigation =
      view !== state.view || (state.runs.has(runId ?? "") && runId !== state.runId);
    history[isNavigation ? "pushState" : "replaceState"](state.selectedRunIds, "", buildUrl());
  };
  watchState(
    () => [buildUrl(), state.selectedRunIds],
    () => {
      clearTimeout(timer);
      if (performance.now() - writtenAt > WRITE_DELAY_MS) writeUrl();
      else timer = setTimeout(writeUrl, WRITE_DELAY_MS);
    },
  );
}
