"""Starting, monitoring and controlling searches. `/api/sweeps` lists them, with `kind` `search`."""

from typing import Literal

from fastapi import APIRouter

from ppo_server.api.services import ServicesDep
from ppo_server.schemas.searches import Search, SearchRequest

router = APIRouter(prefix="/api/searches", tags=["searches"])


@router.post("")
async def start_search(body: SearchRequest, services: ServicesDep) -> Search:
    """Starts the first trials, or nothing if a bound or a choice is invalid."""
    return await get_search(await services.searches.start(body), services)


@router.get("/{search_id}")
async def get_search(search_id: str, services: ServicesDep) -> Search:
    return await services.searches.describe(services.sweeps.get_sweep(search_id))


@router.post("/{search_id}/{command}")
async def control_search(
    search_id: str, command: Literal["pause", "resume", "stop"], services: ServicesDep
) -> Search:
    """A stopped search starts no more runs, and so has no confirmation unless that had begun."""
    return await services.searches.describe(await services.sweeps.apply_command(search_id, command))
