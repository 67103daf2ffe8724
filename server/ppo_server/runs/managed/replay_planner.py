"""Chooses the checkpoint that a replay starts from."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ppo_server.errors import ConflictError, InexactForkPointError, InexactRunError, NotFoundError
from ppo_server.runs.managed.provenance import find_permanent_range, record_replay
from ppo_server.runs.managed.session import WorkerSession
from ppo_server.runs.managed.state import ManagedRun
from ppo_server.runs.registry import RunRegistry
from ppo_server.schemas.base import UpdateSelector
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.store import Store
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.replay import CreateCheckpoint
from ppo_server.workers.replay_plan import ReplayPlan

CHECKPOINT_TIMEOUT_SECONDS = 2.0


def build_replay_plan(
    store: Store, run: ManagedRun, update: int, include_last: bool = False, will_train: bool = False
) -> ReplayPlan:
    """Plans from the nearest stored checkpoint.

    Args:
        will_train: The trainer needs its environments even if no update has to be replayed.

    The other arguments are as in `ReplayPlanner.plan`.
    """
    checkpoint = store.checkpoints.find_nearest(run.id, update - include_last)
    start_update = checkpoint.update if checkpoint else 0
    updates = range(start_update + 1, update + 1)
    may_replay_all = (will_train or bool(updates)) and not find_permanent_range(
        run.stored, range(1, update + 1)
    )
    initial = store.checkpoints.find_nearest(run.id, 0) if may_replay_all else None
    records = store.records.read(run.id, update - 1, 1)
    return ReplayPlan(
        run_id=run.id,
        config=run.config,
        journal=run.stored.journal,
        update=update,
        checkpoint=checkpoint.data if checkpoint else None,
        updates=updates,
        fingerprints=store.records.read_fingerprints(
            run.id, 0 if may_replay_all else start_update, update
        ),
        initial_checkpoint=initial.data if initial else None,
        training_time=records[0].scalars.get("training_time", 0.0) if records else 0.0,
        import_source=run.stored.import_source,
    )


def _get_best_update(run: ManagedRun) -> int:
    if run.stored.best_update is not None:
        return run.stored.best_update
    cause = "it has not been evaluated yet" if run.config.eval_freq else "eval_freq is not set"
    raise ConflictError(f"Run {run.stored.name!r} has no best update, because {cause}.")


class ReplayPlanner:
    """Plans replays for jobs. A failed replay is recorded, and has no effect on later plans."""

    def __init__(
        self,
        store: Store,
        registry: RunRegistry,
        jobs: JobWorkerPool,
        get_open_session: Callable[[ManagedRun], WorkerSession | None],
    ) -> None:
        self._store = store
        self._registry = registry
        self._jobs = jobs
        jobs.on_inexact = self._record_failure
        self._get_open_session = get_open_session

    async def plan(
        self, run: ManagedRun, update: UpdateSelector | None, include_last: bool
    ) -> ReplayPlan:
        """Plans how to get a run's trainer after an update.

        Args:
            run: If it is training, its worker is asked for a checkpoint to shorten the replay.
            update: None means the latest; if that cannot be replayed, its last checkpoint.
            include_last: Replay `update` itself even if it has a checkpoint, to get its samples.

        Raises:
            NotFoundError: The run has no such update.
            ConflictError: `update` is `best`, and the run has no evaluation.
            InexactRunError: Updates would have to be replayed that never can be.
        """
        stored = run.stored
        if update == "best":
            update = _get_best_update(run)
        if update is None:
            checkpointed = None if include_last else await self._request_checkpoint(run)
            update = stored.update if checkpointed is None else min(checkpointed, stored.update)
            is_inexact = any(span.last_update == update for span in stored.inexact_ranges)
            if is_inexact and not include_last:
                update = self._find_checkpoint_update(run, update)
        elif not 0 <= update <= stored.update:
            raise NotFoundError(f"The run has no update {update}; its last is {stored.update}.")
        elif update == run.granted_update and not include_last:
            await self._request_checkpoint(run)
        plan = build_replay_plan(self._store, run, update, include_last)
        if span := find_permanent_range(stored, plan.updates):
            raise InexactRunError(run.id, plan.updates, span.reason)
        return plan

    async def get_fork_checkpoint(self, run: ManagedRun, at: int) -> Checkpoint | None:
        """Returns the state after exactly update `at`; None for the untrained policy.

        Raises:
            InexactForkPointError: `at` has no checkpoint, and cannot be replayed.
        """
        try:
            plan = await self.plan(run, at, include_last=False)
            if not plan.updates:
                return self._store.checkpoints.find_nearest(run.id, at)
            checkpoint = await self._jobs.run(CreateCheckpoint(plan))
        except InexactRunError as error:
            raise InexactForkPointError(error, self._find_checkpoint_update(run, at)) from None
        # A control fork from the same update is likely to follow.
        self._store.checkpoints.add(run.id, checkpoint, shared=True)
        self.record_success(plan)
        return checkpoint

    async def get_exact_checkpoint(self, run: ManagedRun, update: int) -> Checkpoint | None:
        """Returns the state after `update`, or None if it is neither stored nor replayable."""
        with suppress(InexactForkPointError):
            return await self.get_fork_checkpoint(run, update)
        return None

    def record_success(self, plan: ReplayPlan) -> None:
        """Clears any earlier mismatch of the updates that a job has just replayed."""
        self._record_replay(plan.run_id, plan.updates, None)

    def _record_failure(self, error: InexactRunError) -> None:
        self._record_replay(error.run_id, error.updates, error.reason)

    def _record_replay(self, run_id: str, updates: range, failure_reason: str | None) -> None:
        if run_id in self._registry and record_replay(
            self._registry[run_id], updates, failure_reason
        ):
            self._registry.recorder.save_run(self._registry[run_id])

    def _find_checkpoint_update(self, run: ManagedRun, update: int) -> int:
        checkpoint = self._store.checkpoints.find_nearest(run.id, update)
        return checkpoint.update if checkpoint else 0

    async def _request_checkpoint(self, run: ManagedRun) -> int | None:
        session, last_update = self._get_open_session(run), run.stored.update
        if session and self._find_checkpoint_update(run, last_update) < last_update:
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECKPOINT_TIMEOUT_SECONDS):
                    return await session.request_checkpoint()
        return None
