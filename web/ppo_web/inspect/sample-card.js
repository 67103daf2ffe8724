// The selected sample: its observation, its action and its position in the episode.

import { getRunColor, getThemeToken } from "../core/colors.js";
import { createElement, setChildren } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { hasCritic } from "../core/runs.js";
import { createChartCard, createSwatch } from "../ui/card.js";

const EPISODE_END_TEXTS = {
  terminated: "terminates after step",
  truncated: "is truncated after step",
  continues: "continues beyond this rollout after step",
};

/**
 * Creates the selected sample's card.
 * @param {Run} run
 */
export function createSampleCard(run) {
  const showsValues = hasCritic(run);
  const chart = createChartCard({
    title: "Selected sample",
    description: "Its observation, its action and its position in the episode.",
  });
  const details = createElement("dl", { class: "sample-details", tabindex: 0 });
  const images = createElement("div", { class: "sample-images" });
  const legend = createElement(
    "p",
    { class: "row hint" },
    createSwatch(getRunColor(run), "advantage"),
    showsValues && createSwatch("var(--muted)", "value"),
    createSwatch("var(--line-strong)", "reward"),
  );
  chart.element.querySelector(".chart-body")?.before(images, details, legend);
  chart.element.classList.add("sample-card");
  return {
    element: chart.element,
    dispose: chart.dispose,
    /** @param {Api["Inspection"]} inspection */
    show({ sample }) {
      const { row, episode, step, environment, minibatch, raw_reward } = sample;
      const scaled = raw_reward === row.reward ? "" : `, scaled to ${formatNumber(row.reward, 4)}`;
      const lines = [
        ["minibatch", `${minibatch}`],
        [
          "episode",
          `step ${formatCount(step)} in environment ${environment}; it ${EPISODE_END_TEXTS[episode.ending]} ${formatCount(episode.last_step)}`,
        ],
        ["reward", `${formatNumber(raw_reward, 4)}${scaled}`],
        ...[...sample.action, ...sample.legal_actions, ...sample.observation]
          .filter((part) => !part.frames.length)
          .map((part) => [part.name, formatValues(part)]),
      ];
      setChildren(images, sample.observation.filter((part) => part.frames.length).map(createImage));
      chart.setReadout(`#${row.index}`);
      setChildren(
        details,
        lines.flatMap(([name, text]) => [
          createElement("dt", {}, name),
          createElement("dd", {}, text),
        ]),
      );
      chart.draw(() => buildEpisodeFigure(sample, getRunColor(run), showsValues));
    },
  };
}

/** @param {Api["Part"]} part */
function createImage({ name, frames }) {
  const caption = frames.length > 1 ? `${name}: ${frames.length} frames, oldest first` : name;
  return createElement(
    "figure",
    {},
    createElement(
      "div",
      {},
      frames.map((src, index) => createElement("img", { src, alt: `${name}, frame ${index + 1}` })),
    ),
    createElement("figcaption", { class: "hint" }, caption),
  );
}

/** @param {Api["Part"]} part */
function formatValues({ values, size }) {
  const suffix = size > values.length ? `, and ${formatCount(size - values.length)} more` : "";
  return (
    values.map((value) => (Number.isInteger(value) ? value : formatNumber(value))).join(", ") +
    suffix
  );
}

/**
 * @param {Api["Sample"]} sample
 * @param {string} color
 * @param {boolean} showsValues
 * @returns {Figure}
 */
function buildEpisodeFigure({ episode, step, row }, color, showsValues) {
  const x = episode.rewards.map((_, offset) => episode.first_step + offset);
  /** @type {(name: string, y: number[], color: string) => Trace} */
  const buildLineTrace = (name, y, color) => ({
    x,
    y,
    mode: x.length > 1 ? "lines" : "markers",
    line: { color, width: 1.5 },
    hovertemplate: `${name} %{y:.3f} at step %{x}<extra></extra>`,
  });
  return {
    data: [
      buildLineTrace("reward", episode.rewards, getThemeToken("line-strong")),
      ...(showsValues ? [buildLineTrace("value", episode.values, getThemeToken("muted"))] : []),
      buildLineTrace("advantage", episode.advantages, color),
      {
        x: [step],
        y: [row.advantage],
        mode: "markers",
        marker: { size: 7, color: getThemeToken("text") },
        hoverinfo: "skip",
      },
    ],
    layout: {
      uirevision: row.index,
      xaxis: { title: { text: "step in the episode" } },
      yaxis: { title: { text: "reward units" } },
      shapes: [
        {
          type: "line",
          x0: step,
          x1: step,
          yref: "paper",
          y0: 0,
          y1: 1,
          line: { color: getThemeToken("text"), width: 1 },
        },
      ],
    },
  };
}
