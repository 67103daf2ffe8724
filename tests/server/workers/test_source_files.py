"""What is shipped to a cluster's nodes. It needs no cluster."""

import asyncio

from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.environments import CollectSourceFiles
from ppo_server.workers.local import LocalLauncher
from tests.support.cluster import write_user_code


def test_only_code_is_collected(tmp_path):
    async def collect_files():
        launcher = LocalLauncher([str(tmp_path / "mine.py")])
        try:
            return await JobWorkerPool(launcher).run(CollectSourceFiles())
        finally:
            await launcher.close()

    write_user_code(tmp_path)
    expected = {"mine.py", "neighbour.py", "package/__init__.py", "package/lazy.py"}
    assert set(asyncio.run(collect_files())) == expected
