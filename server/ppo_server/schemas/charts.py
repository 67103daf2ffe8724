"""The requests and responses of charts over time."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, JsonValue

from ppo_server.schemas.base import Name, RequestModel, ResponseModel

Axis = Literal["timesteps", "update", "training_time"]

MAX_RUNS = 2000
MAX_KEYS = 500
MAX_RESPONSE_POINTS = 1_000_000


Statistic = Literal["mean", "median", "iqm"]
RunIds = Annotated[list[str], Field(max_length=MAX_RUNS)]
"""Ids of runs that no longer exist are left out of the reply."""


class SeriesRequest(RequestModel):
    runs: RunIds
    keys: list[Name] = Field(max_length=MAX_KEYS)
    """Declared scalars, or any of a run's `metric_keys`."""
    x: Axis = "timesteps"
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    """The part of the x axis to cover; one point beyond each edge comes too."""
    points: int = Field(300, ge=16, le=2000)
    """The most points in one series."""
    smoothing: float = Field(0, ge=0, le=0.999)
    """The weight that an exponential moving average keeps from one update to the next."""


class Line(ResponseModel):
    x: list[float]
    y: list[float]


class Series(Line):
    """Real points, among them the lowest and highest of every interval."""

    update: list[int]
    smoothed: Line | None


class Mark(ResponseModel):
    x: float
    """The end of the last update before the change."""
    from_update: int
    changes: dict[str, JsonValue]
    """A journal entry's, or the new `code_version`."""


class RunSeries(ResponseModel):
    id: str
    update: int
    fork_x: float | None
    marks: list[Mark]
    series: dict[str, Series]


class SeriesReply(ResponseModel):
    runs: list[RunSeries]


class RunStack(ResponseModel):
    id: str
    x: list[float]
    terms: dict[str, list[float]]
    """Each key's smoothed value at every `x`; 0 before its first record and after its last."""


class StacksReply(ResponseModel):
    runs: list[RunStack]


class RatioMap(ResponseModel):
    """Ratio histograms of evenly spaced updates: an entry in each list for each."""

    update: list[int]
    x: list[float]
    clip_range: list[float | None]
    density: list[list[float]]
    """Each bin's share of the ratios, divided by its width."""


class RatioMapReply(RatioMap):
    run: RunSeries
    """The positions of the retunes and of the fork point, with no series."""


class BandsRequest(SeriesRequest):
    statistic: Statistic = "mean"


class Band(ResponseModel):
    x: list[float]
    centre: list[float]
    low: list[float]
    high: list[float]
    runs: list[int]
    """The number of independent runs behind each point."""


class GroupBands(ResponseModel):
    id: str
    bands: dict[str, Band]


class BandsReply(ResponseModel):
    groups: list[GroupBands]
    """Those with at least two independent runs."""
