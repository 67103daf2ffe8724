"""The registered environments, and their arguments."""

from contextlib import suppress

from fastapi import APIRouter

from ppo_core.errors import SettingsError
from ppo_core.spec.config import parse_values
from ppo_server.api.services import ServicesDep
from ppo_server.errors import JobError
from ppo_server.schemas.declarations import Environment
from ppo_server.schemas.env_arguments import ConstructorArgument, TunableArgument
from ppo_server.workers.jobs.env_arguments import ListConstructorArguments, ListTunableArguments
from ppo_server.workers.jobs.environments import ListEnvironments

router = APIRouter(prefix="/api", tags=["declarations"])


@router.get("/environments")
async def list_environments(services: ServicesDep) -> list[Environment]:
    """Every registered environment, the imported ones first."""
    return await services.jobs.run(ListEnvironments())


@router.get("/env-arguments")
async def list_constructor_arguments(env: str, services: ServicesDep) -> list[ConstructorArgument]:
    """What `env_kwargs` can set for a new run of `env`, with the defaults."""
    return await services.jobs.run(ListConstructorArguments(parse_values({"env": env})["env"]))


@router.get("/runs/{run_id}/env-arguments")
async def list_tunable_arguments(run_id: str, services: ServicesDep) -> list[TunableArgument]:
    """The arguments of a run's environment that a retune or a fork can change.

    It is empty if the environment cannot be created, which the run reports when it trains.
    """
    if config := services.runs.get_run(run_id).config:
        with suppress(SettingsError, JobError):
            return await services.jobs.run(ListTunableArguments(config))
    return []
