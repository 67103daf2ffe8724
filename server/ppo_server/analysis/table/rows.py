"""Each run's fields, settings and final values, cached until the run changes."""

import asyncio
import math
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppo_core.spec.config import SETTINGS
from ppo_core.spec.schedules import SCHEDULE_PREFIX
from ppo_server.analysis.groups import CODE_SETTING, Experiment, get_group_key, get_seeds
from ppo_server.analysis.outcomes import FINAL_FRACTION, select_final_values
from ppo_server.errors import RequestError
from ppo_server.runs.naming import format_value
from ppo_server.runs.service import RunService
from ppo_server.schemas.run_table import CellValue, ColumnKind
from ppo_server.schemas.runs import ACTIVE_STATUSES, Run
from ppo_server.storage.store import Store

SLICE_SECONDS = 0.01
"""The longest that computing rows holds the event loop."""
UPDATE_INTERVAL_SECONDS = 2.0
SUMMARY_TIMEOUT_SECONDS = 0.1
"""After this long, a request leaves the remaining final values pending."""


@dataclass
class RunRow:
    run: Run
    experiment: Experiment
    group_key: Hashable
    cells: dict[ColumnKind, Mapping[str, CellValue]]
    setting_texts: dict[str, str]
    """For the settings that are scheduled or retuned."""
    summarized_position: tuple[int, int] | None = None
    """The revision and the update of the metrics in `cells`."""

    @property
    def is_summarized(self) -> bool:
        return self.summarized_position == (self.run.revision, self.run.update)


class RowIndex:
    def __init__(self, store: Store, runs: RunService) -> None:
        self._store = store
        self._runs = runs
        self._rows: dict[str, RunRow] = {}
        self._sweep_names: dict[str | None, str | None] = {None: None}

    async def list_rows(self, project: str | None) -> list[RunRow]:
        """Returns the rows of `project`, or with None of every project, newest first."""
        run_ids = [run.id for run in self._runs.registry if project in (None, run.project)]
        rows: list[RunRow] = []
        for _ in self._update_in_slices(run_ids, rows):
            await asyncio.sleep(0)
        deadline = time.monotonic() + SUMMARY_TIMEOUT_SECONDS
        # The stalest go first, so that runs that keep training cannot starve the others.
        stale_rows = [row for row in reversed(rows) if not row.is_summarized]
        for row in sorted(stale_rows, key=lambda row: row.summarized_position or ()):
            if time.monotonic() > deadline:
                break
            self._summarize(row)
            await asyncio.sleep(0)
        return rows[::-1]

    def get_summarized_row(self, run_id: str) -> RunRow:
        """Raises RunNotFoundError."""
        row = self._get_row(run_id)
        if not row.is_summarized:
            self._summarize(row)
        return row

    async def update_forever(self) -> None:
        """Keeps idle runs' rows and patches ready, so that the page need not wait for them."""
        await self._runs.encode_patches()
        change_counts = self._runs.registry.feed.change_counts
        run_ids = [run.id for run in self._runs.registry]
        while True:
            previous_counts = dict(change_counts)
            rows: list[RunRow] = []
            for _ in self._update_in_slices(run_ids, rows):
                await asyncio.sleep(0)
            for row in reversed(rows):
                if not row.is_summarized and row.run.status not in ACTIVE_STATUSES:
                    self._summarize(row)
                    await asyncio.sleep(0)
            await asyncio.sleep(UPDATE_INTERVAL_SECONDS)
            run_ids = [run_id for run_id, _ in change_counts.items() - previous_counts.items()]

    def _update_in_slices(self, run_ids: list[str], rows: list[RunRow]) -> Iterator[None]:
        """Appends the rows of the runs that still exist to `rows`, and yields after each slice."""
        slice_end = time.monotonic() + SLICE_SECONDS
        for run_id in run_ids:
            if run_id in self._runs:
                rows.append(self._get_row(run_id))
            else:
                self._rows.pop(run_id, None)
            if time.monotonic() > slice_end:
                yield
                slice_end = time.monotonic() + SLICE_SECONDS

    def _get_row(self, run_id: str) -> RunRow:
        run, previous = self._runs.get_run(run_id), self._rows.get(run_id)
        if previous and previous.run is run:
            return previous
        row = self._rows[run_id] = _build_row(run, self._get_sweep_name(run.sweep_id))
        if (values := self._store.summaries.load(run.id, run.revision, run.update)) is not None:
            row.cells["metric"], row.summarized_position = values, (run.revision, run.update)
        elif previous:
            row.cells["metric"] = previous.cells["metric"]
            row.summarized_position = previous.summarized_position
        return row

    def _get_sweep_name(self, sweep_id: str | None) -> str | None:
        if sweep_id not in self._sweep_names:
            self._sweep_names |= {sweep.id: sweep.name for sweep in self._store.sweeps.load_all()}
        return self._sweep_names.get(sweep_id)

    def _summarize(self, row: RunRow) -> None:
        run = row.run
        row.summarized_position = run.revision, run.update
        # One run that was deleted, or a store that cannot be written, must not fail the table.
        with suppress(RequestError):
            row.cells["metric"] = values = compute_final_values(self._store, run)
            if run.status not in ACTIVE_STATUSES:
                self._store.summaries.save(run.id, run.revision, run.update, values)


