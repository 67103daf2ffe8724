"""The samples of any update, for Inspect: from the run's driver, a cache, or a replay."""

import weakref
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from ppo_core.checkpoint.details import deserialize_detail
from ppo_core.errors import CheckpointError
from ppo_server.errors import ConflictError, NotFoundError
from ppo_server.runs.service import RunService
from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.replay import ReplayDetails

MAX_CACHED_BYTES = 2**24


class LoadedDetail:
    """A serialized UpdateDetail, or its temporary file, which is deleted with this object."""

    def __init__(self, content: bytes | Path) -> None:
        self.content = content
        if isinstance(content, Path):
            weakref.finalize(self, content.unlink, missing_ok=True)

    def get_cache_size(self) -> int:
        """A large one counts as filling the cache, so that paging it needs no replay."""
        content = self.content
        return (
            MAX_CACHED_BYTES if isinstance(content, Path) else min(len(content), MAX_CACHED_BYTES)
        )


class DetailLoader:
    def __init__(self, runs: RunService, jobs: JobWorkerPool) -> None:
        self._runs = runs
        self._jobs = jobs
        self._details = LRUCache[tuple[str, int], LoadedDetail](
            MAX_CACHED_BYTES, LoadedDetail.get_cache_size
        )
        self._replays: dict[tuple[str, int], ReplayProgress] = {}

    def get_progress(self, run_id: str, update: int) -> ReplayProgress:
        """Returns the progress of a pending `load`; its total is 0 if there is none."""
        return self._replays.get((run_id, update), ReplayProgress(done=0, total=0))

    async def load(self, run_id: str, requested_update: int | None) -> LoadedDetail:
        """Returns the samples of an update, by default the latest.

        Raises:
            NotFoundError: The run or the update does not exist.
            InexactRunError: The update needs a replay, which does not reproduce it.
        """
        run = self._runs.require_support(run_id, "inspect")
        if not (latest_update := run.update):
            raise NotFoundError("The run has no update yet.")
        update = requested_update or latest_update
        key = run_id, update
        if key in self._details:
            return self._details[key]
        if update == latest_update and (data := await self._runs.get_latest_detail(run_id)):
            with suppress(CheckpointError):  # A damaged one is replayed.
                # The run may have advanced while the request was pending.
                received_update = deserialize_detail(data).update
                detail = self._details[run_id, received_update] = LoadedDetail(data)
                if requested_update in (None, received_update):
                    return detail
        if run.driver == "attached":
            raise ConflictError(
                f"The samples of update {update} are not available. An attached SB3 script keeps"
                " those of its latest update, and sends them on request, on pause and at its end."
            )

        plan = await self._runs.plan_replay(run_id, update, include_last=True)
        self._replays[key] = ReplayProgress(done=0, total=len(plan.updates))
        try:
            contents = await self._jobs.run(
                ReplayDetails(plan), lambda progress: self._replays.update({key: progress})
            )
        finally:
            self._replays.pop(key, None)
        details = {number: LoadedDetail(content) for number, content in contents.items()}
        self._runs.managed.planner.record_success(plan)
        self._details.update({(run_id, number): detail for number, detail in details.items()})
        return details[update]
