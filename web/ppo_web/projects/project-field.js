import { createElement, generateId } from "../core/dom.js";
import { state } from "../core/store.js";
import { createField } from "../ui/controls.js";

/** Returns the sorted names of the projects that have runs, and of the current one. */
export function listProjects() {
  const projects = new Set([state.project, ...state.runs.values().map((run) => run.project)]);
  return [...projects].filter((name) => name !== null).sort((a, b) => a.localeCompare(b));
}

/**
 * Creates a text field for a new or an existing project.
 * @param {string | null} [project] The initial value; by default the current project.
 */
export function createProjectField(project = state.project) {
  const options = listProjects().map((value) => createElement("option", { value }));
  const list = createElement("datalist", { id: generateId() }, options);
  const attributes = { value: project, list: list.id, placeholder: "None", autocomplete: "off" };
  const input = createElement("input", attributes);
  const { element } = createField("Project", input);
  element.append(list);
  return { element, read: () => input.value.trim() || null };
}
