import { createElement, setChildren } from "../core/dom.js";
import { getCurrentRun, getSelectedRuns, setState, state, watchState } from "../core/store.js";
import { listProjects } from "./project-field.js";

/**
 * Makes `project` current, and drops the open run and the selected runs that are outside it.
 * @param {string | null} project Null lists every run.
 */
function switchProject(project) {
  /** @param {Run | undefined} run */
  const isListed = (run) => project === null || run?.project === project;
  setState({
    project,
    selectedRunIds: getSelectedRuns()
      .filter(isListed)
      .map((run) => run.id),
    ...(!isListed(getCurrentRun()) && { runId: null, at: null }),
  });
}

/** Creates the select of the current project. It is hidden while there is no project. */
export function createProjectSwitcher() {
  const element = createElement("select", {
    class: "project-switcher",
    "aria-label": "Current project",
    onchange: () => switchProject(element.value || null),
  });
  let renderedKey = "";
  watchState(
    () => [state.runs, state.project],
    () => {
      const projects = listProjects();
      const key = JSON.stringify(projects);
      if (key !== renderedKey) {
        renderedKey = key;
        const options = projects.map((value) => createElement("option", { value }, value));
        setChildren(element, createElement("option", { value: "" }, "All projects"), options);
        element.hidden = !projects.length;
      }
      if (element.value !== (state.project ?? "")) element.value = state.project ?? "";
    },
  );
  return element;
}
