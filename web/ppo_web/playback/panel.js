// Policy playback and evaluation. Requests are sent only on user action.

import { ApiError, streamJsonLines } from "../core/api.js";
import { createElement, setText } from "../core/dom.js";
import { getCurrentRun, state, watchState } from "../core/store.js";
import { createCard } from "../ui/card.js";
import { createButton, createSegmentedControl, validateInteger } from "../ui/controls.js";
import { createProgressBar } from "../ui/request-progress.js";
import { createEvaluation } from "./evaluation.js";
import { createPlayer } from "./player.js";

/**
 * Mounts this module's view, and returns its dispose function.
 * @param {HTMLElement} container The parent element.
 */
export function mountView(container) {
  const run = getCurrentRun();
  if (!run?.config) return () => {};
  const path = `/api/runs/${run.id}`;
  let playbackController = new AbortController();
  let greedy = true;
  let usesBestPolicy = false;

  const seed = createElement("input", {
    type: "number",
    min: 0,
    max: 2 ** 32 - 1,
    value: 0,
    required: true,
  });
  const status = createElement("p", { class: "hint playback-message", role: "status" });
  const progressBar = createProgressBar();
  const cancel = createButton("Cancel", () => playbackController.abort(), {
    icon: "close",
    iconOnly: true,
    small: true,
    help: "Stops playing this episode.",
  });
  progressBar.element.hidden = cancel.hidden = true;
  const episodePlayer = createPlayer(run);
  const buildRequest = () => ({
    update: usesBestPolicy ? "best" : state.at,
    seed: seed.valueAsNumber,
    greedy,
  });

  const playEpisode = async () => {
    if (!validateInteger(seed)) return;
    playbackController.abort();
    playbackController = new AbortController();
    const { signal } = playbackController;
    setText(status, "");
    progressBar.show({ phase: "loading", description: "Loading the run", fraction: null });
    progressBar.element.hidden = cancel.hidden = false;
    const requested = buildRequest();
    try {
      /** @type {AsyncGenerator<Api["PlaybackLine"]>} */
      const lines = streamJsonLines(`${path}/playback`, requested, signal);
      for await (const { progress, stage, steps, no_picture, error } of lines) {
        if (progress) progressBar.show(progress);
        if (stage) {
          progressBar.element.hidden = true;
          episodePlayer.start(stage, requested);
        }
        episodePlayer.add(steps);
        const note = error ?? no_picture;
        if (note) setText(status, note);
      }
    } catch (error) {
      if (error instanceof ApiError) setText(status, error.message);
      else if (!signal.aborted) throw error;
    } finally {
      if (signal === playbackController.signal) {
        progressBar.element.hidden = cancel.hidden = true;
        episodePlayer.finish();
      }
    }
  };

  const evaluation = createEvaluation(run.id, () =>
    validateInteger(seed) ? buildRequest() : null,
  );
  const policy = createSegmentedControl({
    label: "Policy",
    help: "The policy of the timeline's update, or of the update with the highest evaluation.",
    choices: [
      ["timeline", "Timeline's update"],
      ["best", "Best update"],
    ],
    value: "timeline",
    onChange(choice) {
      usesBestPolicy = choice === "best";
    },
  });
  const policyRow = createElement("div", { class: "playback-row" }, policy.element);
  const stopWatching = watchState(
    () => state.runs.get(run.id)?.best_update,
    (bestUpdate) => {
      policyRow.hidden = bestUpdate == null;
    },
  );
  const mode = createSegmentedControl({
    label: "Action selection",
    help: "Deterministic takes the most probable action; stochastic samples one, as in training.",
    choices: [
      ["deterministic", "Deterministic"],
      ["stochastic", "Stochastic"],
    ],
    value: "deterministic",
    onChange(choice) {
      greedy = choice === "deterministic";
    },
  });
  // The promise is not returned, so that the button can start another episode at any time.
  const play = createButton("Play", () => void playEpisode(), {
    icon: "play",
    small: true,
    help: "Plays one episode with the selected policy. The run is not changed.",
  });
  container.append(
    createCard(
      { title: "Policy playback", actions: [cancel, play] },
      createElement(
        "div",
        { class: "playback" },
        episodePlayer.element,
        progressBar.element,
        status,
        policyRow,
        createElement(
          "div",
          { class: "playback-row" },
          mode.element,
          createElement(
            "label",
            { title: "Seeds the initial state and action sampling." },
            "Seed",
            seed,
          ),
        ),
        evaluation.elements,
      ),
    ),
  );
  return () => {
    stopWatching();
    evaluation.dispose();
    playbackController.abort();
    episodePlayer.dispose();
  };
}
