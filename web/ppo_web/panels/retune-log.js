import { openCodeChangeDialog } from "../code/diff-dialog.js";
import { createElement, setChildren } from "../core/dom.js";
import { formatChanges, formatCount, formatPlural } from "../core/format.js";
import { setState, state, watchState } from "../core/store.js";
import { createCard } from "../ui/card.js";

const MAX_LISTED_ENTRIES = 100;

/** @typedef {{ from: number, createContent: () => Child }} LogEntry */

/**
 * Returns the run's retunes and changes of code, oldest first.
 * @param {Run} run
 * @returns {LogEntry[]}
 */
function getLogEntries(run) {
  const retunes = run.journal.map(({ from_update: from, changes }) => ({
    from,
    createContent: () => formatChanges(changes),
  }));
  const codeChanges = run.code_versions.map(({ from_update: from, version }, index) => ({
    from,
    createContent: () =>
      createElement(
        "button",
        {
          type: "button",
          title: "Show the diff.",
          onclick: () => openCodeChangeDialog(run, index),
        },
        `code changed to ${version}`,
      ),
  }));
  return [...retunes, ...codeChanges.slice(1)].sort((first, second) => first.from - second.from);
}

/**
 * Creates the list of journal entries and changes of code.
 * @param {string} runId
 */
export function createRetuneLog(runId) {
  const list = createElement("ol", { class: "retune-log" });
  const footnote = createElement("p", { class: "hint" });

  /** @type {(entry: LogEntry, run: Run) => HTMLElement} */
  const createEntry = ({ from, createContent }, run) => {
    const pending = from > run.update;
    const inherited = from <= (run.forked_at ?? 0);
    const showButton = createElement(
      "button",
      {
        type: "button",
        disabled: pending,
        title: "Show this update.",
        onclick: () => setState({ at: from }),
      },
      `from ${formatCount(from)}`,
    );
    const note = pending ? "pending" : inherited && "inherited";
    return createElement(
      "li",
      {},
      showButton,
      createElement(
        "span",
        {},
        createContent(),
        note && createElement("em", { class: note }, ` ${note}`),
      ),
    );
  };

  const dispose = watchState(
    () => {
      const run = state.runs.get(runId);
      return [
        JSON.stringify(run?.journal.slice(-MAX_LISTED_ENTRIES)),
        run?.journal.findLastIndex((entry) => entry.from_update <= run.update),
        run?.code_versions.map((entry) => [entry.version, entry.from_update <= run.update]).join(),
      ];
    },
    () => {
      const run = state.runs.get(runId);
      if (!run) return;
      const entries = getLogEntries(run);
      const unlistedCount =
        entries.length - MAX_LISTED_ENTRIES + run.journal_length - run.journal.length;
      setChildren(
        list,
        entries
          .slice(-MAX_LISTED_ENTRIES)
          .reverse()
          .map((entry) => createEntry(entry, run)),
      );
      footnote.textContent = !entries.length
        ? "None yet. Each is listed with the first update that it applies to."
        : unlistedCount > 0
          ? `The recipe also contains ${formatPlural(unlistedCount, "other retune")}.`
          : "";
    },
  );
  return { element: createCard({ title: "Retunes" }, list, footnote), dispose };
}
