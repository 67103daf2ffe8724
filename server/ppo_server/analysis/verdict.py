"""Whether one group outperforms another, reported only with enough independent seeds."""

from collections.abc import Iterator, Mapping
from math import inf

from ppo_server.analysis.estimates import estimate_improvement_probability
from ppo_server.analysis.groups import Group, find_split_update
from ppo_server.analysis.ranking import explain_incomparable, get_score_sign
from ppo_server.schemas.comparison import Estimate, Verdict
from ppo_server.schemas.metrics import MetricInfo
from ppo_server.schemas.runs import Run

MIN_SEEDS = 5


def explain_no_value(metric: MetricInfo) -> str:
    """Returns a clause that says why a finished run has no value of `metric`."""
    is_per_episode = metric.key in ("episode_return", "episode_length")
    return "no episode ended" if is_per_episode else f"{metric.key} was not recorded"


def get_usable_runs(group: Group, split: int) -> list[Run]:
    """Independent runs that have a result or may yet get one."""
    runs = group.get_independent_runs(split)
    return [run for run in runs if run.diverged or run.status not in ("stopped", "failed")]


def compute_verdict(
    first: Group,
    second: Group,
    labels: Mapping[str, str],
    final_values: Mapping[str, float],
    metric: MetricInfo,
) -> Verdict:
    """Decides whether either group's final values of `metric` are significantly better.

    Args:
        first: The group whose probability of improvement is reported.
        second: The group that it is compared with.
        labels: Each group's label, by group id.
        final_values: Each finished run's final value, by run id.
        metric: What is judged, and in which direction.
    """
    pair, ids = (first, second), {"first": first.id, "second": second.id}
    reason = explain_incomparable(first, second, metric)
    if reason or first.experiment.env is None:
        text = f"No verdict on these groups: {reason or 'their environment is not known'}."
        return Verdict(**ids, outcome="not_comparable", conclusion=text)

    split = find_split_update(pair)
    seeds = [get_usable_runs(group, split) for group in pair]
    if missing := sum(max(MIN_SEEDS - len(runs), 0) for runs in seeds):
        text = (
            f"Too few seeds: {len(seeds[0])} against {len(seeds[1])} that are independent and "
            f"can finish. A verdict needs {MIN_SEEDS} in each group."
        )
        return Verdict(**ids, outcome="too_few_seeds", conclusion=text, missing_seeds=missing)

    # Judging as runs come in would favour the quick ones, and inflate the false positive rate.
    runs = seeds[0] + seeds[1]
    if unfinished_count := sum(run.status not in ("finished", "failed") for run in runs):
        text = f"No verdict yet: {unfinished_count} of these {len(runs)} runs must still finish."
        return Verdict(**ids, outcome="unfinished", conclusion=text)
    if no_value_count := sum(not run.diverged and run.id not in final_values for run in runs):
        text = (
            f"No verdict: {explain_no_value(metric)} in {no_value_count} of these {len(runs)} runs."
        )
        return Verdict(**ids, outcome="not_comparable", conclusion=text)

    # Leaving out the runs that diverged would bias the result towards their settings.
    scores = {run_id: get_score_sign(metric) * value for run_id, value in final_values.items()}
    results = ([scores.get(run.id, -inf) for run in runs] for runs in seeds)
    value, low, high = estimate_improvement_probability(*results)
    probability = Estimate(value=value, low=low, high=high)
    complement = Estimate(value=1 - value, low=1 - high, high=1 - low)
    leader, other = pair if value >= 0.5 else pair[::-1]
    criterion = "" if metric.key == "episode_return" else f" on {metric.key}"
    criterion += " (lower is better)" if metric.direction == "minimize" else ""
    verdict = Verdict(
        **ids,
        outcome="no_clear_difference",
        conclusion=f"No clear difference{criterion}: chance alone could explain the gap. "
        "More seeds may show one.",
        probability=probability,
        leader=leader.id,
        leader_probability=probability if leader is first else complement,
    )
    if low > 0.5 or high < 0.5:
        verdict.outcome = "first" if leader is first else "second"
        verdict.conclusion = f"“{labels[leader.id]}” beats “{labels[other.id]}”{criterion}."
    elif len({scores.get(run.id) for run in runs}) == 1:
        verdict.conclusion = f"No difference{criterion}: all {len(runs)} runs have the same result."
    verdict.caveats = list(_iterate_caveats(pair, split, runs, metric))
    return verdict


def _iterate_caveats(
    pair: tuple[Group, Group], split: int, counted: list[Run], metric: MetricInfo
) -> Iterator[str]:
    if split > 1:
        yield f"This holds from update {split} of their shared past."
    if pair[0].experiment.task_key != pair[1].experiment.task_key:
        yield (
            "Their environments differ in arguments or code: "
            f"check that {metric.key} measures the same in both."
        )
    if diverged_count := sum(run.diverged for run in counted):
        yield f"Diverged, and ranked last: {diverged_count}."
    independent_count = sum(len(group.get_independent_runs(split)) for group in pair)
    if excluded_count := independent_count - len(counted):
        yield f"Stopped or failed for another reason, and left out: {excluded_count}."
