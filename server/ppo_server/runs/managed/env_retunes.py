"""Checks a journal's environment retunes against the environment, before a run receives them."""

from collections.abc import Iterable

from ppo_core.spec.config import Config
from ppo_core.spec.journal import Journal
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.env_arguments import CheckEnvRetunes, EnvDefaults, EnvRetune


async def check_env_retunes(
    jobs: JobWorkerPool,
    journals: Iterable[tuple[Config, Journal]],
    first_update: int = 1,
) -> EnvDefaults:
    """Runs one job for all distinct retunes, or none if there are none.

    Args:
        jobs: Runs the check.
        journals: Each run's initial settings and its journal.
        first_update: Entries for earlier updates are known to be valid.

    Returns:
        The defaults of the first retuned environment, or none if no job ran.

    Raises:
        SettingsError: The environment does not accept a retune.
        JobError: The environment crashed its process or timed out.
    """
    retunes: dict[str, EnvRetune] = {}
    for config, journal in journals:
        for entry in journal[journal.count_through(first_update - 1) :]:
            if changes := entry.changes.get("env_kwargs"):
                previous = journal.get_env_changes(entry.from_update - 1)
                key = repr((config.env, config.env_kwargs, previous, changes))
                retunes[key] = EnvRetune(config, previous, changes)
    return await jobs.run(CheckEnvRetunes(list(retunes.values()))) if retunes else {}
