"""The schedules of a run's settings."""

from fastapi import APIRouter

from ppo_core.spec.config import RETUNABLE_SETTINGS
from ppo_core.spec.journal import Journal, resolve_settings
from ppo_core.spec.schedules import LinearSchedule
from ppo_server.api.services import ServicesDep

router = APIRouter(prefix="/api", tags=["runs"])


@router.get("/runs/{run_id}/final-schedule-values")
async def get_final_schedule_values(run_id: str, services: ServicesDep) -> dict[str, float]:
    """The value that each schedule holds after the run's initial budget, unless it is retuned."""
    run = services.runs.get_run(run_id)
    if not (config := run.config):
        return {}
    final_settings = resolve_settings(config, Journal(), 1, config.total_timesteps)
    return {
        name: getattr(final_settings, name)
        for name in RETUNABLE_SETTINGS
        if name in run.used_settings and isinstance(getattr(config, name), LinearSchedule)
    }
