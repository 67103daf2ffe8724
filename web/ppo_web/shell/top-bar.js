import { createTimeControls } from "../charts/time-axis.js";
import { toggleTheme } from "../core/colors.js";
import { createElement } from "../core/dom.js";
import { getCurrentRun, openView, state, watchState } from "../core/store.js";
import { buildUrl, isViewAvailable } from "../core/url-state.js";
import { createButton } from "../ui/controls.js";
import { createLink } from "../ui/link.js";

const TABS = /** @type {const} */ ([
  ["live", "Live", "Watch and tune one run as it trains."],
  ["inspect", "Inspect", "Trace one update, sample by sample."],
  ["compare", "Compare", "Overlay the selected runs."],
  ["runs", "Table", "Sort, filter and group every run, and find past sweeps."],
  ["learn", "Learn", "From REINFORCE to PPO, with live experiments."],
]);

/** Creates the tabs and global controls. */
export function createTopBar() {
  const selectionCount = createElement("span", { class: "tag", "aria-hidden": "true" });
  const tabs = TABS.map(([view, label, title]) =>
    createLink(
      { title, hidden: !isViewAvailable(view) },
      () => openView(view),
      label,
      view === "compare" && selectionCount,
    ),
  );
  watchState(buildUrl, () => {
    for (const [index, [view]] of TABS.entries()) {
      tabs[index].href = buildUrl({ view, params: {} });
      tabs[index].ariaCurrent = view === state.view ? "page" : null;
    }
    selectionCount.textContent = `${state.selectedRunIds.length}`;
    selectionCount.hidden = !state.selectedRunIds.length;
  });
  watchState(
    () => [state.view, getCurrentRun()?.name],
    () => {
      const tab = TABS.find(([view]) => view === state.view)?.[1];
      document.title = `${(state.view === "live" && getCurrentRun()?.name) || tab} · PPO Scope`;
    },
  );
  const theme = createButton("Switch between light and dark", toggleTheme, {
    icon: "theme",
    iconOnly: true,
    kind: "quiet",
  });
  const openShareDialog = async () => (await import("./share-dialog.js")).openShareDialog();
  const access = state.isReadOnly
    ? createElement("span", { class: "tag", title: "This link can only watch." }, "Read-only")
    : createButton("Share a read-only link", openShareDialog, {
        icon: "link",
        iconOnly: true,
        kind: "quiet",
      });
  const time = createTimeControls().element;
  watchState(
    () => state.view === "live" && Boolean(getCurrentRun()),
    (hasTimeCharts) => time.toggleAttribute("hidden", !hasTimeCharts),
  );
  return createElement(
    "div",
    { class: "top-bar" },
    createDrawerButton(),
    createElement("nav", { "aria-label": "Views" }, tabs),
    time,
    access,
    theme,
  );
}

/** Creates the button that toggles the sidebar drawer in narrow viewports. */
function createDrawerButton() {
  /** @param {boolean} open */
  const setOpen = (open) => {
    document.body.classList.toggle("drawer-open", open);
    toggleButton.ariaExpanded = `${open}`;
    if (open) document.querySelector("#sidebar")?.querySelector("button")?.focus();
  };
  const toggleButton = createButton("Runs", () => setOpen(toggleButton.ariaExpanded !== "true"), {
    icon: "list",
  });
  toggleButton.classList.add("drawer-button");
  watchState(
    () => [state.view, state.runId],
    () => setOpen(false),
  );
  addEventListener("keydown", ({ key }) => key === "Escape" && setOpen(false));
  addEventListener("click", ({ target }) => target === document.body && setOpen(false));
  return toggleButton;
}
