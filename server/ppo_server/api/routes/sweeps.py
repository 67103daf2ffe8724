"""Starting, monitoring and controlling sweeps."""

from fastapi import APIRouter

from ppo_server.api.services import ServicesDep
from ppo_server.schemas.sweeps import (
    CombinationCount,
    MoreSeedsRequest,
    Sweep,
    SweepPreview,
    SweepRequest,
    ValueLists,
)
from ppo_server.tuning.sweep_plans import count_combinations, plan_more_seeds

router = APIRouter(prefix="/api/sweeps", tags=["sweeps"])


@router.post("")
async def start_sweep(body: SweepRequest, services: ServicesDep) -> Sweep:
    """Starts every combination with every seed, or nothing if one of them is invalid."""
    return await services.sweeps.start(services.sweeps.plan(body))


@router.post("/preview")
async def preview_sweep(body: SweepRequest, services: ServicesDep) -> SweepPreview:
    """Makes the same checks as starting it, and starts nothing."""
    plan = services.sweeps.plan(body)
    runs, timesteps = len(plan.runs), await services.sweeps.validate(plan)
    return SweepPreview(runs=runs, combinations=runs // body.seeds, timesteps=timesteps)


@router.post("/count")
async def count_sweep_combinations(body: ValueLists) -> CombinationCount:
    """Counts the combinations of lists that are still being typed, so a bad one is no error."""
    return count_combinations(body.vary)


@router.post("/more-seeds")
async def add_seeds(body: MoreSeedsRequest, services: ServicesDep) -> Sweep:
    """Starts, as a sweep, the runs that these runs' groups lack."""
    for run_id in body.runs:
        services.runs.require_support(run_id, "fork")
    return await services.sweeps.start(
        plan_more_seeds(services.runs.find_runs(body.runs), body.seeds)
    )


@router.get("")
async def list_sweeps(services: ServicesDep) -> list[Sweep]:
    """Oldest first. A sweep is deleted with the last of its runs."""
    return services.sweeps.list_sweeps()


@router.get("/{sweep_id}")
async def get_sweep(sweep_id: str, services: ServicesDep) -> Sweep:
    return services.sweeps.get_sweep(sweep_id)


@router.post("/{sweep_id}/pause")
async def pause_sweep(sweep_id: str, services: ServicesDep) -> Sweep:
    return await services.sweeps.apply_command(sweep_id, "pause")


@router.post("/{sweep_id}/resume")
async def resume_sweep(sweep_id: str, services: ServicesDep, allow_fork: bool = True) -> Sweep:
    """Resumes its paused runs. Stopped and failed runs are left as they are."""
    return await services.sweeps.apply_command(sweep_id, "resume", allow_fork)


@router.post("/{sweep_id}/stop")
async def stop_sweep(sweep_id: str, services: ServicesDep) -> Sweep:
    return await services.sweeps.apply_command(sweep_id, "stop")
