// The filter's text field, which completes column names and values. The server parses the text.

import { createElement, generateId, setChildren } from "../core/dom.js";
import { getProjectRuns, setParams, state, watchState } from "../core/store.js";

const TYPING_DELAY_MS = 200;
const MAX_SUGGESTIONS = 30;

/** @type {Record<string, (run: Run) => (string | null)[]>} */
const SUGGESTED_VALUES = {
  status: (run) => [run.status],
  tag: (run) => run.tags,
  env: (run) => [run.env],
  project: (run) => [run.project],
  driver: (run) => [run.driver],
};

/**
 * Quotes a key or a value unless it is one plain word.
 * @param {string} text
 */
export function quoteTerm(text) {
  if (/^[\p{L}\p{N}_./-]+$/u.test(text)) return text;
  return text.includes('"') ? `'${text}'` : `"${text}"`;
}

/**
 * Returns `text` with each completion of its last word.
 * @param {string} text
 * @param {Api["TableColumn"][]} columns
 */
function listCompletions(text, columns) {
  const [, key, word = ""] = text.match(/(?:(\S+?)\s*!?[=<>~]+\s*(?:\S*\|)?)?([^\s=<>~|]*)$/) ?? [];
  const getValues = Object.hasOwn(SUGGESTED_VALUES, key) ? SUGGESTED_VALUES[key] : () => [];
  const candidates = key ? getProjectRuns().flatMap(getValues) : columns.map(({ key }) => key);
  return [...new Set(candidates)]
    .filter((item) => item !== null)
    .filter((item) => item !== word && item.toLowerCase().startsWith(word.toLowerCase()))
    .slice(0, MAX_SUGGESTIONS)
    .map((item) => text.slice(0, text.length - word.length) + quoteTerm(item));
}

/**
 * Creates the field, bound to the `filter` URL parameter.
 * @param {() => Api["TableColumn"][]} getColumns Returns the columns that a condition may name.
 */
export function createFilterInput(getColumns) {
  const suggestions = createElement("datalist", { id: generateId() });
  const error = createElement("p", { class: "field-error", id: generateId(), role: "alert" });
  let timer = 0;
  const suggestCompletions = () =>
    setChildren(
      suggestions,
      listCompletions(input.value, getColumns()).map((value) => createElement("option", { value })),
    );
  const input = createElement("input", {
    type: "search",
    class: "run-table-filter",
    placeholder: "Filter: success_rate > 0.8  tag = baseline  status != failed",
    title:
      "Operators: = != > >= < <= and ~ (contains). Use | between alternatives. Other words search names, tags and notes.",
    "aria-label": "Filter the table",
    "aria-describedby": error.id,
    list: suggestions.id,
    autocomplete: "off",
    spellcheck: "false",
    onfocus: suggestCompletions,
    oninput() {
      suggestCompletions();
      clearTimeout(timer);
      timer = setTimeout(() => setParams({ filter: input.value || null }), TYPING_DELAY_MS);
    },
  });
  const stopWatching = watchState(
    () => state.params.filter ?? "",
    (text) => {
      if (text !== input.value) input.value = text;
    },
  );
  return {
    input,
    suggestions,
    error,
    /** @param {string} message Empty if the filter is valid. */
    setError(message) {
      error.textContent = message;
      input.ariaInvalid = message ? "true" : null;
    },
    dispose() {
      clearTimeout(timer);
      stopWatching();
    },
  };
}
