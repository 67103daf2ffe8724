"""What the charts over time draw."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from ppo_server.analysis.downsampling import SeriesView
from ppo_server.analysis.metric_catalog import build_catalog
from ppo_server.analysis.series import check_series_request
from ppo_server.analysis.stacks import compute_stack
from ppo_server.api.services import ServicesDep
from ppo_server.schemas.charts import (
    Axis,
    RatioMapReply,
    RunIds,
    SeriesReply,
    SeriesRequest,
    StacksReply,
)
from ppo_server.schemas.metrics import MetricCatalog

router = APIRouter(prefix="/api", tags=["series"])

Edge = Annotated[float | None, Query(allow_inf_nan=False, description="In the x axis's unit.")]
Epoch = Annotated[
    int | None,
    Query(ge=-1, description="From 0; -1, or one that did not run, is the last. Omit it for all."),
]


@router.post("/series")
async def get_series(request: SeriesRequest, services: ServicesDep) -> SeriesReply:
    """Scalars over time, downsampled so that no spike is lost, with retunes and fork points."""
    check_series_request(request, services.runs.registry)
    runs = services.runs.find_runs(request.runs)
    return SeriesReply(runs=[await services.series.read_run_series(run, request) for run in runs])


@router.post("/series/stacks")
async def get_stacks(request: SeriesRequest, services: ServicesDep) -> StacksReply:
    """Scalars over time on a common x axis, for stacking reward terms."""
    check_series_request(request, services.runs.registry)
    runs = services.runs.find_runs(request.runs)
    return StacksReply(runs=[await compute_stack(services.series, run, request) for run in runs])


@router.post("/metrics")
async def get_metric_catalog(
    runs: Annotated[RunIds, Body(embed=True)], services: ServicesDep
) -> MetricCatalog:
    """The metrics that these runs have recorded, with their task metrics and reward terms."""
    return build_catalog(services.runs.find_runs(runs))


@router.get("/runs/{run_id}/ratio-map")
async def get_ratio_map(
    run_id: str,
    services: ServicesDep,
    x: Axis = "timesteps",
    epoch: Epoch = None,
    columns: Annotated[int, Query(ge=16, le=500)] = 100,
    low: Edge = None,
    high: Edge = None,
) -> RatioMapReply:
    """Ratio histograms over time, with the clip range that each was made under."""
    edges = sorted(
        [SeriesView.low if low is None else low, SeriesView.high if high is None else high]
    )
    run = services.runs.get_run(run_id)
    view = SeriesView(edges[0], edges[1], columns)
    ratio_map = await services.ratio_maps.read(run, x, epoch, view)
    marks = await services.series.read_run_series(run, SeriesRequest(runs=[run.id], keys=[], x=x))
    return RatioMapReply.model_construct(**dict(ratio_map), run=marks)
