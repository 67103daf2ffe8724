"""The runs under a log directory, reread as their files grow."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from ppo_core.errors import Problem, SettingsError
from ppo_server.importers.tensorboard.conventions import build_history, detect_convention
from ppo_server.importers.tensorboard.run_log import RunLog, find_event_files
from ppo_server.importers.tensorboard.run_settings import infer_settings, read_hyperparameters
from ppo_server.limits import MAX_NAME_LENGTH
from ppo_server.schemas.history import MAX_KEY_LENGTH, MAX_KEYS, History

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z")


@dataclass(frozen=True)
class LoggedRun:
    source_id: str
    """Equal for every import of the same log, and different for a new log at the same path."""
    name: str
    library: str
    settings: dict[str, JsonValue]
    history: History
    modified_time: float


class LogDirectory:
    def __init__(self, root: Path | str) -> None:
        """Raises SettingsError unless `root` is a directory or an event file."""
        self.root = Path(root).expanduser().resolve()
        if not self.root.exists():
            raise SettingsError(Problem("logdir", f"{str(root)!r} does not exist."))
        if self.root.is_file() and self.root.suffix.lower() in _ARCHIVE_SUFFIXES:
            raise SettingsError(Problem("logdir", f"{str(root)!r} is an archive. Extract it."))
        self._warnings: dict[str, None] = {}
        self._reported_warning_count = 0
        self._logs: dict[Path, RunLog] = {}

    def read_changed_runs(self) -> Iterator[LoggedRun]:
        """Yields the runs that have scalars, and new events since the previous call."""
        changed = {}
        for directory, paths in find_event_files(self.root).items():
            log = self._logs.setdefault(directory, RunLog(directory))
            if log.read_new_events(paths):
                changed[directory] = log
            for file in log.files:
                if file.is_corrupt:
                    message = f"{file.path} is corrupt at byte {file.offset}; the rest is skipped."
                    self._warnings[message] = None
        hparams_logs = self._find_hparams_logs()
        for directory, log in hparams_logs.items():
            if changed.pop(log.directory, None):
                changed[directory] = self._logs[directory]
        for directory, log in changed.items():
            if run := self._build_run(log, hparams_logs.get(directory)):
                yield run

    def pop_warnings(self) -> list[str]:
        """Returns what could not be read. Each message is returned once."""
        warnings = list(self._warnings)[self._reported_warning_count :]
        self._reported_warning_count = len(self._warnings)
        return warnings

    def _find_hparams_logs(self) -> dict[Path, RunLog]:
        """torch's `add_hparams` writes a run's hyperparameters into a subdirectory of the run."""
        children: dict[Path, list[RunLog]] = {}
        for directory, log in self._logs.items():
            has_hparams = any(file.hyperparameters for file in log.files)
            if has_hparams and directory.parent in self._logs:
                children.setdefault(directory.parent, []).append(log)
        return {
            directory: log
            for directory, (log, *others) in children.items()
            if not others
            and all(len(points) == 1 for points in log.get_points().values())
            and any(file.get_points() for file in self._logs[directory].files)
        }

    def _build_run(self, log: RunLog, hparams_log: RunLog | None) -> LoggedRun | None:
        name = self._get_name(log.directory)
        logged = log.get_points()
        tags = [tag for tag in logged if 0 < len(tag) <= MAX_KEY_LENGTH - len("tag/")]
        convention = detect_convention(logged)
        tags = sorted(tags, key=lambda tag: tag not in convention.keys)[: MAX_KEYS - 1]
        if skipped_count := len(logged) - len(tags):
            limits = f"{MAX_KEYS - 1} tags of 1 to {MAX_KEY_LENGTH - len('tag/')} characters"
            self._warnings[f"{name}: {skipped_count} tags are skipped; a run keeps {limits}."] = (
                None
            )
        if not tags:
            return None
        history = build_history({tag: logged[tag] for tag in tags}, convention)
        files = log.files + (hparams_log.files if hparams_log else [])
        settings = infer_settings(log.directory, read_hyperparameters(files), convention, history)
        first = next(file for file in log.files if file.offset)
        identity = os.fsencode(f"{first.path.resolve()}\0{first.start_time}")
        source_id = hashlib.sha256(identity).hexdigest()[:32]
        return LoggedRun(source_id, name, convention.library, settings, history, log.modified_time)

    def _get_name(self, directory: Path) -> str:
        is_below_root = self.root in directory.parents
        name = directory.relative_to(self.root).as_posix() if is_below_root else directory.name
        return os.fsencode(name).decode(errors="replace")[-MAX_NAME_LENGTH:]
