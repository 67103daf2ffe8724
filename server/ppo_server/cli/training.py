"""`pposcope train`, and what `sweep` shares with it: watching a run until it ends."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ppo_server.cli.assignments import parse_set_options
from ppo_server.cli.error_reporting import CommandError
from ppo_server.cli.imports import add_imported_env
from ppo_server.cli.progress_bar import format_phase, show_progress, show_request_progress
from ppo_server.cli.task_results import print_task_summary
from ppo_server.cli.terminal import format_return, print_notice, print_result, to_single_line
from ppo_server.client import Client, NoServerError, RunHandle, SweepHandle
from ppo_server.client.handles import start_run
from ppo_server.exports.shell import format_command
from ppo_server.importers.settings_file import SettingsFile
from ppo_server.importers.settings_sources import merge_sources
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.schemas.runs import ENDED_STATUSES, Run

LOCK_RELEASE_SECONDS = 3
"""A server that is ending takes at most this long to release its lock."""

HandleT = TypeVar("HandleT", bound=RunHandle | SweepHandle)


@dataclass(frozen=True)
class ServerTarget:
    data: Path | None
    imports: list[str]

    def format_resume_command(self, command: str, handle_id: str) -> str:
        data = ["--data", self.data] if self.data else []
        return format_command(command, "--resume", handle_id, *data, imports=self.imports)


def read_options(
    env: str | None, preset: str | None, file: Path | None, assignments: Iterable[str]
) -> SettingsFile:
    settings = merge_sources(env, preset, file, parse_set_options(assignments))
    for note in settings.notes:
        print_notice(note)
    return settings


def train(target: ServerTarget, request: Mapping[str, object], init_from: str | None) -> None:
    def start(client: Client) -> RunHandle:
        body = {**request, **client.resolve_init_from(init_from, print_notice)}
        return start_run(client.connection, add_imported_env(client, target.imports, body))

    watch_until_done(target, "train", start, _watch_run)


def resume(target: ServerTarget, reference: str) -> None:
    watch_until_done(target, "train", lambda client: client.run(reference).resume(), _watch_run)


def watch_until_done(
    target: ServerTarget,
    command: str,
    start: Callable[[Client], HandleT],
    watch: Callable[[Client, HandleT], None],
) -> None:
    """Watches a run or a sweep to its end. Ctrl-C pauses it, and a lost server is replaced."""
    handle: HandleT | None = None
    while True:
        has_other_server = DataDirectory(target.data).find_server() is not None
        with Client.hosted(target.data, target.imports) as client:
            with show_request_progress():
                is_reconnecting, handle = handle is not None, handle or start(client)
            try:
                if is_reconnecting:
                    handle.rejoin(client.connection)
                # The link holds the token, which must stay out of logs.
                if sys.stderr.isatty() and (address := DataDirectory(target.data).find_server()):
                    print_notice(f"Dashboard: {address.link}")
                watch(client, handle)
                return
            except NoServerError:
                print_notice(
                    "The connection to the server was lost. Continuing from the last stored update."
                )
                time.sleep(LOCK_RELEASE_SECONDS)
            except KeyboardInterrupt:
                with suppress(NoServerError):
                    handle.pause()
                state = handle.state
                progress = state.progress if isinstance(state, Run) else state.update_progress
                if progress and has_other_server:  # A hosted server reports what it discards.
                    print_notice("The server finishes the current update first. Nothing is lost.")
                resume_command = target.format_resume_command(command, handle.state.id)
                print_notice(f"Paused. Continue with: {resume_command}")
                raise


def _watch_run(client: Client, handle: RunHandle) -> None:
    print_result(f"Training {to_single_line(handle.state.name)} as run {handle.id}")
    show_progress(_poll_progress(handle))
    run = handle.wait().state
    if run.status == "stopped":
        raise CommandError(f"The run was stopped at {_format_position(run)}.")
    print_result(f"Finished: {_format_position(run)}")
    print_task_summary(client, handle)
    if run.stop_reason:
        print_result(f"Stopped early: {run.stop_reason}")
    if run.best_update:
        print_result(
            f"Best evaluation: update {run.best_update} (--update best in eval and export)"
        )


def _poll_progress(handle: RunHandle) -> Iterator[tuple[float, str]]:
    notice = None
    while True:
        run = handle.refresh()
        if run.notice and run.notice != notice:
            print_notice(run.notice)
        notice = run.notice
        if run.status in ENDED_STATUSES and not run.continued_as:
            return
        handle.follow_continuation()
        status = "" if run.status == "running" else f" ({run.status})"
        yield run.get_progress() or 0, _format_position(run) + status + format_phase(run.progress)


def _format_position(run: Run) -> str:
    latest = f", return {format_return(run.sparkline[-1])}" if run.sparkline else ""
    return f"update {run.update}, {run.timesteps:,} steps{latest}"
