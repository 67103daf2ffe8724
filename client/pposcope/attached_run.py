"""`attach`: reports a training loop to PPO Scope, which can then pause, retune and stop it."""

import atexit
import base64
import os
import secrets
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np

from pposcope.conversion import (
    MAX_NAME_LENGTH,
    convert_settings,
    copy_samples,
    to_array,
    to_finite_number,
    to_text,
)
from pposcope.notices import print_notice
from pposcope.record_builder import RecordBuilder, UpdateSamples
from pposcope.reporter import RETRY_SECONDS, Control, Destination, Reporter, Value
from pposcope.software import get_script_command, get_software_versions

MAX_TUNABLES = 100
DETAIL_CHUNK_BYTES = 3 * 2**16
_MAX_TRACEBACK_LENGTH = 20_000
_CLIP_RANGE_NAMES = ("clip_range", "clip_coef", "clip_param", "clip_eps")
"""What SB3, CleanRL, rsl_rl and PureJaxRL call epsilon."""


class TrainingStopped(SystemExit):
    """Raised by `begin_update` after a stop command. The run's `with` block absorbs it."""


def attach(
    name: str | None = None,
    config: Any = None,
    tunable: Mapping[str, Value] | None = None,
    *,
    project: str | None = None,
    data: Path | str | None = None,
    url: str | None = None,
    token: str | None = None,
) -> "AttachedRun":
    """Starts a run. It needs no running server: records wait on disk for one.

    Args:
        name: The run's name; by default its environment and number.
        config: The script's settings, as a mapping, a dataclass or a namespace. `env` (or
            `env_id`), `seed` and `total_timesteps` give the run its task, seed and budget.
        tunable: The initial value of each number that may be retuned.
        project: The project that the run belongs to.
        data: The server's data directory; by default PPOSCOPE_DATA, or the per-user one.
        url: The server's address, instead of `data`; by default PPOSCOPE_URL.
        token: Its access token; by default PPOSCOPE_TOKEN, or the data directory's.

    Raises:
        TypeError: `config` is not a mapping, or a tunable is not a number.
        ValueError: `url` is malformed, or there are too many tunables.
    """
    run = AttachedRun(name, project, Destination(data, url, token))
    run.open({} if config is None else config, tunable or {})
    return run


