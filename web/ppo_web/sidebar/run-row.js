import { getRunColor } from "../core/colors.js";
import { createElement, createSvgElement, setText } from "../core/dom.js";
import { formatCompact, formatNumber, isConstantRange } from "../core/format.js";
import { showRun, state } from "../core/store.js";
import { createLink } from "../ui/link.js";
import { setRunsSelected } from "./bulk-actions.js";

const MAX_INDENT = 4;

/**
 * Creates a row of the run list.
 * @param {Run} initialRun The run at mount time.
 */
export function createRunRow(initialRun) {
  const { id } = initialRun;
  const onchange = () => setRunsSelected([id], selectionCheckbox.checked);
  const selectionCheckbox = createElement("input", {
    type: "checkbox",
    title: "Select for Compare or bulk actions.",
    onchange,
  });
  const name = createElement("span", { class: "run-row-name" });
  const status = createElement("span");
  const detail = createElement("span", { class: "truncate" });
  const curve = createSvgElement("polyline");
  const lastReturn = createElement("span", {
    class: "run-row-return",
    title: "Its recent mean return.",
  });
  const runLink = createLink(
    { href: `?run=${id}` },
    () => showRun(id),
    name,
    lastReturn,
    createElement("span", { class: "run-row-detail" }, status, detail),
    createSvgElement(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
      curve,
    ),
  );
  const element = createElement(
    "li",
    { class: "run-row", style: `--run:${getRunColor(initialRun)}` },
    selectionCheckbox,
    runLink,
  );
  /** @type {Run | undefined} */
  let renderedRun;

  /** @type {(run: Run, depth: number, isSelected: boolean) => void} */
  const updateRow = (run, depth, isSelected) => {
    selectionCheckbox.checked = isSelected;
    element.classList.toggle("fork", depth > 0);
    element.style.setProperty("--depth", `${Math.min(depth, MAX_INDENT)}`);
    const current = id === state.runId && (state.view === "live" || state.view === "inspect");
    if (current !== Boolean(runLink.ariaCurrent)) runLink.ariaCurrent = current ? "true" : null;
    if (run === renderedRun) return;
    renderedRun = run;
    selectionCheckbox.ariaLabel = `Select ${run.name}`;
    runLink.title = [run.name, run.env, run.tags.join(", ")].filter(Boolean).join("\n");
    setText(name, run.name);
    setText(status, run.status);
    status.className = `run-row-status ${run.status}`;
    const origin =
      run.forked_at === null
        ? run.init_from && `weights of ${run.init_from.update || run.init_from.name}`
        : `from ${run.forked_at}`;
    setText(detail, run.damage ? "damaged" : (origin ?? `${formatCompact(run.timesteps)} steps`));
    detail.classList.toggle("run-row-damaged", run.damage !== null);
    setText(lastReturn, run.sparkline.length ? formatNumber(run.sparkline.at(-1)) : "");
    curve.setAttribute("points", formatSparklinePoints(run.sparkline));
  };
  return { element, update: updateRow };
}

/** @param {number[]} values */
function formatSparklinePoints(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  /** @param {number} value */
  const scaleY = (value) => (!isConstantRange(low, high) ? (high - value) / (high - low) : 0.5);
  return values
    .map((value, index) => `${index / (values.length - 1 || 1)},${scaleY(value)}`)
    .join(" ");
}
