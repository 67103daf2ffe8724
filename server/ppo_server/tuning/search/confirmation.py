"""A search's result. It follows from the confirmation runs alone, never from a tuning score."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from ppo_server.analysis.comparison import compare_runs
from ppo_server.analysis.groups import group_runs
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.analysis.outcomes import OutcomeReader
from ppo_server.analysis.ranking import get_score_sign
from ppo_server.analysis.verdict import compute_verdict
from ppo_server.schemas.comparison import CompareRequest, GroupSummary, Verdict
from ppo_server.schemas.runs import ENDED_STATUSES, Run
from ppo_server.schemas.searches import Candidate
from ppo_server.storage.stored_search import StoredSearch
from ppo_server.tuning.search.planning import format_candidate_label, get_starting_values


@dataclass(frozen=True)
class Confirmation:
    """The fields are those of `Search`."""

    candidates: list[Candidate]
    best: dict[str, Any] | None = None
    verdict: Verdict | None = None


async def summarize_confirmation(
    outcomes: OutcomeReader, search: StoredSearch, runs_by_candidate: Sequence[Sequence[Run]]
) -> Confirmation:
    """Ranks the candidates, and judges the best of them against the starting settings.

    Args:
        outcomes: Reads the runs' final values.
        search: Gives the candidates and the metric.
        runs_by_candidate: The runs that still exist of each of `search.candidates`.
    """
    runs = [run for items in runs_by_candidate for run in items]
    if not runs:
        return Confirmation([])
    request = CompareRequest(
        runs=[run.id for run in runs], metric=search.metric, direction=search.direction
    )
    summaries = (await compare_runs(outcomes, runs, request)).groups
    entries = [
        _describe_candidate(search, stored.trial_index, items, summaries)
        for stored, items in zip(search.candidates, runs_by_candidate, strict=True)
        if items
    ]
    candidates = [candidate for candidate, _ in entries]
    if any(run.status not in ENDED_STATUSES for run in runs):
        return Confirmation(candidates)

    metric = describe_metric(search.metric, search.direction)

    def get_sort_key(candidate: Candidate) -> tuple[int, float, bool]:
        """Divergences come first, since a mean omits them. The starting settings win a tie."""
        value = candidate.final_value
        cost = -get_score_sign(metric) * value.value if value else inf
        return candidate.diverged, cost, candidate.trial is not None

    entries.sort(key=lambda entry: get_sort_key(entry[0]))
    candidates.sort(key=get_sort_key)
    has_results = all(candidate.finished or candidate.diverged for candidate in candidates)
    is_complete = has_results and len(candidates) == len(search.candidates)
    best = candidates[0].values if is_complete and candidates[0].final_value else None
    sampled = [summary for candidate, summary in entries if candidate.trial]
    starting = [summary for candidate, summary in entries if not candidate.trial]
    if not (sampled and starting):
        return Confirmation(candidates, best)
    groups = {group.id: group for group in group_runs(runs)}
    verdict = compute_verdict(
        groups[sampled[0].id],
        groups[starting[0].id],
        {summary.id: candidate.label for candidate, summary in entries},
        {
            member.id: member.final_value
            for summary in summaries
            for member in summary.runs
            if member.final_value is not None
        },
        metric,
    )
    verdict.picked = len(sampled) > 1
    if verdict.picked and verdict.outcome == "first":
        verdict.caveats.append(
            f"It was picked from {len(sampled)} candidates, which slightly favours it."
        )
    return Confirmation(candidates, best, verdict)


def _describe_candidate(
    search: StoredSearch,
    trial_index: int | None,
    runs: Sequence[Run],
    summaries: Sequence[GroupSummary],
) -> tuple[Candidate, GroupSummary]:
    """A run that a user has retuned or extended is in another group, and so does not count."""
    run_ids = [run.id for run in runs]
    summary = max(summaries, key=lambda group: sum(item.id in run_ids for item in group.runs))
    values = (
        get_starting_values(search) if trial_index is None else search.trials[trial_index].values
    )
    candidate = Candidate(
        trial=None if trial_index is None else trial_index + 1,
        label=format_candidate_label(trial_index),
        values=values,
        run_ids=run_ids,
        finished=summary.finished,
        diverged=sum(run.diverged for run in runs),
        final_value=summary.final_value,
    )
    return candidate, summary