def compute_final_values(store: Store, run: Run) -> dict[str, float]:
    """Returns each metric's final value, as in a comparison, and the last `training_time`."""
    [steps] = store.records.read_columns(run.id, ["timesteps"], limit=run.update).values()
    tail_start = int(np.searchsorted(steps, (1 - FINAL_FRACTION) * run.timesteps))
    values: dict[str, float] = {}
    # Most metrics have a value in the last part, so only the others are read whole.
    for after in (tail_start, 0):
        keys = [key for key in run.metric_keys if key not in values]
        if not keys:
            break
        columns = store.records.read_columns(run.id, keys, after, len(steps) - after)
        for key, column in columns.items():
            if len(final := select_final_values(steps[after:], column, run.timesteps)):
                values[key] = float(final[-1] if key == "training_time" else final.mean())
    return {key: value for key, value in values.items() if math.isfinite(value)}


def _build_row(run: Run, sweep_name: str | None) -> RunRow:
    experiment = Experiment.from_run(run)
    last_values: dict[str, Any] = dict(experiment.settings)
    texts = {}
    for name in experiment.changed_names:
        last_values[name] = experiment.get_last_value(name)
        texts[name] = experiment.describe_setting(name)
    if experiment.origin_label:
        last_values["init_from"] = experiment.origin_label
    if run.initial_seed is not None:
        *earlier_seeds, last_values["seed"] = seeds = get_seeds(run).values()
        if earlier_seeds:
            texts["seed"] = " → ".join(map(str, seeds))
    if run.code_versions:
        last_values[CODE_SETTING] = run.code_versions[-1].version
    settings: dict[str, CellValue] = {}
    for name, value in last_values.items():
        settings[name] = format_value(value) if isinstance(value, list | dict) else value
        if isinstance(value, str) and name in SETTINGS and SETTINGS[name].schedulable:
            with suppress(ValueError):  # A script may describe its schedule in any words.
                settings[name] = float(value.removeprefix(SCHEDULE_PREFIX))
                texts.setdefault(name, value)
    fields: dict[str, CellValue] = {
        "name": run.name,
        "status": "damaged" if run.damage else run.status,
        "project": run.project,
        "tag": run.tags,
        "timesteps": run.timesteps,
        "update": run.update,
        "created": run.created_at.astimezone().isoformat(timespec="seconds"),
        "driver": run.driver,
        "sweep": sweep_name,
        "notes": run.notes or None,
        "id": run.id,
        "sweep_id": run.sweep_id,
    }
    cells: dict[ColumnKind, Mapping[str, CellValue]] = {
        "field": fields,
        "setting": settings,
        "metric": {},
    }
    return RunRow(run, experiment, get_group_key(run, experiment), cells, texts)
