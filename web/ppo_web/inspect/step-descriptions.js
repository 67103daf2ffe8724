// The text of each of the six update steps, for any method. All values come from the server.

import {
  formatExactDecimal,
  formatOperand,
  formatPreciseDecimal,
  formatRatio,
} from "../core/decimals.js";
import { formatCount, formatNumber, formatPercent, formatPlural } from "../core/format.js";

/**
 * @typedef {object} StepText
 * @property {string} title
 * @property {string} description
 * @property {string} [symbol] Undefined if the method skips the step.
 * @property {string} [formula]
 * @property {string} [substituted] The formula with one sample's values substituted.
 * @property {string} [result]
 * @property {string} [note]
 * @property {boolean} [zeroGradient]
 */

/** @typedef {(steps: Api["SixSteps"], row: Api["SampleRow"]) => StepText} Describe */

/** @param {number} setting */
const formatHyperparameter = (setting) => formatNumber(setting, 6);

/** @type {Describe} */
function describeTdError({ method }, row) {
  const title = "TD error";
  if (method.estimator !== "gae") {
    return {
      title,
      description: `The ${method.estimator} estimator uses Monte Carlo returns, not TD errors.`,
    };
  }
  return {
    title,
    description: "The one-step return minus the value estimate.",
    symbol: "δ",
    formula: "R + γ V′ − V",
    substituted: `${formatExactDecimal(row.reward)} + ${formatHyperparameter(method.gamma)} × ${formatOperand(row.next_value)} − ${formatOperand(row.value)}`,
    result: formatPreciseDecimal(row.td_error),
    note: "V′ is the next state's value: 0 after a termination.",
  };
}

/** @type {Describe} */
function describeAdvantage({ method }, row) {
  const shared = { symbol: "A", result: formatPreciseDecimal(row.advantage) };
  const [gamma, next] = [formatHyperparameter(method.gamma), formatOperand(row.next_advantage)];
  const target = `Value target A + V = ${formatPreciseDecimal(row.value_target)}.`;
  switch (method.estimator) {
    case "trajectory":
      return {
        ...shared,
        title: "Episode return",
        description: "Every step of an episode gets the same weight: its discounted return.",
        formula: "R₀ + γ R₁ + γ² R₂ + …",
      };
    case "reward_to_go":
      return {
        ...shared,
        title: "Reward-to-go",
        description: "The discounted rewards from this step to the episode's end.",
        formula: "R + γ A′",
        substituted: `${formatExactDecimal(row.reward)} + ${gamma} × ${next}`,
        note: "A′ is the next step's: 0 at the end.",
      };
    case "baseline":
      return {
        ...shared,
        title: "Advantage",
        description: "The reward-to-go G minus the value estimate.",
        formula: "G − V",
        substituted: `${formatExactDecimal(row.value_target)} − ${formatOperand(row.value)}`,
      };
    case "gae":
      return {
        ...shared,
        title: "GAE advantage",
        description: "The exponentially weighted sum of TD errors.",
        formula: "δ + γ λ A′",
        substituted: `${formatExactDecimal(row.td_error)} + ${gamma} × ${formatHyperparameter(method.gae_lambda)} × ${next}`,
        note: `A′ is the next step's, or 0. ${target}`,
      };
  }
}

/** @type {Describe} */
function describeNormalization({ method, mean, std, samples }, row) {
  const title = "Normalization";
  if (!method.normalize_advantage)
    return { title, description: "This run does not normalize advantages, so Â is A." };
  if (samples === 1 || (std === 0 && row.normalized !== 0))
    return { title, description: "A minibatch of one sample is not normalized, so Â is A." };
  return {
    title,
    description: "Standardizes each minibatch's advantages.",
    symbol: "Â",
    formula: "(A − mean) / std",
    substituted: `(${formatExactDecimal(row.advantage)} − ${formatOperand(mean)}) / ${formatExactDecimal(std)}`,
    result: formatPreciseDecimal(row.normalized),
    note:
      row.normalized === 0
        ? "A zero advantage gives no gradient."
        : `The gradient makes this action ${row.normalized > 0 ? "more" : "less"} likely.`,
  };
}

/** @type {Describe} */
function describeRatio({ method, approx_kl }, row) {
  const title = "Ratio";
  if (method.objective === "log_prob") {
    return {
      title,
      description: "The log_prob objective takes a single step, so every ratio is 1.",
    };
  }
  return {
    title,
    description: "The action's probability now, over its old one.",
    symbol: "r",
    formula: "exp(new log π − old log π)",
    substituted: `exp(${formatExactDecimal(row.new_log_prob)} − ${formatOperand(row.old_log_prob)})`,
    result: formatRatio(row.ratio),
    note: `Approximate KL over all samples: ${formatPreciseDecimal(approx_kl)}.`,
  };
}

/** @type {Describe} */
function describeSurrogateTerm(steps, row) {
  const { method, outside_band, samples } = steps;
  const shared = { symbol: "L", result: formatPreciseDecimal(row.term) };
  const weight = formatOperand(row.normalized);
  const product = `${formatExactDecimal(row.ratio)} × ${weight}`;
  switch (method.objective) {
    case "log_prob":
      return {
        ...shared,
        title: "Weighted log-probability",
        description: "Its gradient is the policy gradient; nothing is clipped.",
        formula: "log π × Â",
        substituted: `${formatExactDecimal(row.new_log_prob)} × ${weight}`,
      };
    case "unclipped":
      return {
        ...shared,
        title: "Surrogate term",
        description: "The ratio is unconstrained; nothing is clipped.",
        formula: "r Â",
        substituted: product,
      };
    case "kl_penalty":
      return {
        ...shared,
        title: "Penalized term",
        description: "A KL penalty with coefficient β; nothing is clipped.",
        formula: "r Â − β (r − 1 − log r)",
        substituted: `${product} − ${formatHyperparameter(method.kl_coef)} × (${formatExactDecimal(row.ratio)} − 1 − log ${formatExactDecimal(row.ratio)})`,
      };
    case "clipped":
      return {
        ...shared,
        title: "Clipping",
        description: `The minimum of two terms. Clip fraction: ${formatCount(outside_band)} of ${formatCount(samples)}, ${formatPercent(outside_band / samples)}.`,
        formula: "min(r Â, clip(r, 1 − ε, 1 + ε) Â)",
        substituted: `min(${product}, ${formatExactDecimal(row.clipped_ratio)} × ${weight})`,
        note: describeClipping(row),
        zeroGradient: row.zero_gradient,
      };
  }
}

/** @param {Api["SampleRow"]} row */
function describeClipping({ zero_gradient, outside_band }) {
  if (zero_gradient) return "The clipped term is the minimum: zero gradient.";
  return outside_band
    ? "Outside the clip range, but the unclipped term is the minimum."
    : "Inside the clip range: the gradient flows.";
}

/** @type {Describe} */
function describeObjective({ method, samples, objective, unclipped_objective }) {
  const isConstrained = method.objective === "clipped" || method.objective === "kl_penalty";
  const constraint = method.objective === "clipped" ? "clip" : "penalty";
  return {
    title: "Objective",
    description: "The maximized quantity: the negative policy loss.",
    symbol: "mean L",
    formula: `ΣL / ${formatPlural(samples, "sample")}`,
    result: formatPreciseDecimal(objective),
    note: isConstrained
      ? `Without the ${constraint} it would be ${formatPreciseDecimal(unclipped_objective)}.`
      : undefined,
  };
}

export const STEP_DESCRIBERS = [
  describeTdError,
  describeAdvantage,
  describeNormalization,
  describeRatio,
  describeSurrogateTerm,
  describeObjective,
];
