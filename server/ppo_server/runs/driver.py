"""The interface that hides who trains a run, and so decides which commands the run allows."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Protocol

from ppo_core.spec.config import SETTINGS
from ppo_core.spec.journal import Changes, JournalEntry
from ppo_core.spec.metrics import METRICS
from ppo_server.schemas.journal import build_outline
from ppo_server.schemas.methods import get_method_usage
from ppo_server.schemas.runs import Run, RunCommand
from ppo_server.storage.stored_run import StoredRun

StatusCommand = Literal["pause", "resume", "step", "stop"]

_VIEW_FIELDS = frozenset(Run.model_fields)


class RunDriver(Protocol):
    """One instance serves all the runs that name it in `StoredRun.driver`, on the event loop.

    The two static methods work without a server, which is how `pposcope list` reads a store.
    """

    supported_commands: ClassVar[frozenset[RunCommand]]
    """What its runs allow in some status. `RunService` rejects any other command."""

    @staticmethod
    def recover(run: StoredRun) -> None:
        """Corrects the status of a run loaded from the store, whose server has since exited."""

    @staticmethod
    def describe_stored(run: StoredRun) -> Run:
        """Returns the API's view of a recovered run, from stored state alone."""

    def describe(self, run: StoredRun) -> Run:
        """Returns the API's view of a run, with the commands that it allows now."""

    def apply_command(self, run: StoredRun, command: StatusCommand) -> StoredRun:
        """Returns the run that the command took effect on: `run`, or a fork that continues it.

        Raises:
            ConflictError: The run's status rules the command out.
        """

    def retune(self, run: StoredRun, changes: Mapping[str, Any]) -> JournalEntry:
        """Parses `changes`, stores them in the journal, and returns the entry.

        Raises:
            SettingsError: A value is invalid, or its setting cannot be retuned.
            ConflictError: The run has ended.
        """

    def handle_pace_change(self, run: StoredRun, previous_pace: float | None) -> None:
        """Called after a new `run.pace` has been stored."""

    async def get_latest_detail(self, run: StoredRun) -> bytes | None:
        """Returns the samples of the run's latest update, if they are available without replay."""

    def handle_deletion(self, run: StoredRun) -> None:
        """Releases what a deleted run still holds."""

    async def close(self) -> None:
        """Called once at shutdown, before the last records are flushed."""


def build_run_view(
    run: StoredRun,
    current: Changes,
    allowed_commands: list[RunCommand],
) -> Run:
    """Returns the API's view of a run.

    Args:
        run: Its stored state.
        current: The numbers that its next update will use, by setting name.
        allowed_commands: As its driver decides them.
    """
    if run.config:
        usage = get_method_usage(run.config.estimator, run.config.objective)
        used_settings, used_metrics = usage.used_settings, usage.used_metrics
    else:
        reported_names = {*run.external_settings, *run.metric_keys}
        used_settings = [name for name in SETTINGS if name in reported_names]
        used_metrics = [name for name in METRICS if name in run.metric_keys]
    return Run.model_construct(
        env=run.env,
        inexact=run.inexact,
        journal_length=len(run.journal),
        journal_outline=build_outline(run.journal, run.update),
        current=current,
        allowed_commands=allowed_commands,
        used_settings=used_settings,
        used_metrics=used_metrics,
        **{name: value for name, value in vars(run).items() if name in _VIEW_FIELDS},
    )
