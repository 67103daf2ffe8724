// The application state store. Views subscribe with `watchState`.

/** @typedef {"live" | "inspect" | "compare" | "runs" | "search" | "learn"} View */
/** @typedef {"timesteps" | "update" | "training_time"} TimeAxis */

/**
 * The part of the state that is stored in the URL.
 * @typedef {object} UrlState
 * @property {View} view
 * @property {string | null} project The project whose runs are listed; null lists every run.
 * @property {string | null} runId The run that Live and Inspect show.
 * @property {number | null} at The update selected on the timeline; null follows the latest.
 * @property {string[]} selectedRunIds The runs selected for Compare and bulk actions.
 * @property {TimeAxis} x
 * @property {number} smoothing From 0 (none) to just under 1.
 * @property {Record<string, string>} params The active view's URL parameters.
 */

/**
 * @typedef {object} Session
 * @property {Api["Declarations"]} declarations Loaded before any view is mounted.
 * @property {Map<string, Run>} runs Replaced on each change; unchanged runs keep their identity.
 * @property {"connecting" | "open" | "lost" | "unauthorized"} connection
 * @property {boolean} isReadOnly The page was opened with a read-only link. It never changes.
 * @property {string} accessError The cause, while `connection` is "unauthorized".
 * @property {string | null} storageNotice What happened to the server's data directory, if anything.
 * @property {"light" | "dark"} theme
 * @property {Record<string, number | null>} draftChanges Retunes that the stream has not confirmed.
 */

/** @typedef {UrlState & Session} State */

export const state = /** @type {Readonly<State>} */ ({
  runs: new Map(),
  connection: "connecting",
  draftChanges: {},
});

/** @type {Set<() => void>} */
const watchers = new Set();
let notifying = false;

/**
 * Updates the state synchronously and notifies watchers in a microtask.
 * @param {Partial<State>} patch The properties to change.
 */
export function setState(patch) {
  Object.assign(state, patch);
  if (notifying) return;
  notifying = true;
  queueMicrotask(() => {
    notifying = false;
    for (const watcher of watchers) watcher();
  });
}

/**
 * Calls `listener` immediately and whenever the result of `selector` changes. Arrays are compared
 * element-wise, so `() => [state.x, state.at]` watches both.
 * @template T
 * @param {() => T} selector Reads the watched value from the state.
 * @param {(value: T) => unknown} listener Receives each new value.
 * @returns {Dispose}
 */
export function watchState(selector, listener) {
  let previous = selector();
  const checkForChange = () => {
    const value = selector();
    if (isShallowEqual(value, previous)) return;
    previous = value;
    listener(value);
  };
  watchers.add(checkForChange);
  listener(previous);
  return () => watchers.delete(checkForChange);
}

/**
 * @param {unknown} a
 * @param {unknown} b
 */
function isShallowEqual(a, b) {
  if (!Array.isArray(a) || !Array.isArray(b)) return Object.is(a, b);
  return a.length === b.length && a.every((item, index) => Object.is(item, b[index]));
}

/**
 * Updates the active view's URL parameters.
 * @param {Record<string, string | number | null>} patch New values by name; null removes a parameter.
 */
export function setParams(patch) {
  const retained = Object.entries({ ...state.params, ...patch }).filter(
    ([, value]) => value !== null,
  );
  setState({ params: Object.fromEntries(retained.map(([name, value]) => [name, String(value)])) });
}

/**
 * Navigates to a view, and clears the previous view's parameters.
 * @param {View} view
 * @param {Partial<UrlState>} [patch] The properties to change.
 */
export function openView(view, patch = {}) {
  setState({ view, params: view === state.view ? state.params : {}, ...patch });
}

/**
 * Adds newly created runs, unless the stream has already delivered them.
 * @param {...Run} runs
 */
export function addRuns(...runs) {
  setState({
    runs: new Map([...runs.map((run) => /** @type {const} */ ([run.id, run])), ...state.runs]),
  });
}

/**
 * Resolves once the stream has delivered all the given runs.
 * @param {string[]} ids Run ids.
 */
export async function waitForRuns(ids) {
  let stopWatching = () => {};
  await new Promise((resolve) => {
    stopWatching = watchState(
      () => ids.every((id) => state.runs.has(id)),
      (allPresent) => allPresent && resolve(null),
    );
  });
  stopWatching();
}

/**
 * Navigates to a run's latest update: in Inspect if that view is active, otherwise in Live.
 * @param {string} runId
 */
export function showRun(runId) {
  const params = runId === state.runId ? {} : { params: {} };
  // The sidebar follows to the run's project, unless it lists every project.
  const project = state.project && (state.runs.get(runId) ?? state).project;
  openView(state.view === "inspect" ? "inspect" : "live", { runId, project, at: null, ...params });
}

/** Returns the run that Live and Inspect show. */
export function getCurrentRun() {
  return state.runs.get(state.runId ?? "");
}

/**
 * Calls `listener` immediately and on each change to a run, until the run is deleted.
 * @param {string} runId
 * @param {(run: Run) => unknown} listener Receives each new value.
 */
export function watchRun(runId, listener) {
  return watchState(
    () => state.runs.get(runId),
    (run) => run && listener(run),
  );
}

/** Returns the runs of the current project. */
export function getProjectRuns() {
  const runs = [...state.runs.values()];
  return state.project === null ? runs : runs.filter((run) => run.project === state.project);
}

/** Returns the runs selected in the sidebar or the table. */
export function getSelectedRuns() {
  return state.selectedRunIds.flatMap((id) => state.runs.get(id) ?? []);
}
