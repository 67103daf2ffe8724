"""Jobs that report, hang, crash or lose their caller."""

import asyncio
import os

import pytest

from ppo_server.errors import JobError
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.local import LocalLauncher
from tests.support.jobs import CountSlowly, ExitProcess, GetProcessId, Hang, RaiseError


async def check_failures(jobs):
    progress = []
    first_pid = await jobs.run(GetProcessId(), progress.append)
    assert progress == ["half"]
    with pytest.raises(JobError, match="KeyError: 'absent'"):
        await jobs.run(RaiseError())
    assert await jobs.run(GetProcessId()) == first_pid

    assert await jobs.run(CountSlowly(timeout_seconds=2, step_count=25)) == 25
    with pytest.raises(JobError, match=r"made no progress for 1 seconds"):
        await jobs.run(Hang(timeout_seconds=1))
    with pytest.raises(JobError, match="exited with code 7"):
        await jobs.run(ExitProcess())

    second_pid = await jobs.run(GetProcessId())
    hanging = asyncio.create_task(jobs.run(Hang()))
    await asyncio.sleep(0)
    third_pid = await jobs.run(GetProcessId())
    assert len({first_pid, second_pid, third_pid}) == 3
    hanging.cancel()
    assert await jobs.run(GetProcessId()) == third_pid


def test_a_failing_job_affects_only_its_own_worker(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath), prepend=os.pathsep)

    async def main():
        launcher = LocalLauncher(imports=[])
        try:
            await check_failures(JobWorkerPool(launcher))
        finally:
            await launcher.close()

    asyncio.run(main())
