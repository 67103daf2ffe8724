// A schedule holds its last value after the run's initial budget, and that value is nearly 0. So
// every form that can add steps shows it.

import { getJson } from "../core/api.js";
import { formatCount, formatNumber } from "../core/format.js";

/**
 * Returns each of a run's schedules with its final value, and a sentence that gives that value.
 * @param {Run} run
 */
export async function fetchScheduleEnds(run) {
  /** @type {Record<string, number>} */
  const finalValues = await getJson(`/api/runs/${run.id}/final-schedule-values`);
  const budget = formatCount(run.config?.total_timesteps ?? 0);
  return Object.entries(finalValues).map(([name, value]) => ({
    name,
    finalValue: formatNumber(value),
    description: `After ${budget} steps, the schedule of ${name} holds at ${formatNumber(value)}.`,
  }));
}

/**
 * Describes the schedules that a fork inherits; empty if there are none.
 * @param {Awaited<ReturnType<typeof fetchScheduleEnds>>} scheduleEnds The parent's.
 * @param {Api["ForkDefaults"]} defaults
 */
export function describeInheritedSchedules(scheduleEnds, { settings }) {
  return scheduleEnds
    .filter(({ name }) => typeof settings[name] === "string")
    .map(({ description }) => description)
    .join(" ");
}
