// Evaluation on demand, with its progress. Closing the request cancels it on the server.

import { ApiError, streamJsonLines } from "../core/api.js";
import { createElement, setChildren, setText } from "../core/dom.js";
import { formatCount, formatNumber, formatPlural } from "../core/format.js";
import { createButton, validateInteger } from "../ui/controls.js";
import { createProgressBar } from "../ui/request-progress.js";

/**
 * Creates the Evaluate button, its options and its result.
 * @param {string} runId
 * @param {() => object | null} buildRequest Returns the shared options; null if one is invalid.
 */
export function createEvaluation(runId, buildRequest) {
  /** @type {AbortController | null} */
  let activeRequest = null;
  const episodes = createElement("input", {
    type: "number",
    min: 1,
    max: 1000,
    value: 10,
    required: true,
  });
  const progressBar = createProgressBar();
  progressBar.element.hidden = true;
  const message = createElement("p", {
    class: "playback-evaluation playback-message",
    role: "status",
  });

  /** @param {AbortController | null} request */
  const setActiveRequest = (request) => {
    activeRequest = request;
    progressBar.element.hidden = !request;
    progressBar.show({ phase: "loading", description: "Loading the run", fraction: null });
    setText(button.lastElementChild ?? button, request ? "Cancel" : "Evaluate");
  };
  const evaluatePolicy = async () => {
    const options = buildRequest();
    if (!options || !validateInteger(episodes)) return;
    const request = new AbortController();
    setActiveRequest(request);
    setText(message, "");
    try {
      const body = { ...options, episodes: episodes.valueAsNumber };
      /** @type {AsyncGenerator<Api["EvaluationLine"]>} */
      const lines = streamJsonLines(`/api/runs/${runId}/evaluate/stream`, body, request.signal);
      for await (const { progress, result, error } of lines) {
        if (progress) progressBar.show(progress);
        if (result) setChildren(message, describeEvaluation(result));
        if (error) setText(message, error);
      }
    } catch (error) {
      if (!request.signal.aborted && !(error instanceof ApiError)) throw error;
      setText(message, error instanceof ApiError ? error.message : "Evaluation cancelled.");
    } finally {
      setActiveRequest(null);
    }
  };
  // The promise is not returned, so that the button stays available for cancelling.
  const button = createButton(
    "Evaluate",
    () => (activeRequest ? activeRequest.abort() : void evaluatePolicy()),
    { small: true, help: "Evaluates the selected policy over seeded episodes." },
  );
  const episodesLabel = createElement(
    "label",
    { title: "More episodes narrow the interval." },
    "Episodes",
    episodes,
  );
  return {
    elements: [
      createElement("div", { class: "playback-row" }, button, episodesLabel),
      progressBar.element,
      message,
    ],
    dispose: () => activeRequest?.abort(),
  };
}

/** @param {Api["Evaluation"]} evaluation */
function describeEvaluation({ mean, low, high, returns, greedy, update, cut_short, step_limit }) {
  const interval =
    low === null ? "" : `95% interval ${formatNumber(low, 4)} to ${formatNumber(high, 4)}, `;
  const intervalNote = low === null ? "" : " A few episodes cannot show rare failures.";
  const episodeText = formatPlural(
    returns.length,
    greedy ? "deterministic episode" : "stochastic episode",
  );
  const stepLimitText = cut_short
    ? ` ${formatCount(cut_short)} had not ended after ${formatCount(step_limit)} steps.`
    : "";
  return [
    createElement("strong", {}, `Mean return ${formatNumber(mean, 4)}`),
    createElement(
      "span",
      { class: "hint" },
      `${interval}over ${episodeText} of update ${formatCount(update)}.${stepLimitText}${intervalNote}`,
    ),
  ];
}
