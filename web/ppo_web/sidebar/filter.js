import { createElement, setChildren } from "../core/dom.js";
import { getProjectRuns, state, watchState } from "../core/store.js";

/** @type {Record<string, (run: Run) => string[]>} */
const FACETS = {
  Status: (run) => [run.status],
  Environment: (run) => (run.env ? [run.env] : []),
  Tag: (run) => run.tags,
};

/**
 * Creates a search input and a filter by status, environment or tag.
 * @param {() => void} onChange Called after each change by the user.
 */
export function createRunFilter(onChange) {
  const search = createElement("input", {
    type: "search",
    placeholder: "Search names, tags, notes",
    "aria-label": "Search runs",
    oninput: onChange,
  });
  const facetSelect = createElement("select", { "aria-label": "Filter runs", onchange: onChange });
  /** @type {(run: Run) => string[]} */
  const getFacets = (run) =>
    Object.entries(FACETS).flatMap(([facet, values]) =>
      values(run).map((value) => `${facet}:${value}`),
    );

  let renderedKey = "";
  watchState(
    () => [state.runs, state.project],
    () => {
      const runs = getProjectRuns();
      const distinctValues = Object.entries(FACETS).flatMap(([facet, values]) =>
        [...new Set(runs.flatMap(values))].map((value) => `${facet}:${value}`),
      );
      // The selected option remains after its last matching run is gone.
      const facetValues = [...new Set([...distinctValues, facetSelect.value])]
        .filter(Boolean)
        .sort();
      if (renderedKey === JSON.stringify(facetValues)) return;
      renderedKey = JSON.stringify(facetValues);
      const selected = facetSelect.value;
      /** @param {string} facet */
      const createOptions = (facet) =>
        facetValues
          .filter((value) => value.startsWith(facet))
          .map((value) =>
            createElement(
              "option",
              { value, selected: value === selected },
              value.slice(facet.length + 1),
            ),
          );
      const groups = Object.keys(FACETS).map((label) =>
        createElement("optgroup", { label }, createOptions(label)),
      );
      setChildren(
        facetSelect,
        createElement("option", { value: "" }, "No filter"),
        groups.filter((group) => group.firstChild),
      );
    },
  );

  /** @param {Run} run */
  const matchesFilter = (run) => {
    if (facetSelect.value && !getFacets(run).includes(facetSelect.value)) return false;
    if (!search.value) return true;
    const text = [run.name, run.env, run.notes, ...run.tags].join(" ").toLowerCase();
    return search.value
      .toLowerCase()
      .split(/\s+/)
      .every((word) => text.includes(word));
  };
  return { search, facetSelect, matches: matchesFilter };
}
