// Derived properties of a run, shared by several views.

import { state } from "./store.js";

/**
 * Whether the run is queued or training.
 * @param {Run} run
 */
export function isActive(run) {
  return ["queued", "running", "pausing"].includes(run.status);
}

/**
 * Whether the run has finished, stopped or failed.
 * @param {Run} run
 */
export function hasEnded(run) {
  return ["finished", "stopped", "failed"].includes(run.status);
}

/**
 * Whether anything trains or trained the run here, so that it has commands and settings to show.
 * @param {Pick<Run, "driver">} run
 */
export function hasTrainer({ driver }) {
  return driver === "managed" || driver === "attached";
}

/**
 * Whether the server currently accepts a command for a run.
 * @param {Run} run
 * @param {Run["allowed_commands"][number]} command The command's name.
 */
export function allowsCommand(run, command) {
  return run.allowed_commands.includes(command);
}

/**
 * Returns the message for a setting or metric that the run does not use, or null if it does.
 * @param {Run} run
 * @param {string} name A declared setting or metric.
 */
export function getUnusedReason({ config, used_settings, used_metrics }, name) {
  if (used_settings.includes(name) || used_metrics.includes(name)) return null;
  return config
    ? `Does not apply to the ${config.estimator} estimator with the ${config.objective} objective.`
    : "This run does not report it.";
}

/**
 * Returns the message for a run without probability ratios, or null if it has them.
 * @param {Run} run
 */
export function getNoRatiosReason(run) {
  if (run.driver === "imported") return "An imported run has no samples.";
  const reason = getUnusedReason(run, "approx_kl");
  return reason && run.config ? `${reason} With one step on each batch, every ratio is 1.` : reason;
}

/**
 * Returns the keys of the run's scalars that are neither declared metrics nor settings.
 * @param {Run} run
 */
export function getUndeclaredMetrics(run) {
  const { metrics, settings } = state.declarations;
  return run.metric_keys.filter(
    (key) => !Object.hasOwn(metrics, key) && !Object.hasOwn(settings, key),
  );
}

/**
 * Whether the run trains a value function.
 * @param {Run} run
 */
export function hasCritic(run) {
  return run.used_metrics.includes("value_loss");
}

/**
 * Whether a setting follows its initial schedule, which any applied or pending retune replaces.
 * @param {Run} run
 * @param {string} name A retunable setting.
 */
export function isScheduled(run, name) {
  /** @type {Record<string, unknown>} */
  const settings = run.config ?? run.external_settings;
  return (
    typeof settings[name] === "string" &&
    !isPending(run, name) &&
    !run.journal_outline?.retuned_settings.includes(name) &&
    !run.journal.some((entry) => entry.from_update <= run.update && name in entry.changes)
  );
}

/**
 * Whether a setting's current value has not been applied yet. A recipe's future entries are ignored.
 * @param {Run} run
 * @param {string} name A retunable setting.
 */
export function isPending(run, name) {
  return run.journal.some(
    (entry) => entry.from_update > run.update && entry.changes[name] === run.current[name],
  );
}

/**
 * Whether a journal entry changes a setting other than `total_timesteps`.
 * @param {Run["journal"][number]} entry
 */
export function altersTraining({ changes }) {
  return Object.keys(changes).some((name) => name !== "total_timesteps");
}

/**
 * Returns the value that a numeric setting has in the run's next update; null if it has none.
 * @param {Run} run
 * @param {string} name The setting's name.
 */
export function getCurrentNumber(run, name) {
  const value = run.current[name];
  return typeof value === "number" ? value : null;
}
