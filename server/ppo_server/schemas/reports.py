"""The options of a report, and the data in its HTML file."""

from datetime import datetime

from pydantic import Field, FiniteFloat

from ppo_core.spec.setting import Setting
from ppo_server.schemas.base import Name, RequestModel, ResponseModel
from ppo_server.schemas.charts import Axis, GroupBands, RunSeries, Statistic
from ppo_server.schemas.comparison import Comparison
from ppo_server.schemas.metrics import Direction, MetricInfo
from ppo_server.schemas.runs import DriverName, Status


class ReportOptions(RequestModel):
    """For `summary` and `html`. They mean what they do in /api/compare and /api/series."""

    metric: Name = "episode_return"
    direction: Direction | None = None
    statistic: Statistic = "mean"
    threshold: FiniteFloat | None = None
    pair: tuple[str, str] | None = None
    x: Axis = "timesteps"
    smoothing: float = Field(0.6, ge=0, le=0.999)


class ReportRun(ResponseModel):
    """The only fields of a `Run` that a report discloses, and its recipe."""

    id: str
    number: int
    name: str
    env: str | None
    driver: DriverName
    status: Status
    timesteps: int
    tags: list[str]
    notes: str
    error: str | None
    parent_id: str | None
    forked_at: int | None
    recipe: str | None
    """Null unless the run is managed."""


class Report(ResponseModel):
    title: str
    created_at: datetime
    version: str
    """Of PPO Scope."""
    options: ReportOptions
    comparison: Comparison
    settings: dict[str, Setting]
    """The declarations of the settings that differ."""
    runs: list[ReportRun]
    charts: list[MetricInfo]
    omitted_chart_count: int
    series: list[RunSeries]
    """A run whose group has a band has only its marks here."""
    bands: list[GroupBands]
