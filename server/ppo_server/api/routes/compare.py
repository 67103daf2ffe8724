"""Runs grouped over seeds: their table, their verdict and their confidence bands."""

from fastapi import APIRouter

from ppo_server.analysis.bands import compute_bands
from ppo_server.analysis.comparison import compare_runs
from ppo_server.analysis.series import check_scalar_keys, check_series_request
from ppo_server.api.services import ServicesDep
from ppo_server.schemas.charts import BandsReply, BandsRequest
from ppo_server.schemas.comparison import CompareRequest, Comparison

router = APIRouter(prefix="/api/compare", tags=["compare"])


@router.post("")
async def get_comparison(body: CompareRequest, services: ServicesDep) -> Comparison:
    """Each group's results, the settings that differ, and a verdict on two of the groups."""
    check_scalar_keys({"metric": body.metric}, services.runs.registry)
    return await compare_runs(services.outcomes, services.runs.find_runs(body.runs), body)


@router.post("/bands")
async def get_bands(body: BandsRequest, services: ServicesDep) -> BandsReply:
    """Each group's curve with its 95% band."""
    check_series_request(body, services.runs.registry)
    runs = services.runs.find_runs(body.runs)
    return BandsReply(groups=await compute_bands(services.series, runs, body))
