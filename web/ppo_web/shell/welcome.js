import { showCreatedRun } from "../commands/run-commands.js";
import { getJson, postJson } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { state } from "../core/store.js";
import { openNewRunDialog } from "../forms/new-run-dialog.js";
import { createEmptyState, createNotice } from "../ui/card.js";
import { createButton } from "../ui/controls.js";

/** Creates the screen shown when there are no runs. */
export function createWelcomeScreen() {
  if (state.isReadOnly)
    return createEmptyState("No runs yet", "Runs appear here as soon as they start.");
  const element = createEmptyState(
    "Watch PPO learn, and tune it as it does",
    "There are no runs yet. The demo trains CartPole slowly enough to drag the clip range and see the probability ratios respond.",
    createButton("Start the demo", async () => showCreatedRun(await postJson("/api/demo")), {
      kind: "primary",
      icon: "play",
    }),
    createButton("Set up a run", () => openNewRunDialog()),
  );
  element.prepend(createElement("img", { src: "./icon.svg", alt: "", width: 56, height: 56 }));
  void appendImportProblem(element);
  return element;
}

/**
 * Says how to register an environment, if no `--import` does.
 * @param {HTMLElement} element The welcome screen.
 */
async function appendImportProblem(element) {
  /** @type {Api["ImportSummary"][]} */
  const imports = await getJson("/api/code/imports");
  if (imports.length && imports.every(({ problem }) => problem))
    element.append(
      createNotice("warning", createElement("p", { class: "import-problem" }, imports[0].problem)),
    );
}
