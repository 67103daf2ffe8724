"""The table of a comparison: a row for each group, the settings that differ, and the verdict."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from math import inf

import numpy as np

from ppo_server.analysis.estimates import compute_center, compute_intervals
from ppo_server.analysis.groups import (
    Group,
    count_setting_values,
    format_group_labels,
    get_seeds,
    group_runs,
)
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.analysis.outcomes import FINAL_FRACTION, CurveSummary, Outcome, OutcomeReader
from ppo_server.analysis.ranking import (
    explain_incomparable,
    get_scale_key,
    get_score_sign,
    rank_groups,
)
from ppo_server.analysis.verdict import compute_verdict, explain_no_value
from ppo_server.errors import NotFoundError
from ppo_server.schemas.charts import Statistic
from ppo_server.schemas.comparison import CompareRequest, Comparison, Estimate, GroupSummary, Member
from ppo_server.schemas.metrics import MetricInfo
from ppo_server.schemas.runs import ACTIVE_STATUSES, Run

THRESHOLD_FRACTION = 0.9
Outcomes = Mapping[str, Outcome]
Pair = tuple[Group, Group]


async def compare_runs(
    reader: OutcomeReader, runs: Sequence[Run], request: CompareRequest
) -> Comparison:
    """Groups `runs` over seeds, and summarises each group with `request.statistic`."""
    metric = describe_metric(request.metric, request.direction)
    outcomes = {}
    for run in runs:
        if run.status == "finished":
            with suppress(NotFoundError):  # Deleted meanwhile.
                outcomes[run.id] = reader.read(run, metric)
            await asyncio.sleep(0)
    groups = group_runs(runs)
    differing = count_setting_values([group.experiment for group in groups])
    thresholds = _compute_default_thresholds(groups, outcomes, request.statistic, metric)
    labels = format_group_labels(groups)
    summaries = []
    for group in groups:
        default = thresholds.get(get_scale_key(group, metric))
        threshold = default if request.threshold is None else request.threshold
        summaries.append(
            _summarize_group(
                group,
                labels[group.id],
                differing,
                outcomes,
                threshold,
                request.statistic,
                metric.is_rate,
            )
        )

    values = {summary.id: summary.final_value.value for summary in summaries if summary.final_value}
    ranked = rank_groups(groups, values, metric)
    ranked_values = [values[group.id] for group in ranked]
    ranks = {group.id: ranked_values.index(values[group.id]) + 1 for group in ranked}
    longest_steps = max((run.timesteps for run in runs), default=0)
    reference = next(iter(ranked or [group for group in groups if group.id in values]), None)
    for group, summary in zip(groups, summaries, strict=True):
        summary.rank = ranks.get(group.id)
        notes = (
            _explain_missing_rank(group, summary, reference, metric),
            _explain_short_curve(group, longest_steps),
        )
        summary.notes = [note for note in notes if note]

    verdict = None
    requested_pair = _find_pair(groups, request.pair)
    if pair := requested_pair or _select_default_pair(groups, ranked, metric):
        final_values = {id: result.curve.final for id, result in outcomes.items() if result.curve}
        verdict = compute_verdict(*pair, labels, final_values, metric)
        if len(ranked) > 2 and not requested_pair:
            verdict.picked = True
            verdict.caveats.append(f"These two were picked as the best of {len(ranked)} groups.")
            if verdict.outcome in ("first", "second"):
                verdict.caveats.append(
                    "Picking favours a lucky group, so confirm it with new seeds."
                )
    return Comparison(metric=metric, groups=summaries, differing=list(differing), verdict=verdict)


def _find_pair(groups: Sequence[Group], run_ids: tuple[str, str] | None) -> Pair | None:
    by_run = {run.id: group for group in groups for run in group.runs}
    first, second = map(by_run.get, run_ids) if run_ids else (None, None)
    return (first, second) if first and second and first is not second else None


def _select_default_pair(
    groups: Sequence[Group], ranked: Sequence[Group], metric: MetricInfo
) -> Pair | None:
    if len(groups) > 2 and ranked:
        return ranked[0], ranked[1]
    fallback = (groups[0], groups[1]) if len(groups) > 1 else None
    pairs = combinations(groups, 2)
    return next((pair for pair in pairs if not explain_incomparable(*pair, metric)), fallback)


def _explain_missing_rank(
    group: Group, summary: GroupSummary, reference: Group | None, metric: MetricInfo
) -> str | None:
    if not summary.finished:
        return "No final value: none of its runs has finished."
    if not summary.final_value:
        return f"No final value: {explain_no_value(metric)} in its finished runs."
    reason = reference and explain_incomparable(group, reference, metric)
    return f"Not ranked against the other groups: {reason}." if reason else None


def _explain_short_curve(group: Group, longest_steps: int) -> str | None:
    run = max(group.runs, key=lambda run: run.timesteps)
    # A run ends on a whole rollout, so equal budgets give slightly different lengths.
    if run.timesteps >= (1 - FINAL_FRACTION) * longest_steps or run.status in ACTIVE_STATUSES:
        return None
    reasons = {"finished": "it finished there", "failed": "it failed", "paused": "it is paused"}
    reason = reasons.get(run.status, "it was stopped")
    if run.status == "finished" and 0 < group.experiment.budget <= run.timesteps:
        reason = "its budget is smaller"
    return f"Its curve ends at {run.timesteps:,} of {longest_steps:,} steps, because {reason}."


def _get_outcomes(group: Group, outcomes: Outcomes) -> list[Outcome]:
    return [outcomes[run.id] for run in group.get_independent_runs() if run.id in outcomes]


def _get_curves(group: Group, outcomes: Outcomes) -> list[CurveSummary]:
    return [outcome.curve for outcome in _get_outcomes(group, outcomes) if outcome.curve]


def _compute_default_thresholds(
    groups: Sequence[Group], outcomes: Outcomes, statistic: Statistic, metric: MetricInfo
) -> dict[str | None, float]:
    """For each scale key, most of the way from where its best group began to where it ended."""
    sign = get_score_sign(metric)
    best: dict[str | None, tuple[float, float]] = {}
    for group in groups:
        if curves := _get_curves(group, outcomes):
            final = sign * compute_center([curve.final for curve in curves], statistic)
            first = sign * compute_center([curve.first for curve in curves], statistic)
            scale_key = get_scale_key(group, metric)
            best[scale_key] = max(best.get(scale_key, (-inf, 0)), (final, first))
    return {
        scale_key: float(f"{sign * (first + THRESHOLD_FRACTION * (final - first)):.3g}")
        for scale_key, (final, first) in best.items()
    }


def _summarize_group(
    group: Group,
    label: str,
    differing: Collection[str],
    outcomes: Outcomes,
    threshold: float | None,
    statistic: Statistic,
    is_rate: bool,
) -> GroupSummary:
    def aggregate(values: Iterable[float | None]) -> float | None:
        present = [value for value in values if value is not None]
        return compute_center(present, statistic) if present else None

    experiment, seeds = (
        group.experiment,
        {run.id: run.status for run in group.get_independent_runs()},
    )
    results, curves = _get_outcomes(group, outcomes), _get_curves(group, outcomes)
    steps = [curve.get_steps_to(threshold) for curve in curves] if threshold is not None else []
    median_steps = compute_center(steps, "median") if steps else inf
    statuses = Counter(seeds.values())
    return GroupSummary(
        id=group.id,
        label=label,
        env=experiment.env or "",
        budget=experiment.budget,
        settings={name: experiment.describe_setting(name) for name in differing},
        values={name: experiment.get_last_value(name) for name in differing},
        runs=[_describe_member(run, run.id in seeds, outcomes.get(run.id)) for run in group.runs],
        seeds=len(seeds),
        finished=statuses.pop("finished", 0),
        stopped=statuses.pop("stopped", 0),
        failed=statuses.pop("failed", 0),
        unfinished=statuses.total(),
        final_return=_compute_estimate([result.final_return for result in results], statistic),
        final_success_rate=_compute_estimate(
            [result.final_success_rate for result in results], statistic, is_rate=True
        ),
        final_value=_compute_estimate([curve.final for curve in curves], statistic, is_rate),
        rank=None,
        notes=[],
        area_under_curve=aggregate(curve.area for curve in curves),
        threshold=threshold,
        reached=sum(count < inf for count in steps),
        steps_to_threshold=median_steps if median_steps < inf else None,
        approx_kl=aggregate(result.approx_kl for result in results),
        clip_fraction=aggregate(result.clip_fraction for result in results),
        training_time=aggregate(result.training_time for result in results),
    )


def _describe_member(run: Run, independent: bool, outcome: Outcome | None) -> Member:
    seed = " → ".join(map(str, get_seeds(run).values())) if run.initial_seed is not None else ""
    return Member(
        id=run.id,
        seed=seed,
        independent=independent,
        final_return=outcome.final_return if outcome else None,
        final_value=outcome.curve.final if outcome and outcome.curve else None,
    )


def _compute_estimate(
    by_seed: Iterable[float | None], statistic: Statistic, is_rate: bool = False
) -> Estimate | None:
    values = [value for value in by_seed if value is not None]
    if len(values) < 2:
        return Estimate(value=values[0], low=None, high=None) if values else None
    value, low, high = compute_intervals(np.array(values)[:, None], statistic, is_rate)[:, 0]
    return Estimate(value=value, low=low, high=high)
