"""Downsampled series of stored runs, cached so that a live chart costs only its new records."""

import asyncio
from collections.abc import Hashable, Iterable, Mapping

from cachetools import LRUCache

from ppo_core.errors import Problem, SettingsError, format_suggestion
from ppo_server.analysis.downsampling import UPDATE, DownsampledSeries, SeriesView, X, Y
from ppo_server.analysis.groups import CODE_SETTING
from ppo_server.errors import NotFoundError
from ppo_server.schemas.charts import (
    MAX_RESPONSE_POINTS,
    Axis,
    Line,
    Mark,
    RunSeries,
    Series,
    SeriesRequest,
)
from ppo_server.schemas.journal import sample_entries
from ppo_server.schemas.runs import DECLARED_SCALARS, Run
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun

CHUNK_UPDATES = 16_384
"""Updates read at a time. The event loop runs between chunks."""


def build_view(request: SeriesRequest) -> SeriesView:
    low, high = sorted(request.range or (SeriesView.low, SeriesView.high))
    return SeriesView(low, high, request.points, request.smoothing)


def check_series_request(request: SeriesRequest, stored_runs: Iterable[StoredRun]) -> None:
    """Raises SettingsError if the response would be too large, or if a key is unknown."""
    point_count = len(request.runs) * len(request.keys) * request.points
    if point_count > MAX_RESPONSE_POINTS:
        message = f"times runs times keys must be at most {MAX_RESPONSE_POINTS}; got {point_count}."
        raise SettingsError(Problem("points", message, "limit_exceeded"))
    check_scalar_keys({f"keys.{i}": key for i, key in enumerate(request.keys)}, stored_runs)


def check_scalar_keys(keys_by_field: Mapping[str, str], stored_runs: Iterable[StoredRun]) -> None:
    """Raises SettingsError for a key that is neither declared nor recorded by `stored_runs`."""
    known_keys = set(DECLARED_SCALARS)
    if not known_keys.issuperset(keys_by_field.values()):
        known_keys.update(*(run.metric_keys for run in stored_runs))
    for field, key in keys_by_field.items():
        if key not in known_keys:
            message = (
                f"{key[:100]!r} is not a scalar of any run.{format_suggestion(key, known_keys)}"
            )
            raise SettingsError(Problem(field, message))


class SeriesReader:
    """Values are cached by `Run.history_key`, so they never go stale."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._series: LRUCache[Hashable, DownsampledSeries] = LRUCache(
            8 * 2**20, getsizeof=lambda series: series.nbytes + 1000
        )
        self._positions: LRUCache[Hashable, float] = LRUCache(20_000)

    async def read_downsampled(
        self, run: Run, keys: Iterable[str], axis: Axis, view: SeriesView
    ) -> dict[str, DownsampledSeries]:
        """Returns a series for each of `keys`, against `axis`, through `run.update`."""
        series_by_key = {
            key: self._series.get((run.history_key, key, axis, view)) or DownsampledSeries(view)
            for key in keys
        }
        while outdated_keys := [
            key
            for key, series in series_by_key.items()
            if series.last_update < run.update and not series.is_complete
        ]:
            after = min(series_by_key[key].last_update for key in outdated_keys)
            try:
                columns = self._store.records.read_columns(
                    run.id, {"update", axis, *outdated_keys}, after, CHUNK_UPDATES
                )
            except NotFoundError:  # The run was deleted, which must not fail the other runs.
                break
            if not len(columns["update"]):  # An import has shortened its history.
                break
            for key in outdated_keys:
                series = series_by_key[key].append(columns["update"], columns[axis], columns[key])
                self._series[run.history_key, key, axis, view] = series_by_key[key] = series
            await asyncio.sleep(0)
        return series_by_key

    async def read_run_series(self, run: Run, request: SeriesRequest) -> RunSeries:
        """Returns a run's series with the positions of its retunes and of its fork point."""
        axis = request.x
        marks = [
            Mark(x=self.get_position(run, axis, entry.from_update - 1), **dict(entry))
            for entry in sample_entries(run.journal, run.update + 1)
            if entry.changes.keys() - {"total_timesteps"}
        ]
        marks += [
            Mark(
                x=self.get_position(run, axis, update - 1),
                from_update=update,
                changes={CODE_SETTING: entry.version},
            )
            for entry in run.code_versions[1:]
            if (update := entry.from_update) <= run.update + 1
        ]
        marks.sort(key=lambda mark: mark.from_update)
        fork_x = None if run.forked_at is None else self.get_position(run, axis, run.forked_at)
        downsampled = await self.read_downsampled(run, request.keys, axis, build_view(request))
        series = {key: _to_response(series) for key, series in downsampled.items()}
        return RunSeries(id=run.id, update=run.update, fork_x=fork_x, marks=marks, series=series)

    def get_position(self, run: Run, axis: Axis, update: int) -> float:
        """Returns the value of `axis` at the end of `update`."""
        if update == 0:
            return 0
        if (run.history_key, axis, update) not in self._positions:
            columns = self._store.records.read_columns(run.id, [axis], update - 1, 1)
            self._positions[run.history_key, axis, update] = columns[axis][0]
        return self._positions[run.history_key, axis, update]


def _to_response(series: DownsampledSeries) -> Series:
    points, smoothed = series.extremes, series.smoothed
    line = Line(x=smoothed[X].tolist(), y=smoothed[Y].tolist()) if series.view.smoothing else None
    updates = points[UPDATE].astype(int).tolist()
    return Series(x=points[X].tolist(), y=points[Y].tolist(), update=updates, smoothed=line)
