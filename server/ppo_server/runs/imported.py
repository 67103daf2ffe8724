"""The driver of runs whose history was recorded elsewhere, or whose settings are damaged."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ppo_core.spec.journal import JOURNALED_SETTINGS, Changes, JournalEntry
from ppo_server.errors import UnsupportedCommandError
from ppo_server.runs.driver import StatusCommand, build_run_view
from ppo_server.schemas.runs import ENDED_STATUSES, Run, RunCommand
from ppo_server.storage.stored_run import StoredRun


class ImportedDriver:
    supported_commands: ClassVar[frozenset[RunCommand]] = frozenset()

    @staticmethod
    def recover(run: StoredRun) -> None:
        if run.status not in ENDED_STATUSES:
            run.status = "stopped"

    @staticmethod
    def describe_stored(run: StoredRun) -> Run:
        current: Changes = {
            name: value
            for name in JOURNALED_SETTINGS
            if isinstance(value := run.external_settings.get(name), int | float)
        }
        return build_run_view(run, current, allowed_commands=[])

    def describe(self, run: StoredRun) -> Run:
        return self.describe_stored(run)

    def apply_command(self, run: StoredRun, command: StatusCommand) -> StoredRun:
        raise UnsupportedCommandError(run.driver, command)

    def retune(self, run: StoredRun, changes: Mapping[str, Any]) -> JournalEntry:
        raise UnsupportedCommandError(run.driver, "retune")

    def handle_pace_change(self, run: StoredRun, previous_pace: float | None) -> None:
        pass

    async def get_latest_detail(self, run: StoredRun) -> bytes | None:
        return None

    def handle_deletion(self, run: StoredRun) -> None:
        pass

    async def close(self) -> None:
        pass
