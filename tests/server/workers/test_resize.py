"""A launcher whose core count changes, as a cluster's does when a node is lost or added."""

import asyncio
from contextlib import AsyncExitStack

from ppo_core import Config
from ppo_server.runs.managed.requests import NewRun
from ppo_server.runs.service import RunService
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.local import LocalLauncher
from tests.support.synthetic import open_store


def test_runs_that_no_longer_fit_are_queued_until_cores_return(tmp_path):
    async def list_statuses(store, core_counts):
        async with AsyncExitStack() as cleanup:
            launcher = LocalLauncher([], cores=2)
            cleanup.push_async_callback(launcher.close)
            runs = RunService(store, JobWorkerPool(launcher), launcher, [])
            cleanup.push_async_callback(runs.close)
            await runs.create(*(NewRun(Config(seed=s, total_timesteps=10**9)) for s in (0, 1)))
            statuses = []
            for launcher.cores in core_counts:
                launcher.on_resize()
                await asyncio.sleep(0)
                statuses.append([run.status for run in runs.list_runs()])
            return statuses

    with open_store(tmp_path) as store:
        statuses = asyncio.run(list_statuses(store, [2, 1, 2]))
    assert statuses == [["running", "running"], ["running", "queued"], ["running", "running"]]
