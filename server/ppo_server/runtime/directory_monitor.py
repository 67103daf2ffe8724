"""Keeps a server's runs when its data directory is deleted or replaced while it runs.

The open connection can still read a deleted file, so the store is copied from it: back to its path
if that is vacant, and otherwise to a new directory, where the server continues.
"""

import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from ppo_server.errors import StartError, StorageError
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.schemas.journal import WHOLE_JOURNAL
from ppo_server.schemas.runs import Run
from ppo_server.storage.database import Database
from pposcope.discovery import ServerAddress

_WRITE_ERRORS = (OSError, sqlite3.Error, StartError, StorageError)

_logger = logging.getLogger(__name__)


class DirectoryMonitor:
    def __init__(
        self, database: Database, directory: DataDirectory, address: ServerAddress
    ) -> None:
        """The caller holds the lock of `directory`, and `database` is its store."""
        self._database = database
        self._directory = directory
        self._address = address
        self._locks = ExitStack()
        self._was_displaced = False
        self._destruction_error: StartError | None = None
        self.list_runs: Callable[[], list[Run]] = list
        """Returns the runs that the server has in memory."""

    def check_directory(self) -> str | None:
        """Call it periodically. Returns a notice for the user if the store had to be recovered.

        Raises:
            StartError: The store has been destroyed, so the server cannot continue.
        """
        # Recovery waits for a second call, so that the `rm` or `cp` has time to finish.
        notice = self._recover_if_displaced() if self._was_displaced else None
        self._was_displaced = not notice and self._is_displaced()
        return notice

    def close(self) -> None:
        """Makes a last check, then closes the database. Call it after the last write."""
        with self._locks:
            self._locks.callback(self._database.close)
            self._recover_if_displaced()

    def _is_displaced(self) -> bool:
        with suppress(OSError):  # A network file system's error says nothing about the file.
            return not self._database.is_at_path()
        return False

    def _recover_if_displaced(self) -> str | None:
        if not self._is_displaced():
            return None
        original = self._directory
        is_overwritten = self._database.is_overwritten()
        if is_overwritten and (self._destruction_error or not self._has_all_runs()):
            self._destruction_error = self._destruction_error or StartError(
                f"{original.database_path} was overwritten while the server was running, which"
                f" destroyed its runs. {self._save_runs_from_memory()} The new file is unchanged:"
                " start PPO Scope again to open it."
            )
            raise self._destruction_error
        with suppress(*_WRITE_ERRORS):
            if original.is_vacant(self._address.token):
                self._move_to(original)
                return _log_notice(
                    f"{original.database_path} was deleted or moved while the server was running,"
                    " and has been restored with all runs. To delete it, stop the server first."
                )
        problem = f"{original.database_path} was replaced or deleted while the server was running"
        try:
            self._fill_recovery_directory(lambda path: self._move_to(DataDirectory(path)))
        except _WRITE_ERRORS as error:
            return _log_notice(
                f"{problem}, and no copy can be written ({error}). Download /api/backup before"
                " stopping the server, or its runs will be lost."
            )
        return _log_notice(
            f"{problem}. What is there now is unchanged. This server's runs are now stored in"
            f" {self._directory.path}: use that as --data."
        )

    def _has_all_runs(self) -> bool:
        """The connection's cache and log may still hold every page of an overwritten store."""
        with suppress(StorageError):
            stored_ids = {run_id for (run_id,) in self._database.execute("SELECT id FROM runs")}
            return stored_ids >= {run.id for run in self.list_runs()} and self._database.is_intact()
        return False

    def _save_runs_from_memory(self) -> str:
        """Returns a sentence that says where they are."""
        from ppo_server.exports.formats import get_file_stem
        from ppo_server.exports.recipe import write_recipe

        runs = self.list_runs()

        def write_files(directory: Path) -> None:
            for run in runs:
                stem = get_file_stem(run.name, run.id)
                text = run.model_dump_json(context=WHOLE_JOURNAL)
                directory.joinpath(f"{stem}.json").write_text(text, "utf-8")
                if run.config:
                    directory.joinpath(f"{stem}.yaml").write_text(write_recipe(run), "utf-8")

        try:
            directory = self._fill_recovery_directory(write_files)
        except OSError as error:
            return f"Their settings cannot be saved ({error})."
        return (
            f"The names, notes and settings of all {len(runs)} are saved in {directory}, with"
            " recipes that train the managed ones again."
        )

    def _fill_recovery_directory(self, fill: Callable[[Path], None]) -> Path:
        """Returns the first new directory for which `fill` succeeds, or raises its last error."""
        path = self._directory.path
        prefix = f"{path.name}-recovered-{datetime.now():%Y%m%d}-"

        def fill_in(parent: Path | None) -> Path:
            with ExitStack() as on_failure:
                directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
                on_failure.callback(shutil.rmtree, directory, ignore_errors=True)
                fill(directory)
                on_failure.pop_all()
            return directory

        for parent in (path.parent, path):  # A container's volume has no writable parent.
            with suppress(*_WRITE_ERRORS):
                return fill_in(parent)
        return fill_in(None)

    def _move_to(self, directory: DataDirectory) -> None:
        with ExitStack() as on_failure:
            if not directory.holds_lock():
                on_failure.enter_context(directory.lock())
            directory.republish_address(self._address)
            self._database.relocate(directory.database_path)
            self._locks.enter_context(on_failure.pop_all())
        self._directory = directory


def _log_notice(notice: str) -> str:
    _logger.warning(notice)
    return notice
