"""The six steps of any update of any run, and of typed numbers."""

from typing import Annotated

from fastapi import APIRouter, Query

from ppo_server.api.services import ServicesDep
from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.schemas.inspection import (
    Inspection,
    InspectQuery,
    SixSteps,
    TraceRequest,
)
from ppo_server.workers.jobs.tracing import InspectUpdate, TraceSteps

router = APIRouter(prefix="/api", tags=["inspect"])


@router.get("/runs/{run_id}/inspect")
async def inspect_update(
    run_id: str, query: Annotated[InspectQuery, Query()], services: ServicesDep
) -> Inspection:
    """An update's real samples. A past update is replayed first; 409 if that is inexact."""
    detail = await services.details.load(run_id, query.update)
    config = services.runs.get_run(run_id).config
    return await services.jobs.run(InspectUpdate(detail.content, query, config))


@router.get("/runs/{run_id}/inspect/progress")
async def get_replay_progress(run_id: str, update: int, services: ServicesDep) -> ReplayProgress:
    """The progress of a pending request to inspect this update."""
    services.runs.require_support(run_id, "inspect")
    return services.details.get_progress(run_id, update)


@router.post("/trace")
async def trace_steps(request: TraceRequest, services: ServicesDep) -> SixSteps:
    """One episode's steps, traced through GAE and the clipped objective."""
    return await services.jobs.run(TraceSteps(request))
