// Says why a run that PPO Scope does not train lacks some commands and panels.

import { createElement } from "../core/dom.js";
import { createCard } from "../ui/card.js";

const NOTES = {
  damaged: {
    title: "Damaged run",
    text: "Without its settings and journal, its policy cannot be replayed. It can be charted, compared, exported and deleted.",
  },
  attached: {
    title: "Attached run",
    text: "Your script trains this run and keeps its weights and environment. Forks, more steps, pacing, playback, evaluation and policy export need those, so they are not offered.",
  },
  imported: {
    title: "Imported run",
    text: "This run is a history of numbers, with no weights, samples or training process. Ratio and advantage histograms need samples, and only the metrics in its log have charts. It can be compared and exported, but not controlled, inspected or played back.",
  },
};

/**
 * Creates the card that explains a run's driver; null for a managed run.
 * @param {Run} run
 */
export function createDriverNote({ driver }) {
  if (driver === "managed") return null;
  const { title, text } = NOTES[driver];
  return createCard({ title }, createElement("p", { class: "card-description" }, text));
}
