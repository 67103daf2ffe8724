"""What `train` and `sweep` print about a task's metrics."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from ppo_core.errors import Problem, SettingsError, format_suggestion
from ppo_server.cli.terminal import (
    format_return,
    print_notice,
    print_result,
    print_table,
    to_single_line,
)
from ppo_server.client import Client, RunHandle
from ppo_server.schemas.metrics import Direction

if TYPE_CHECKING:
    from ppo_server.schemas.comparison import Comparison, Estimate


@dataclass(frozen=True)
class Criterion:
    """What a sweep's groups are ranked by."""

    metric: str
    direction: Direction | None


def print_task_summary(client: Client, run: RunHandle) -> None:
    """Prints a finished run's final success rate, if it has one, and any dropped-key notice."""
    if "success_rate" in run.state.metric_keys:
        [group] = client.compare(run).groups
        print_result(f"Final success rate: {format_estimate(group.final_success_rate, True)}")
    if notice := client.list_metrics(run).notice:
        print_notice(notice)


def print_ranking(client: Client, runs: list[RunHandle], criterion: Criterion) -> None:
    """Prints the groups from best to worst, and the verdict.

    Raises:
        SettingsError: No run has the metric. The ranking by return is printed first.
    """
    catalog = client.list_metrics(*runs)
    if catalog.notice:
        print_notice(catalog.notice)
    keys = [metric.key for metric in catalog.metrics]
    if criterion.metric in (*keys, "episode_return"):
        _print_comparison(
            client.compare(*runs, metric=criterion.metric, direction=criterion.direction)
        )
        return
    _print_comparison(client.compare(*runs))
    message = (
        f"{criterion.metric!r} was not recorded by these runs."
        f"{format_suggestion(criterion.metric, keys)} To rank them by another metric without "
        f"training: --resume {runs[0].state.sweep_id} --metric KEY."
    )
    raise SettingsError(Problem("--metric", message))


def _print_comparison(comparison: "Comparison") -> None:
    metric = comparison.metric
    groups = sorted(comparison.groups, key=lambda group: group.rank or inf)
    name = "RETURN" if metric.key == "episode_return" else metric.key
    columns = {
        "GROUP": [group.label for group in groups],
        "FINISHED": [f"{group.finished} of {group.seeds}" for group in groups],
        f"FINAL {name} (95% INTERVAL)": [
            format_estimate(group.final_value, metric.is_rate) for group in groups
        ],
    }
    if metric.key != "episode_return":
        columns["RETURN"] = [format_estimate(group.final_return, False) for group in groups]
    if metric.key != "success_rate" and any(group.final_success_rate for group in groups):
        columns["SUCCESS"] = [format_estimate(group.final_success_rate, True) for group in groups]
    if any(group.rank for group in groups):
        order = "LOWEST" if metric.direction == "minimize" else "HIGHEST"
        columns[f"RANK ({order} FIRST)"] = [str(group.rank or "-") for group in groups]
    print_table(list(columns), zip(*columns.values(), strict=True))
    print_result(comparison.interval_note)
    if verdict := comparison.verdict:
        if len(groups) > 2 and verdict.outcome not in ("first", "second"):
            labels = {group.id: to_single_line(group.label) for group in groups}
            print_result(f"“{labels[verdict.first]}” against “{labels[verdict.second]}”:")
        print_result(to_single_line(verdict.text))


def format_estimate(estimate: "Estimate | None", is_rate: bool) -> str:
    if estimate is None:
        return format_return(None)
    if not is_rate:
        return format_return(estimate.value, estimate.low, estimate.high)
    interval = "" if estimate.low is None else f" ({estimate.low:.0%} to {estimate.high:.0%})"
    return f"{estimate.value:.0%}{interval}"
