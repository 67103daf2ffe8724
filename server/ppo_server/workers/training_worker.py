"""The worker of a run. It trains the updates that it is granted, and decides nothing."""

import time
from collections.abc import Sequence
from contextlib import suppress

from ppo_core.checkpoint.details import serialize_detail
from ppo_core.checkpoint.trainer_state import read_checkpoint_info
from ppo_core.diagnostics.detail import UpdateDetail
from ppo_core.trainer import Trainer, warm_up
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.workers import messages, user_code
from ppo_server.workers.channel import Channel
from ppo_server.workers.handlers.code_snapshot import take_code_snapshot
from ppo_server.workers.progress_monitor import sample_progress, start_monitor
from ppo_server.workers.replay_plan import ReplayPlan
from pposcope.software import get_software_versions

# Training time between checkpoints is what a fork or a resume may have to replay.
CHECKPOINT_TRAINING_SECONDS = 1.5
CHECKPOINT_WALL_SECONDS = 5.0
MAX_CHECKPOINT_OVERHEAD = 0.02
MAX_SENT_DETAIL_BYTES = 2**26
"""A larger detail never enters the server's memory: a job replays its update into a file."""


class _TrainingWorker:
    def __init__(self, channel: Channel, imports: Sequence[str]) -> None:
        self._channel = channel
        self._imports = imports
        self._trainer: Trainer | None = None
        self._detail: UpdateDetail | None = None
        self._unsaved_seconds = 0.0
        self._saved_at = 0.0
        self._save_seconds = 0.0
        self._progress_start_time = 0.0
        """No progress is sent before it, so that fast updates send none."""
        self._last_update_seconds = 0.0
        self._needs_reload = False
        """The last run may have left state in modules or classes, where the next would find it."""

    def handle_immediately(self, command: messages.Command) -> bool:
        if not isinstance(command, messages.SendDetail):
            return False
        with self._channel.send_lock:
            detail = self._detail
        self._channel.send(messages.Detail(_serialize_if_small(detail)))
        return True

    def send_heartbeat(self) -> None:
        with self._channel.send_lock:  # No heartbeat follows the report of its own update.
            if time.perf_counter() >= self._progress_start_time and (progress := sample_progress()):
                self._channel.send(messages.Heartbeat(progress))

    def handle_command(self, command: messages.Command) -> None:
        match command:
            case messages.Open(plan):
                self._open_run(plan)
            case messages.Grant(through, kept_count, entries, acknowledged_update) if self._trainer:
                self._trainer.journal = self._trainer.journal.splice(kept_count, entries)
                while self._trainer.updates < through:
                    if self._trainer.stop_reason and self._trainer.updates > acknowledged_update:
                        break
                    self._run_update(self._trainer)
            case messages.Save() if self._trainer:
                self._send_checkpoint(self._trainer, command)
            case messages.Close():
                if self._trainer:
                    self._trainer.close()
                self._trainer = self._detail = None
                self._channel.send(messages.Ready())

    def discard_trainer(self) -> None:
        """After an error the trainer can neither continue nor be saved."""
        trainer, self._trainer = self._trainer, None
        if trainer:
            with suppress(Exception):  # The first error is the one to report.
                trainer.close()

    def _open_run(self, plan: ReplayPlan) -> None:
        self._progress_start_time = self._last_update_seconds = 0.0
        replayed_count = 0

        def count_update(trainer: Trainer) -> None:
            nonlocal replayed_count
            replayed_count += 1

        if self._needs_reload:
            user_code.reload_imports()
        user_code.load_imports(self._imports)
        code, source_paths = take_code_snapshot(plan.config.env)
        trainer = self._trainer = plan.load_trainer(count_update)
        self._detail = trainer.detail
        self._saved_at, self._save_seconds = time.monotonic(), 0.0
        # No replay can start from the plan's checkpoint, so the next update gets one of its own.
        self._unsaved_seconds = CHECKPOINT_TRAINING_SECONDS if trainer.inexact else 0.0
        is_restorable = bool(trainer.inexact) or replayed_count == len(plan.updates)
        self._needs_reload = not is_restorable
        self._channel.send(
            messages.Opened(
                trainer.inexact, is_restorable, code, source_paths, get_software_versions()
            )
        )

    def _run_update(self, trainer: Trainer) -> None:
        started = time.perf_counter()
        is_slow = self._last_update_seconds >= messages.SLOW_UPDATE_SECONDS
        self._progress_start_time = started + (0 if is_slow else messages.SLOW_UPDATE_SECONDS)
        record = trainer.update()
        seconds = self._last_update_seconds = time.perf_counter() - started
        self._unsaved_seconds += seconds
        best = self._create_checkpoint(trainer) if trainer.best_update == record.update else None
        report = messages.Updated(record, seconds, trainer.backend, trainer.stop_reason, best)
        with self._channel.send_lock:  # A detail is never ahead of its record, nor behind it.
            self._detail = trainer.detail
            self._channel.send(report)
        seconds_since_save = time.monotonic() - self._saved_at
        is_due = self._unsaved_seconds >= CHECKPOINT_TRAINING_SECONDS or (
            seconds_since_save >= CHECKPOINT_WALL_SECONDS
        )
        if is_due and self._save_seconds <= MAX_CHECKPOINT_OVERHEAD * seconds_since_save:
            self._send_checkpoint(trainer, None)

    def _create_checkpoint(self, trainer: Trainer) -> Checkpoint:
        # Processor time, so that a busy machine does not inflate a checkpoint's cost.
        started = time.thread_time()
        checkpoint = Checkpoint(
            trainer.updates, trainer.training_time, trainer.to_bytes(with_journal=False)
        )
        self._save_seconds = time.thread_time() - started
        self._unsaved_seconds, self._saved_at = 0.0, time.monotonic()
        return checkpoint

    def _send_checkpoint(self, trainer: Trainer, request: messages.Save | None) -> None:
        checkpoint = self._create_checkpoint(trainer)
        detail = trainer.detail if request and request.with_detail else None
        is_restorable = not (detail and read_checkpoint_info(checkpoint.data).unrestorable_reason)
        self._needs_reload |= not is_restorable
        stored_detail = _serialize_if_small(detail)
        self._channel.send(messages.Saved(checkpoint, stored_detail, request, is_restorable))


def _serialize_if_small(detail: UpdateDetail | None) -> bytes | None:
    return serialize_detail(detail) if detail and detail.nbytes <= MAX_SENT_DETAIL_BYTES else None


def run_worker(channel: Channel, imports: Sequence[str]) -> None:
    worker = _TrainingWorker(channel, imports)
    channel.start_reader(worker.handle_immediately)
    warm_up()
    start_monitor(worker.send_heartbeat)
    with suppress(Exception, SystemExit):  # Opening a run tries again, and reports the error.
        user_code.load_imports(imports)
    channel.send(messages.Ready())
    while True:
        command = channel.receive()
        try:
            worker.handle_command(command)
        except BaseException as error:
            channel.send(user_code.describe_error(error))
            worker.discard_trainer()
