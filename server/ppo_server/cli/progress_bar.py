"""A progress bar in a terminal, and occasional lines in a log."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ppo_server.cli.terminal import print_notice, to_single_line
from ppo_server.client.progress import track_progress
from ppo_server.schemas import progress

REFRESH_SECONDS = 0.2
MIN_LOG_INTERVAL_SECONDS = 5.0


def create_progress_bar() -> Progress:
    """Returns a transient bar on standard error, which is disabled unless that is a terminal."""
    console = Console(stderr=True)
    columns = BarColumn(24), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    return Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )


class _ProgressDisplay:
    """A bar that appears at the first `show_state`, or lines if standard error is no terminal."""

    def __init__(self) -> None:
        self._bar = create_progress_bar()
        self._task = self._bar.add_task("", total=1)
        self._start_time = self._log_time = time.monotonic()
        self._logged_line = ""

    def show_state(self, fraction: float, description: str, is_milestone: bool = False) -> None:
        """A log gets milestones, and other changes at intervals that grow with the elapsed time."""
        self._bar.start()
        self._bar.update(
            self._task, completed=fraction, description=to_single_line(description), refresh=True
        )
        line, now = f"{fraction:4.0%} {description}", time.monotonic()
        interval = max(MIN_LOG_INTERVAL_SECONDS, (now - self._start_time) / 4)
        is_due = now - self._log_time >= interval and line != self._logged_line
        if self._bar.disable and (is_milestone or is_due):
            self._logged_line, self._log_time = line, now
            print_notice(line)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def format_phase(state: progress.Progress | None) -> str:
    """Returns the text to append to a description while an update is slow."""
    return f". {state.description}" if state else ""


def show_progress(states: Iterable[tuple[float, str]]) -> None:
    """Asks for the share that is done and its description, a few times a second, until they end."""
    logged_tenths = 0
    with closing(_ProgressDisplay()) as display:
        for fraction, description in states:
            display.show_state(fraction, description, int(10 * fraction) > logged_tenths)
            logged_tenths = max(logged_tenths, int(10 * fraction))
            time.sleep(REFRESH_SECONDS)


@contextmanager
def show_request_progress() -> Iterator[None]:
    """Shows the progress of each slow request in the block."""

    def show_state(state: progress.Progress | None) -> None:
        if state:
            display.show_state(state.fraction or 0, state.description)
        else:
            display.close()

    with closing(_ProgressDisplay()) as display, track_progress(show_state):
        yield
