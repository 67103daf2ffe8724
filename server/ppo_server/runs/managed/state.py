"""The state machine of a managed run."""

import asyncio
from typing import Literal, get_args

from ppo_core.spec.journal import JOURNALED_SETTINGS, Changes, resolve_settings
from ppo_server.errors import CommandNotAllowedError
from ppo_server.runs.driver import StatusCommand, build_run_view
from ppo_server.schemas.progress import Progress
from ppo_server.schemas.runs import ACTIVE_STATUSES, ENDED_STATUSES, Run, RunCommand, Status
from ppo_server.storage.stored_run import StoredRun

MAX_MEMORY_ATTEMPTS = 3

_HINTS: dict[Status, str] = {
    "queued": "Pause it first.",
    "running": "Pause it first.",
    "finished": "Give it more steps, or fork it.",
    "stopped": "Resume it, or fork it.",
    "failed": "Resume it, or fork it.",
}
_REJECTING_STATUSES: dict[RunCommand, tuple[Status, ...]] = {
    "pause": ENDED_STATUSES,
    "resume": ("finished",),
    "step": ("queued", "running", *ENDED_STATUSES),
    "stop": ("finished", "failed"),
    "retune": ENDED_STATUSES,
}
_REDUNDANT_STATUSES: dict[RunCommand, tuple[Status, ...]] = {
    "pause": ("pausing", "paused"),
    "resume": ACTIVE_STATUSES,
    "step": ("pausing",),
    "stop": ("stopped",),
}
"""A repeated or racing command is accepted in these, but is not offered."""
_COMMANDS_BY_STATUS = {
    status: [
        command
        for command in get_args(RunCommand)
        if status not in _REJECTING_STATUSES.get(command, ()) + _REDUNDANT_STATUSES.get(command, ())
    ]
    for status in get_args(Status)
}


