// Loads the inspection that the URL specifies, and pins its update while the run is training.

import { ApiError, getJson } from "../core/api.js";
import { coalesceCalls } from "../core/coalesce.js";
import { combineDisposers } from "../core/dom.js";
import { setParams, setState, state, watchState } from "../core/store.js";
import { pollProgress } from "../ui/request-progress.js";

const QUERY_PARAMS = [
  "epoch",
  "minibatch",
  "sample",
  "sort",
  "descending",
  "page",
  "clip_range",
  "gamma",
  "gae_lambda",
];
const PAGE_SIZE = 25;
// Debounced, because each update that a timeline drag crosses could start a replay.
const SCRUB_DEBOUNCE_MS = 150;

/**
 * Loads a run's inspection whenever the URL or the run changes.
 * @param {string} runId
 * @param {object} listeners
 * @param {(inspection: Api["Inspection"]) => void} listeners.onLoaded Receives each inspection.
 * @param {(update: number, progress: Api["Progress"]) => void} listeners.onProgress Called periodically during a replay.
 * @param {(message: string) => void} listeners.onError Receives the error message.
 * @param {() => void} listeners.onEmpty Called while the run has no update.
 */
export function createInspectionLoader(runId, { onLoaded, onProgress, onError, onEmpty }) {
  const path = `/api/runs/${runId}/inspect`;
  let activeRequest = new AbortController();
  let [isReplaying, isDisposed] = [false, false];
  const getLatestUpdate = () => state.runs.get(runId)?.update ?? 0;
  let [shownUpdate, pinnedUpdate, scrubTimer] = [0, 0, 0];

  /** @param {number | null} update Null selects the latest update. */
  const fetchWithProgress = async (update) => {
    activeRequest = new AbortController();
    /** @param {Api["Progress"]} progress */
    const reportProgress = (progress) => {
      isReplaying = true;
      onProgress(update ?? getLatestUpdate(), progress);
    };
    const query = Object.fromEntries(QUERY_PARAMS.map((name) => [name, state.params[name]]));
    try {
      return /** @type {Api["Inspection"]} */ (
        await getJson(
          path,
          { ...query, update, page_size: PAGE_SIZE },
          activeRequest.signal,
          (requestId) => pollProgress(requestId, reportProgress),
        )
      );
    } finally {
      isReplaying = false;
    }
  };

  const loadInspection = coalesceCalls(async () => {
    if (isDisposed) return;
    if (!getLatestUpdate()) return onEmpty();
    const { at } = state;
    if (at === 0) return onError("Update 0 is the initial policy: it has no training data.");
    try {
      const inspection = await fetchWithProgress(
        at === null ? null : Math.min(at, getLatestUpdate()),
      );
      if (at !== state.at) return loadInspection();
      shownUpdate = inspection.update;
      onLoaded(inspection);
      syncWithRun();
    } catch (error) {
      if (activeRequest.signal.aborted) return;
      if (!(error instanceof ApiError)) throw error;
      // An epoch or a minibatch of one update may not exist in another.
      const invalidParams = error.problems
        .map(({ field }) => field)
        .filter((field) => field in state.params);
      if (invalidParams.length)
        setParams(Object.fromEntries(invalidParams.map((name) => [name, null])));
      else onError(error.message);
    }
  });

  /** Pins the timeline while the run is training; follows single steps of a paused run. */
  const syncWithRun = () => {
    if (!shownUpdate || state.at !== null) return;
    if (state.runs.get(runId)?.status === "running") {
      pinnedUpdate = shownUpdate;
      setState({ at: pinnedUpdate });
    } else if (getLatestUpdate() > shownUpdate) loadInspection();
  };

  const cancelLoading = () => {
    activeRequest.abort();
    shownUpdate = 0;
  };

  let timelineUpdate = state.at;
  const handleTimelineChange = () => {
    if (state.at === timelineUpdate) return;
    timelineUpdate = state.at;
    clearTimeout(scrubTimer);
    if (isReplaying) cancelLoading();
    if (timelineUpdate === null) {
      shownUpdate = 0;
      loadInspection();
    } else if (timelineUpdate !== shownUpdate)
      scrubTimer = setTimeout(loadInspection, SCRUB_DEBOUNCE_MS);
  };

  const stopWatching = combineDisposers(
    watchState(() => state.at, handleTimelineChange),
    watchState(() => state.runs.get(runId), syncWithRun),
    watchState(
      () => [state.params, state.connection === "open", getLatestUpdate() > 0],
      loadInspection,
    ),
  );

  return {
    refresh: loadInspection,
    cancel: cancelLoading,
    openLatest: () => (state.at === null ? loadInspection() : setState({ at: null })),
    dispose() {
      stopWatching();
      isDisposed = true;
      activeRequest.abort();
      clearTimeout(scrubTimer);
      if (state.at === pinnedUpdate) setState({ at: null });
    },
  };
}
