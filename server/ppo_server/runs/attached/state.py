"""The state machine of an attached run. Its status follows from what the script has confirmed."""

from dataclasses import replace
from typing import Any

from ppo_core.spec.config import RETUNABLE_SETTINGS
from ppo_core.spec.journal import JOURNALED_SETTINGS, Changes, JournalEntry
from ppo_server.errors import CommandNotAllowedError
from ppo_server.runs.attached.tunables import declare_tunable
from ppo_server.runs.driver import StatusCommand, build_run_view
from ppo_server.schemas.attached import EndEvent, ScriptControls, StartEvent, UpdateEvent
from ppo_server.schemas.runs import ENDED_STATUSES, Run, RunCommand
from ppo_server.storage.stored_run import StoredRun


class AttachedState:
    """It modifies the stored run in memory only."""

    def __init__(self, stored: StoredRun) -> None:
        assert stored.attachment
        self.stored, self.attachment = stored, stored.attachment
        self.received_update = stored.update
        """`stored.update` follows once the record is stored."""

    @property
    def is_live(self) -> bool:
        return self.stored.status not in ENDED_STATUSES

    def describe(self) -> Run:
        stored, attachment = self.stored, self.attachment
        current = {
            name: value
            for name in JOURNALED_SETTINGS
            if isinstance(value := stored.external_settings.get(name), int | float)
        }
        pending = self.get_pending_entry()
        if pending.changes:
            stored = replace(stored, journal=stored.journal.add(pending))
        view = build_run_view(
            stored, current | attachment.values | pending.changes, self._list_commands()
        )
        view.script_controls = ScriptControls.model_construct(
            tunables=list(attachment.initial_values),
            custom_settings={
                name: declare_tunable(name, value)
                for name, value in attachment.initial_values.items()
                if name not in RETUNABLE_SETTINGS
            },
        )
        return view

    def get_pending_entry(self) -> JournalEntry:
        """Returns the unconfirmed retunes, at the earliest update that can apply them."""
        changes = {name: value for name, (_, value) in self.attachment.pending_changes.items()}
        is_update_under_way = self.stored.status != "paused"
        return JournalEntry(
            from_update=self.received_update + 1 + is_update_under_way,
            changes=self._drop_unchanged(changes) if self.is_live else {},
        )

    def check_command(self, command: RunCommand) -> None:
        """Raises CommandNotAllowedError if the run's status rejects `command`."""
        if not self.is_live and (command, self.stored.status) != ("stop", "stopped"):
            raise CommandNotAllowedError(
                f"Cannot {command} a {self.stored.status} run. Only its script can train it."
            )
        if self.attachment.stopped and command != "stop":
            raise CommandNotAllowedError(f"Cannot {command} a run that is stopping.")
        if command == "step" and not self.attachment.paused:
            raise CommandNotAllowedError("Cannot step a running run. Pause it first.")

    def apply_command(self, command: StatusCommand) -> None:
        self.check_command(command)
        attachment = self.attachment
        if not self.is_live or (command == "pause" and attachment.paused):
            return
        attachment.revision += 1
        attachment.stopped = command == "stop"
        attachment.paused = command in ("pause", "step")
        attachment.step_count += command == "step"
        attachment.pause_revision = attachment.revision
        self.update_status()

    def add_retune(self, changes: Changes) -> None:
        self.attachment.revision += 1
        revision = self.attachment.revision
        self.attachment.pending_changes |= {name: (revision, v) for name, v in changes.items()}

    def start_segment(self, event: StartEvent) -> None:
        """A pause or a retune that came too late for the previous segment holds in this one."""
        attachment = self.attachment
        attachment.segment, attachment.has_ended = event.segment, False
        attachment.initial_values, attachment.values = event.tunables, dict(event.tunables)
        attachment.has_details = event.has_details
        attachment.min_minibatch_size = event.min_minibatch_size
        if "total_timesteps" in event.settings:
            self.stored.external_settings["total_timesteps"] = event.settings["total_timesteps"]
        self.update_status()

    def accept_update(self, event: UpdateEvent) -> bool:
        """Advances `received_update`, unless the event is a repeat. Returns whether it did."""
        attachment = self.attachment
        if event.record.update - attachment.update_offset <= self.received_update:
            return False
        self.received_update += 1
        attachment.update_offset = event.record.update - self.received_update
        if changes := self._drop_unchanged(event.changes):
            entry = JournalEntry(from_update=self.received_update, changes=changes)
            self.stored.journal = self.stored.journal.add(entry)
        attachment.pending_changes = {
            name: pending
            for name, pending in attachment.pending_changes.items()
            if pending[0] > event.revision
        }
        attachment.values = {
            name: _match_type(event.record.scalars.get(name, value), value)
            for name, value in (attachment.values | event.changes).items()
        }
        return True

    def end_segment(self, event: EndEvent) -> None:
        attachment, stored = self.attachment, self.stored
        attachment.has_ended, attachment.stopped = True, False
        attachment.revision += 1
        stored.status, stored.error, stored.traceback = event.status, event.error, event.traceback

    def mark_lost(self, reason: str) -> None:
        self.stored.status, self.stored.error = "failed", reason

    def update_status(self) -> None:
        """Sets the status of a run whose script is alive."""
        attachment, stored = self.attachment, self.stored
        stored.error = stored.traceback = None
        if attachment.paused and attachment.waiting_revision >= attachment.pause_revision:
            stored.status = "paused"
        else:
            stored.status = "pausing" if attachment.paused or attachment.stopped else "running"

    def _drop_unchanged(self, changes: Changes) -> Changes:
        """Omits the values that the last update had, unless they replace a schedule."""
        retuned = self.stored.journal.get_changes(self.received_update)
        return {
            name: value
            for name, value in changes.items()
            if value != self.attachment.values.get(name)
            or (isinstance(self.stored.external_settings.get(name), str) and name not in retuned)
        }

    def _list_commands(self) -> list[RunCommand]:
        attachment = self.attachment
        is_controllable = self.is_live and not attachment.stopped
        availability: dict[RunCommand, bool] = {
            "pause": is_controllable and not attachment.paused,
            "resume": is_controllable and attachment.paused,
            "step": is_controllable and self.stored.status == "paused",
            "stop": is_controllable,
            "retune": is_controllable and bool(attachment.initial_values),
            "inspect": attachment.has_details,
        }
        return [command for command, is_available in availability.items() if is_available]


def _match_type(value: Any, previous: Any) -> Any:
    """A record's scalars are all floats, but a tunable may be an integer or a boolean."""
    is_whole = isinstance(previous, int) and float(value).is_integer() and abs(value) < 2**63
    return type(previous)(value) if is_whole else value