class ManagedRun:
    """An update is first granted, then completed by the worker, then stored (`stored.update`)."""

    def __init__(self, stored: StoredRun) -> None:
        assert stored.config
        self.stored = stored
        self.config = stored.config
        self.id = stored.id
        self.granted_update = self.completed_update = stored.update
        self.completed_timesteps = stored.timesteps
        self.pause_update = stored.update
        """While the status is `pausing`, the last update to grant."""
        self.status_after_pause: Literal["paused", "stopped"] = "paused"
        self.progress: Progress | None = None
        self.allows_fork = True
        """Whether the latest resume may continue it as a fork, if it cannot be replayed."""
        self.resume_fork_update: int | None = None
        self._out_of_memory_count = 0
        self.env_retune_lock = asyncio.Lock()
        """Held from the check of an environment retune until it is in the journal."""

    @property
    def status(self) -> Status:
        return self.stored.status

    @property
    def first_retunable_update(self) -> int:
        """The first update that has never been granted."""
        return max(self.granted_update, self.stored.committed_update) + 1

    @property
    def remaining_updates(self) -> int:
        """An upper bound: a rollout that waits for its episodes to end is longer."""
        if self.stored.stop_reason:
            return 0
        budget = resolve_settings(
            self.config, self.stored.journal, self.completed_update + 1, self.completed_timesteps
        ).total_timesteps
        return max(0, -((self.completed_timesteps - budget) // self.config.rollout_steps))

    def limit_grant(self, last_update: int) -> int:
        """Returns `last_update`, or the update before the journal next sets another budget."""
        entries = self.stored.journal.select_entries(self.completed_update + 2, last_update)
        return next(
            (entry.from_update - 1 for entry in entries if "total_timesteps" in entry.changes),
            last_update,
        )

    def get_current_settings(self) -> Changes:
        """Returns the journaled settings as the next update to be granted will have them."""
        stored = self.stored
        update = max(self.granted_update, stored.committed_update, stored.update)
        timesteps = stored.timesteps + (update - stored.update) * self.config.rollout_steps
        settings = resolve_settings(self.config, stored.journal, update + 1, timesteps)
        current = {name: getattr(settings, name) for name in JOURNALED_SETTINGS}
        current["env_kwargs"] = {
            name: value
            for name, value in settings.env_kwargs.items()
            if isinstance(value, int | float)
        }
        return current

    def describe(self, status: Status | None = None) -> Run:
        """Returns the API's view of the run; with `status`, as if it had that status."""
        status, current = status or self.status, self.get_current_settings()
        commands = _COMMANDS_BY_STATUS[status]
        # Resuming would diverge again, or finish at once.
        if self.stored.diverged or self.stored.timesteps >= (current["total_timesteps"] or 0):
            commands = [command for command in commands if command != "resume"]
        view = build_run_view(self.stored, current, commands)
        view.status, view.progress = status, self.progress
        view.resume_fork_update = self.resume_fork_update
        return view

    def check_command(self, command: RunCommand) -> None:
        """Raises CommandNotAllowedError if the run's status rejects `command`."""
        if self.status in _REJECTING_STATUSES.get(command, ()):
            hint = _HINTS[self.status]
            raise CommandNotAllowedError(f"Cannot {command} a {self.status} run. {hint}")

    def check_update_remains(self) -> None:
        """Raises CommandNotAllowedError if no update that a retune could reach is left."""
        granted_count = self.first_retunable_update - 1 - self.completed_update
        timesteps = self.completed_timesteps + granted_count * self.config.rollout_steps
        if timesteps >= self.get_current_settings()["total_timesteps"]:
            raise CommandNotAllowedError(
                f"Cannot retune a run whose last update has started. {_HINTS['finished']}"
            )

    def apply_command(self, command: StatusCommand) -> None:
        self.check_command(command)
        match command:
            case "pause" if self.status in ("queued", "running"):
                self._pause_after(self.granted_update, "paused")
            case "resume" if self.status not in ("queued", "running"):
                self._clear_errors()
                self.stored.status = "queued"
            case "step":
                last_update = self.pause_update if self.status == "pausing" else self.granted_update
                self._clear_errors()
                self._pause_after(last_update + 1, "paused")
            case "stop" if self.status != "stopped":
                self._clear_errors()
                self._pause_after(self.granted_update, "stopped")

    def recover(self) -> None:
        """Sets the status that an active run has after its server has exited."""
        stored = self.stored
        if self.status in ACTIVE_STATUSES:
            was_training = stored.interrupted or self.status != "pausing"
            stored.interrupted = was_training and self.remaining_updates > 0
            stored.status = "paused" if self.remaining_updates else self._get_final_status()

    def settle(self) -> None:
        """Completes a status change. Call it when no update is in progress or due."""
        if self.status in ACTIVE_STATUSES and not self.remaining_updates:
            self.stored.status, self.stored.interrupted = self._get_final_status(), False
        elif self.status == "pausing":
            self.stored.status = self.status_after_pause

    def stop_early(self, reason: str) -> None:
        """Call it when the last completed update met a stopping rule.

        A new budget from the next update overrides the rule. That is how the journal records an
        extension, so that a recipe continues where its run did.
        """
        self.granted_update = self.completed_update  # The worker drops the updates granted ahead.
        if "total_timesteps" not in self.stored.journal.get_changes_at(self.completed_update + 1):
            self.stored.stop_reason = reason

    def fail(self, error: str, traceback: str | None = None, diverged: bool = False) -> None:
        self.stored.status, self.stored.diverged = "failed", diverged
        self.stored.error, self.stored.traceback = error, traceback

    def count_out_of_memory(self, output: str) -> None:
        """Fails the run once a cluster has ended its worker `MAX_MEMORY_ATTEMPTS` times."""
        self._out_of_memory_count += 1
        if self._out_of_memory_count >= MAX_MEMORY_ATTEMPTS:
            cause = f"ran out of memory on its node, on attempt {MAX_MEMORY_ATTEMPTS}"
            self.fail(f"The run's process {cause}.", output)

    def note_discarded_update(self, cause: str) -> None:
        """Sets `notice`. Call it before the worker is killed within an update."""
        detail = f" ({self.progress.description.lower()})" if self.progress else ""
        self.stored.notice = (
            f"{cause} discarded the unfinished update {self.completed_update + 1}{detail}. "
            "Resuming repeats it from its start."
        )

    def _get_final_status(self) -> Status:
        """A fork that never trained with its changes is not finished, so it is no result."""
        stored, update = self.stored, self.completed_update
        is_untrained = stored.forked_at == update and stored.journal.get_changes_at(update + 1)
        return "stopped" if is_untrained else "finished"

    def _pause_after(self, update: int, next_status: Literal["paused", "stopped"]) -> None:
        self.stored.status = "pausing"
        self.pause_update, self.status_after_pause = update, next_status

    def _clear_errors(self) -> None:
        stored = self.stored
        stored.error = stored.traceback = stored.notice = stored.continued_as = None
        stored.diverged = stored.interrupted = False
        self.resume_fork_update, self._out_of_memory_count = None, 0
