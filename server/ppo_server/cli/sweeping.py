"""`pposcope sweep`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from ppo_server.cli.assignments import parse_vary_options
from ppo_server.cli.error_reporting import CommandError
from ppo_server.cli.imports import add_imported_env
from ppo_server.cli.progress_bar import format_phase, show_progress
from ppo_server.cli.task_results import Criterion, print_ranking
from ppo_server.cli.terminal import (
    print_notice,
    print_result,
    to_single_line,
)
from ppo_server.cli.training import ServerTarget, watch_until_done
from ppo_server.client import Client, RunFailedError, SweepHandle
from ppo_server.client.handles import start_sweep
from ppo_server.importers.settings_file import SettingsFile
from ppo_server.schemas.sweeps import SweepPreview


@dataclass(frozen=True)
class Plan:
    settings: SettingsFile
    vary: list[str]
    seeds: int
    parent: str | None
    at: int | None
    name: str | None
    pace: float | None
    init_from: str | None
    project: str | None

    def build_validated_request(self, client: Client, imports: list[str]) -> dict[str, object]:
        """The body that starts the sweep. Its size is printed first."""
        request = self.settings.request(self.name, self.pace, self.project)
        varied = parse_vary_options(self.vary)
        request |= {"vary": varied, "seeds": self.seeds}
        request |= client.resolve_init_from(self.init_from, print_notice)
        if self.parent:
            parent = client.run(self.parent).state
            request["fork"] = {
                "run": parent.id,
                "at": parent.update if self.at is None else self.at,
            }
        elif "env" not in varied:
            request = add_imported_env(client, imports, request)
        reply = client.connection.request("POST", "/sweeps/preview", request)
        size = SweepPreview.model_validate_json(reply)
        grid = f"{size.combinations} x {self.seeds} seeds"
        print_result(f"{size.runs} runs ({grid}), {size.timesteps:,} steps in all")
        return request


def preview(target: ServerTarget, plan: Plan) -> None:
    with Client.hosted(target.data, target.imports, warm=False) as client:
        plan.build_validated_request(client, target.imports)


def sweep(target: ServerTarget, plan: Plan, criterion: Criterion) -> None:
    def start(client: Client) -> SweepHandle:
        return start_sweep(client.connection, plan.build_validated_request(client, target.imports))

    watch_until_done(target, "sweep", start, partial(_watch_sweep, criterion))


def resume(target: ServerTarget, sweep_id: str, criterion: Criterion) -> None:
    watch_until_done(
        target,
        "sweep",
        lambda client: client.find_sweep(sweep_id).resume(),
        partial(_watch_sweep, criterion),
    )


def _watch_sweep(criterion: Criterion, client: Client, handle: SweepHandle) -> None:
    print_result(f"Training {to_single_line(handle.state.name)} as sweep {handle.state.id}")
    show_progress(_poll_progress(handle))
    runs = handle.runs
    print_ranking(client, runs, criterion)
    unfinished = [run.state for run in runs if run.state.status != "finished"]
    for run in {run.error: run for run in unfinished if run.error}.values():
        print_notice(str(RunFailedError(run)))
    if unfinished:
        raise CommandError(f"{len(unfinished)} of {len(runs)} runs did not finish.")


def _poll_progress(handle: SweepHandle) -> Iterator[tuple[float, str]]:
    while (state := handle.refresh()).status != "ended":
        parts = [f"{count} {status}" for status, count in state.counts.items() if count]
        if state.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(state.seconds_left))} left")
        yield state.progress, ", ".join(parts) + format_phase(state.update_progress)
