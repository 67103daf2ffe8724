"""`pposcope search`."""

from collections.abc import Iterator, Mapping
from typing import Any

from ppo_server.cli.error_reporting import CommandError
from ppo_server.cli.imports import add_imported_env
from ppo_server.cli.progress_bar import format_phase, show_progress
from ppo_server.cli.task_results import format_estimate
from ppo_server.cli.terminal import print_notice, print_result, print_table, to_single_line
from ppo_server.cli.training import ServerTarget, watch_until_done
from ppo_server.client import Client, SearchFailedError, SearchHandle
from ppo_server.client.search_handle import start_search
from ppo_server.runs.naming import format_value
from ppo_server.schemas.searches import Search


def search(target: ServerTarget, request: Mapping[str, Any], init_from: str | None) -> None:
    def start(client: Client) -> SearchHandle:
        body = {**request, **client.resolve_init_from(init_from, print_notice)}
        return start_search(client.connection, add_imported_env(client, target.imports, body))

    watch_until_done(target, "search", start, _watch_search)


def resume(target: ServerTarget, search_id: str) -> None:
    watch_until_done(
        target, "search", lambda client: client.find_search(search_id).resume(), _watch_search
    )


def _watch_search(client: Client, handle: SearchHandle) -> None:
    print_result(f"Training {to_single_line(handle.state.name)} as search {handle.id}")
    if handle.state.notice:
        print_notice(handle.state.notice)
    try:
        show_progress(_poll_progress(handle))
    except SearchFailedError as error:
        raise CommandError(str(error)) from None
    _print_result(handle.state)


def _poll_progress(handle: SearchHandle) -> Iterator[tuple[float, str]]:
    while not handle.has_ended():
        state = handle.state
        if state.candidates:
            finished_count = sum(candidate.finished for candidate in state.candidates)
            run_count = len(state.candidates) * state.confirm_seeds
            description = f"confirming on fresh seeds: {finished_count} of {run_count} finished"
        else:
            description = f"trial {len(state.trials)} of {state.trial_count}"
        description += " (paused)" * (state.status == "paused")
        yield state.progress, description + format_phase(state.update_progress)


def _print_result(state: Search) -> None:
    statuses = [trial.status for trial in state.trials]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    print_result(f"Trials: {counts}")
    if failed := next((trial for trial in state.trials if trial.status == "failed"), None):
        print_notice(f"Trial {failed.number} failed: {failed.error}")
    if state.importances:
        shares = (f"{name} {share:.0%}" for name, share in state.importances.items())
        print_result(f"Importance: {', '.join(shares)}")
    if state.best is None:
        raise CommandError("The search has no result: its confirmation runs did not finish.")
    metric_name = "RETURN" if state.metric.key == "episode_return" else state.metric.key
    print_table(
        ["ON FRESH SEEDS", "FINISHED", f"FINAL {metric_name} (95% INTERVAL)", *state.space],
        (
            [
                item.label,
                f"{item.finished} of {len(item.run_ids)}",
                format_estimate(item.final_value, state.metric.is_rate),
                *(format_value(item.values.get(name, "default")) for name in state.space),
            ]
            for item in state.candidates
        ),
    )
    if state.verdict:
        print_result(to_single_line(state.verdict.text))
    if state.candidates[0].trial is None:
        print_result("Best: the starting settings")
    else:
        values = (f"{name}={format_value(value)}" for name, value in state.best.items())
        print_result(f"Best: {' '.join(values)}")