class AttachedRun:
    """A script's run. Use it as a context manager, from one thread."""

    def __init__(self, name: str | None, project: str | None, destination: Destination) -> None:
        self.id = secrets.token_hex(6)
        self.retunes: dict[str, Value] = {}
        """The tunables that have been retuned since `open`."""
        self._name, self._project, self._destination = name, project, destination
        self._builder = RecordBuilder()
        self._reporter: Reporter | None = None
        self._segment = 0
        self._training_seconds = 0.0
        # The background threads set `_control` and read `_detail`, under this condition.
        self._condition = threading.Condition()
        self._control = Control()
        self._detail: tuple[int, Callable[[], bytes | None]] | None = None
        self._step_count = self._applied_revision = 0
        self._unreported_changes: dict[str, Value] = {}

    @property
    def timesteps(self) -> int:
        """The total at the end of the latest update."""
        return self._builder.timesteps

    @property
    def is_stop_requested(self) -> bool:
        return self._control.stopped

    def open(
        self,
        config: Any,
        tunable: Mapping[str, Value],
        has_details: bool = False,
        min_minibatch_size: int = 1,
    ) -> None:
        """Starts reporting. A run that has been closed continues its history.

        Args:
            config, tunable: See `attach`.
            has_details: `report_update` will be given each update's samples, for Inspect.
            min_minibatch_size: A retuned `batch_size` may leave no smaller minibatch than this.
        """
        self._tunables = _convert_tunables(tunable)
        self._settings = self._tunables | convert_settings(config)
        if "env_id" in self._settings and "env" not in self._settings:
            self._settings["env"] = self._settings.pop("env_id")
        self.retunes, self._segment = {}, self._segment + 1
        self._control = replace(self._control, stopped=False)
        self._minibatches: list[tuple[Any, Any]] = []
        self._update_start_time = time.perf_counter()
        self._process_id, self._previous_error = os.getpid(), _get_uncaught_error()
        try:
            self._reporter = Reporter(self._destination, self.id, self._handle_control)
        except OSError as error:
            print_notice(f"Training continues unrecorded, as no spool can be created: {error}")
            return
        atexit.register(self._close_at_exit)
        self._report(
            type="start",
            segment=self._segment,
            time=time.time(),
            name=to_text(self._name or "", MAX_NAME_LENGTH).strip(),
            project=to_text(self._project or "", MAX_NAME_LENGTH).strip() or None,
            settings=self._settings,
            tunables=self._tunables,
            has_details=has_details,
            min_minibatch_size=min_minibatch_size,
            software_versions=get_software_versions(),
            script_command=get_script_command(),
        )

    def __enter__(self) -> "AttachedRun":
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        error_traceback: TracebackType | None,
    ) -> bool:
        self.close(error)
        return isinstance(error, TrainingStopped)

    def begin_update(self) -> dict[str, Any]:
        """Blocks while the run is paused, and returns the tunables for the update that follows.

        Raises:
            TrainingStopped: The run has been stopped.
        """
        with self._condition:
            control = self._wait_until_granted()
        if control.stopped:
            raise TrainingStopped
        for name, (revision, value) in control.changes.items():
            if revision > self._applied_revision:
                self._tunables[name] = self.retunes[name] = self._unreported_changes[name] = value
        self._applied_revision = control.revision
        self._minibatches = []
        self._update_start_time = time.perf_counter()
        return dict(self._tunables)

    def log_minibatch(self, ratios: Any, advantages: Any = None) -> None:
        """Takes one minibatch of one epoch, as tensors or arrays. A GPU is not synchronised.

        Args:
            ratios: pi_new(a | s) / pi_old(a | s) for each sample.
            advantages: What multiplies them in the objective. Gives `zero_gradient_fraction`.
        """
        advantages = () if advantages is None else advantages
        self._minibatches.append((copy_samples(ratios), copy_samples(advantages)))

    def end_update(
        self,
        timesteps: int,
        *,
        advantages: Any = None,
        value_targets: Any = None,
        values: Any = None,
        episode_returns: Any = None,
        episode_lengths: Any = None,
        scalars: Mapping[str, Any] | None = None,
    ) -> None:
        """Records the update. Tensors, arrays and lists of any shape are accepted.

        Args:
            timesteps: The environment steps taken since the run began.
            advantages: One for each sample of the rollout, before normalisation.
            value_targets: The critic's regression target for each sample.
            values: The critic's prediction for each sample during the rollout.
            episode_returns: Those of the episodes that ended in the update.
            episode_lengths: Their numbers of steps.
            scalars: Other numbers to chart. One that has a tunable's name states the value that
                was really used, for example after annealing.

        Raises:
            ValueError: `timesteps` is less than at the previous update.
        """
        if (timesteps := int(timesteps)) < self.timesteps:
            raise ValueError(
                f"timesteps must be the total so far, at least {self.timesteps}; got {timesteps}."
            )
        ratios, ratio_advantages = (
            np.concatenate([[], *(to_array(minibatch[column]) for minibatch in self._minibatches)])
            for column in (0, 1)
        )
        self._minibatches = []
        with np.errstate(all="ignore"):
            log_ratios = np.log(ratios)
        columns = advantages, value_targets, values, episode_returns, episode_lengths
        arrays = (to_array(() if column is None else column) for column in columns)
        samples = UpdateSamples(log_ratios, ratio_advantages, *arrays)
        self.report_update(timesteps, samples, scalars or {})

    def report_update(
        self,
        timesteps: int,
        samples: UpdateSamples,
        scalars: Mapping[str, Any],
        encode_detail: Callable[[], bytes | None] | None = None,
    ) -> None:
        """Like `end_update`, for an integration that has converted its samples.

        Args:
            timesteps, samples, scalars: See `end_update`.
            encode_detail: Returns the update's samples for Inspect. Any thread may call it.
        """
        seconds = max(time.perf_counter() - self._update_start_time, 1e-9)
        self._training_seconds += seconds
        scalars = {
            "steps_per_second": (timesteps - self.timesteps) / seconds,
            "training_time": self._training_seconds,
            **self._tunables,
            **scalars,
        }
        candidates = (
            to_finite_number(source.get(name))
            for source in (scalars, self._settings)
            for name in _CLIP_RANGE_NAMES
        )
        clip_range = next((value for value in candidates if value is not None), None)
        scalars["clip_range"] = clip_range
        record = self._builder.build_record(timesteps, samples, clip_range, scalars)
        changes, revision = self._unreported_changes, self._applied_revision
        with self._condition:
            if self._report(
                type="update", record=asdict(record), changes=changes, revision=revision
            ):
                self._builder.update, self._unreported_changes = record.update, {}
                self._detail = (record.update, encode_detail) if encode_detail else None
        self._builder.timesteps = timesteps
        self._update_start_time = time.perf_counter()

    def close(self, error: BaseException | None = None) -> None:
        """Ends the run: as finished, or as stopped or failed according to `error`."""
        with self._condition:
            if not (reporter := self._reporter) or os.getpid() != self._process_id:
                return
            self._report_detail()
            self._report(type="end", segment=self._segment, **_describe_end(error))
            self._reporter = None
        atexit.unregister(self._close_at_exit)
        reporter.close()

    def find_uncaught_error(self) -> BaseException | None:
        """Returns the exception that has reached the interpreter or the notebook since `open`."""
        error = _get_uncaught_error()
        return None if error is self._previous_error else error

    def _close_at_exit(self) -> None:
        stop = TrainingStopped() if self.is_stop_requested else None
        self.close(self.find_uncaught_error() or stop)

    def _wait_until_granted(self) -> Control:
        reported_revision, is_disconnected = None, False
        while True:
            control, reporter = self._control, self._reporter
            if control.stopped or not control.paused or not reporter:
                self._step_count = control.step_count
                return control
            if self._step_count < control.step_count:
                self._step_count += 1
                return control
            if reported_revision is None:
                print_notice(f"Paused after update {self._builder.update}.")
                self._report_detail()
            if reported_revision != control.revision:
                reported_revision = control.revision
                self._report(type="paused", revision=control.revision)
            if reporter.error and not is_disconnected:
                print_notice(
                    "This run is paused, and its server does not answer. Waiting for it: start the"
                    " server and resume the run there, or press Ctrl-C to end the script."
                )
            is_disconnected = reporter.error is not None
            self._condition.wait(RETRY_SECONDS)

    def _handle_control(self, control: Control | None) -> None:
        with self._condition:
            self._control = control or Control()
            if self._control.wants_detail:
                self._report_detail()
            self._condition.notify_all()

    def _report_detail(self) -> None:
        """Sends the latest update's samples once, in chunks that fit a request."""
        if not self._detail:
            return
        (update, encode_detail), self._detail = self._detail, None
        data = encode_detail() or b""
        for offset in range(0, len(data), DETAIL_CHUNK_BYTES):
            chunk = base64.b64encode(data[offset : offset + DETAIL_CHUNK_BYTES]).decode()
            self._report(type="detail", update=update, offset=offset, size=len(data), data=chunk)

    def _report(self, **event: object) -> bool:
        return self._reporter is not None and self._reporter.report(event)


def _convert_tunables(tunable: Mapping[str, Any]) -> dict[str, Any]:
    if len(tunable) > MAX_TUNABLES:
        raise ValueError(f"tunable may have at most {MAX_TUNABLES} entries; got {len(tunable)}.")
    converted = {}
    for name, value in tunable.items():
        if value is not None and to_finite_number(value) is None:
            raise TypeError(f"tunable[{name!r}] must be a finite number or None; got {value!r}.")
        converted[to_text(name, MAX_NAME_LENGTH)] = (
            value.item() if hasattr(value, "item") else value
        )
    return converted


def _get_uncaught_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _describe_end(error: BaseException | None) -> dict[str, str]:
    if error is None:
        return {"status": "finished"}
    if isinstance(error, KeyboardInterrupt) or (isinstance(error, SystemExit) and not error.code):
        return {"status": "stopped"}
    stack = "".join(traceback.format_exception(error))[-_MAX_TRACEBACK_LENGTH:]
    return {
        "status": "failed",
        "error": to_text(f"{type(error).__name__}: {error}"),
        "traceback": to_text(stack, _MAX_TRACEBACK_LENGTH),
    }
