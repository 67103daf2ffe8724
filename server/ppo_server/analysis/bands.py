"""One curve for a group of seeds, with its 95% band."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ppo_server.analysis.downsampling import Floats, X, Y
from ppo_server.analysis.estimates import compute_intervals
from ppo_server.analysis.groups import Group, group_runs
from ppo_server.analysis.series import SeriesReader, build_view
from ppo_server.schemas.charts import Band, BandsRequest, GroupBands, Statistic
from ppo_server.schemas.runs import Run


async def compute_bands(
    reader: SeriesReader, runs: Sequence[Run], request: BandsRequest
) -> list[GroupBands]:
    """Returns the bands of each group of `runs` that has at least two independent runs."""
    return [
        await _compute_group_bands(reader, group, request)
        for group in group_runs(runs)
        if len(group.get_independent_runs()) > 1
    ]


async def _compute_group_bands(
    reader: SeriesReader, group: Group, request: BandsRequest
) -> GroupBands:
    """Returns a band over the group's independent runs for each of `request.keys`."""
    curves: dict[str, list[Floats]] = defaultdict(list)
    last_positions: dict[str, list[float]] = defaultdict(list)
    for run in group.get_independent_runs():
        last_position = reader.get_position(run, request.x, run.update)
        series_by_key = await reader.read_downsampled(
            run, request.keys, request.x, build_view(request)
        )
        for key, series in series_by_key.items():
            if series.smoothed.size:
                curves[key].append(series.smoothed)
                last_positions[key].append(last_position)
    bands = {
        key: _compute_band(curves[key], last_positions[key], request.points, request.statistic)
        for key in request.keys
    }
    return GroupBands(id=group.id, bands=bands)


def _compute_band(
    curves: Sequence[Floats], last_positions: Sequence[float], points: int, statistic: Statistic
) -> Band:
    """A run counts only between its own first and last point: nothing is extrapolated."""
    if not curves:
        return Band(x=[], centre=[], low=[], high=[], runs=[])
    grid = np.unique(np.concatenate([curve[X] for curve in curves]))
    if len(grid) > points // 2:
        curve_ends = [curve[X, -1] for curve in curves]
        grid = np.union1d(grid[np.linspace(0, len(grid) - 1, points // 2).astype(int)], curve_ends)
    # A run that trained on past its last episode's end is missing for its long episodes, so the
    # mean of the others would be biased there.
    for curve, last_position in zip(curves, last_positions, strict=True):
        grid = grid[(grid <= curve[X, -1]) | (grid > last_position)]
    values = np.array([np.interp(grid, c[X], c[Y], left=np.nan, right=np.nan) for c in curves])
    centre, low, high = compute_intervals(values, statistic).tolist()
    runs = np.count_nonzero(~np.isnan(values), axis=0).tolist()
    return Band(x=grid.tolist(), centre=centre, low=low, high=high, runs=runs)
