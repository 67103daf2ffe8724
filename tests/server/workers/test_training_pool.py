"""Idle training workers."""

import asyncio

from ppo_server.workers import training_pool
from ppo_server.workers.local import LocalLauncher


def test_reusing_a_worker_restarts_its_idle_timeout(monkeypatch):
    async def count_idle_workers():
        launcher = LocalLauncher([])
        pool = training_pool.TrainingWorkerPool(launcher, lambda: None)
        try:
            monkeypatch.setattr(training_pool, "IDLE_TIMEOUT_SECONDS", 0)
            pool.release(pool.acquire())
            monkeypatch.setattr(training_pool, "IDLE_TIMEOUT_SECONDS", 1000)
            for worker in [pool.acquire(), pool.acquire()]:
                pool.release(worker)
            await asyncio.sleep(0.01)
            return len(pool)
        finally:
            await launcher.close()

    assert asyncio.run(count_idle_workers()) == 2
