"""The driver of runs that the server trains itself."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, get_args

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import parse_values
from ppo_core.spec.evaluation_tracker import EvaluationTracker
from ppo_core.spec.journal import (
    JOURNALED_SETTINGS,
    Changes,
    Journal,
    JournalEntry,
    parse_changes,
    resolve_settings,
)
from ppo_server.errors import ConflictError, ImportMissingError, InexactRunError, StorageError
from ppo_server.runs.driver import StatusCommand
from ppo_server.runs.managed.env_retunes import check_env_retunes
from ppo_server.runs.managed.fork_defaults import check_fork_point
from ppo_server.runs.managed.provenance import (
    find_permanent_range,
    inherit_provenance,
    record_replay,
)
from ppo_server.runs.managed.replay_planner import ReplayPlanner
from ppo_server.runs.managed.requests import (
    NewFork,
    NewRun,
    check_environments,
    check_journal_sizes,
    format_fork_label,
    format_fork_name,
    read_journal,
)
from ppo_server.runs.managed.retunes import add_retune
from ppo_server.runs.managed.scheduler import Scheduler
from ppo_server.runs.managed.state import ManagedRun
from ppo_server.runs.registry import RunRegistry
from ppo_server.runs.sparkline import compute_sparkline
from ppo_server.schemas.code import CodeEntry
from ppo_server.schemas.runs import ACTIVE_STATUSES, Run, RunCommand
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.launcher import Launcher

DETAIL_TIMEOUT_SECONDS = 2.0


class ManagedDriver:
    """Implements RunDriver, and adds what needs replay: creating, forking and extending runs."""

    supported_commands: ClassVar[frozenset[RunCommand]] = frozenset(get_args(RunCommand))

    def __init__(
        self,
        store: Store,
        registry: RunRegistry,
        jobs: JobWorkerPool,
        launcher: Launcher,
        has_imports: bool,
    ) -> None:
        self.scheduler = Scheduler(store, registry, launcher, self._continue_inexact_run)
        self.planner = ReplayPlanner(store, registry, jobs, self.scheduler.get_open_session)
        self._store = store
        self._registry = registry
        self._jobs = jobs
        self._has_imports = has_imports
        self._states = {run.id: ManagedRun(run) for run in registry if run.driver == "managed"}

    def get_state(self, run: StoredRun) -> ManagedRun:
        """Raises RunNotFoundError if the run has been deleted."""
        return self._states[self._registry[run.id].id]

    @staticmethod
    def recover(run: StoredRun) -> None:
        ManagedRun(run).recover()

    @staticmethod
    def describe_stored(run: StoredRun) -> Run:
        return ManagedRun(run).describe()

    def describe(self, run: StoredRun) -> Run:
        state = self.get_state(run)
        has_unstored_work = run.status in ACTIVE_STATUSES or state.completed_update > run.update
        if has_unstored_work and (write_error := self._registry.recorder.write_error):
            view = state.describe("paused")
            view.interrupted, view.notice = True, str(write_error)
            return view
        view = state.describe()
        if not view.notice and (error := self._find_missing_import(state)):
            view.notice = str(error)
        return view

    def apply_command(self, run: StoredRun, command: StatusCommand) -> StoredRun:
        state, starts_training = self.get_state(run), command in ("resume", "step")
        if starts_training and (error := self._find_missing_import(state)):
            raise error
        if starts_training:
            self.scheduler.release_stale_worker(state)
        state.apply_command(command)
        if starts_training and not self.scheduler.has_session(state):
            checkpoint = (
                self._store.checkpoints.find_nearest(run.id, run.update)
                if run.inexact_ranges
                else None
            )
            updates = range((checkpoint.update if checkpoint else 0) + 1, run.update + 1)
            if span := find_permanent_range(run, updates):
                mismatch = InexactRunError(run.id, updates, span.reason)
                return self._continue_inexact_run(state, mismatch).stored
        self.scheduler.handle_change(state)
        return run

    def retune(
        self,
        run: StoredRun,
        changes: Mapping[str, Any],
        env_defaults: Mapping[str, object] | None = None,
    ) -> JournalEntry:
        state = self.get_state(run)
        parsed = parse_changes(state.config, changes)
        state.check_command("retune")
        state.check_update_remains()
        return self._append_to_journal(state, parsed, env_defaults)

    async def check_and_retune(self, run: StoredRun, changes: Mapping[str, Any]) -> JournalEntry:
        """Like `retune`, but the environment must first accept any change to `env_kwargs`."""
        state = self.get_state(run)
        parsed = parse_changes(state.config, changes)
        if "env_kwargs" not in parsed:
            return self.retune(run, parsed)
        async with state.env_retune_lock:
            state.check_command("retune")
            if error := self._find_missing_import(state):
                raise error
            entry = JournalEntry(from_update=state.first_retunable_update, changes=parsed)
            journals = [(state.config, run.journal.add(entry))]
            env_defaults = await check_env_retunes(self._jobs, journals, entry.from_update)
            return self.retune(run, parsed, env_defaults)

    def handle_pace_change(self, run: StoredRun, previous_pace: float | None) -> None:
        if previous_pace is not None and run.pace is None and run.status == "running":
            run.status = "queued"  # It now needs a core of its own.
        self.scheduler.handle_change(self.get_state(run))

    async def get_latest_detail(self, run: StoredRun) -> bytes | None:
        detail = None
        if session := self.scheduler.get_open_session(self.get_state(run)):
            with suppress(TimeoutError):
                async with asyncio.timeout(DETAIL_TIMEOUT_SECONDS):
                    detail = await session.request_detail()
        self._registry.recorder.flush()
        return detail or self._store.details.load(run.id, run.update)

    def handle_deletion(self, run: StoredRun) -> None:
        self.scheduler.remove(self._states.pop(run.id))

    async def close(self) -> None:
        await self.scheduler.close()

    async def prepare_runs(self, new_runs: Sequence[NewRun]) -> list[StoredRun]:
        """Validates new runs, and returns them ready for `start_runs`. No run is stored.

        Raises:
            SettingsError: A journal is invalid, or an environment cannot take its settings.
            JobError: An environment's constructor raised or timed out.
            LimitExceededError: There would be too many active runs.
        """
        self._registry.check_capacity(len(new_runs))
        check_journal_sizes([len(new.journal) for new in new_runs])
        journals = [read_journal(new.config, new.journal) for new in new_runs]
        origins = await check_environments(self._jobs, [new.config for new in new_runs])
        await check_env_retunes(
            self._jobs, zip((new.config for new in new_runs), journals, strict=True)
        )
        for origin in origins.values():
            self._store.code.add(origin.code)
        versions = {env: origin.code.version for env, origin in origins.items()}
        return [
            StoredRun(
                config=new.config,
                name=new.name or "",
                pace=new.pace,
                sweep_id=new.sweep_id,
                project=new.project,
                journal=journal,
                import_source=origins[new.config.env].import_source,
                code_versions=[CodeEntry(from_update=1, version=versions[new.config.env])],
            )
            for new, journal in zip(new_runs, journals, strict=True)
        ]

    def start_runs(
        self,
        runs: Sequence[StoredRun],
        checkpoints: Mapping[str, Sequence[Checkpoint]] | None = None,
    ) -> None:
        """Adds runs and their checkpoints, as `RunRegistry.add` does, and queues the runs."""
        self._registry.add(runs, checkpoints)
        for run in runs:
            state = self._states[run.id] = ManagedRun(run)
            if not state.remaining_updates:
                run.notice = "Its budget was already used up at its start. Give it more steps."
            self.scheduler.handle_change(state)

    async def check_forks(
        self, parent: StoredRun, at: int, forks: Sequence[NewFork]
    ) -> list[Changes]:
        """Raises what `fork` would before its replay. Returns each fork's parsed changes."""
        self._registry.check_capacity(len(forks))
        check_fork_point(parent.update, at)
        config = self.get_state(parent).config
        all_changes = [parse_changes(config, fork.changes, JOURNALED_SETTINGS) for fork in forks]
        journals = (
            (config, _build_fork_journal(parent, at, changes))
            for changes in all_changes
            if "env_kwargs" in changes
        )
        await check_env_retunes(self._jobs, journals, at + 1)
        return all_changes

    async def fork(self, parent: StoredRun, at: int, forks: Sequence[NewFork]) -> list[StoredRun]:
        """Starts forks of a run, all or none.

        Args:
            parent: It is not modified.
            at: The last shared update.
            forks: What each fork changes.

        Raises:
            SettingsError: `at` or a change is invalid.
            InexactForkPointError: `at` has no checkpoint, and cannot be replayed.
            LimitExceededError: There would be too many active runs.
        """
        all_changes = await self.check_forks(parent, at, forks)
        state = self.get_state(parent)
        if error := self._find_missing_import(state):
            raise error
        checkpoint = await self.planner.get_fork_checkpoint(state, at)
        evaluations = _read_evaluations(checkpoint if state.config.eval_freq else None)
        best = None
        if evaluations.best_update:  # The parent may have improved since, and unpinned it.
            best = await self.planner.get_exact_checkpoint(state, evaluations.best_update)
        if evaluations.stop_update == at:  # See `ManagedRun.stop_early`.
            budget = resolve_settings(state.config, parent.journal, at, 0).total_timesteps
            all_changes = [{"total_timesteps": budget} | changes for changes in all_changes]
        runs = [
            StoredRun(
                name=fork.name or format_fork_name(parent.name, format_fork_label(at, changes)),
                pace=fork.pace,
                sweep_id=fork.sweep_id,
                project=fork.project,
                journal=_build_fork_journal(parent, at, changes),
                best_update=best.update if best else None,
            )
            for fork, changes in zip(forks, all_changes, strict=True)
        ]
        self._start_forks(parent, [item for item in (best, checkpoint) if item], runs)
        if len(runs) == 1 and not runs[0].sweep_id:
            self.scheduler.prioritize(self.get_state(runs[0]))
        return runs

    def extend(self, run: StoredRun, steps: int, changes: Mapping[str, Any]) -> StoredRun:
        """Adds `steps` timesteps to the budget, or after an early stop to the timesteps taken.

        `changes` to retunable settings go into the same journal entry, so no update lacks them.

        Returns the run, or the fork that continues it.
        """
        state = self.get_state(run)
        if error := self._find_missing_import(state):
            raise error
        budget = 0 if run.stop_reason else state.get_current_settings()["total_timesteps"]
        parsed = parse_changes(state.config, changes)
        if "env_kwargs" in parsed:
            raise SettingsError(Problem("env_kwargs", "cannot change here: retune it afterwards."))
        parsed |= parse_values({"total_timesteps": max(budget, state.completed_timesteps) + steps})
        if run.stop_reason:
            entry = JournalEntry(from_update=state.completed_update + 1, changes=parsed)
            journal = run.journal.add(entry)
            self._registry.recorder.commit(run, journal=journal, stop_reason=None)
            self.scheduler.handle_change(state)
        else:
            self._append_to_journal(state, parsed)
        if run.status == "finished":
            run.status = "stopped"
        return self.apply_command(run, "resume") if run.status == "stopped" else run

    def _append_to_journal(
        self, state: ManagedRun, changes: Changes, env_defaults: Mapping[str, object] | None = None
    ) -> JournalEntry:
        last_granted = state.first_retunable_update - 1
        entry = JournalEntry(from_update=last_granted + 1, changes=changes)
        journal = add_retune(state.config, state.stored.journal, entry, env_defaults)
        self._registry.recorder.commit(state.stored, journal=journal, committed_update=last_granted)
        self.scheduler.handle_change(state)
        return entry

    def _start_forks(
        self, parent: StoredRun, checkpoints: Sequence[Checkpoint], forks: Sequence[StoredRun]
    ) -> None:
        """The last of `checkpoints` is the fork point; with none, that is update 0."""
        at = checkpoints[-1].update if checkpoints else 0
        sparkline = compute_sparkline(self._store, parent.id, at)
        for fork in forks:
            fork.parent_id, fork.forked_at, fork.sparkline = parent.id, at, sparkline
            fork.config, fork.import_source = parent.config, parent.import_source
            fork.init_from, fork.project = parent.init_from, fork.project or parent.project
            inherit_provenance(fork, parent, at)
        self.start_runs(forks, {forks[0].id: checkpoints})  # Its siblings share them.

    def _find_missing_import(self, state: ManagedRun) -> ImportMissingError | None:
        # With other imports the file may only have moved, so a worker has to try.
        if state.stored.import_source and not self._has_imports:
            return ImportMissingError(state.config.env, state.stored.import_source)
        return None

    def _continue_inexact_run(self, state: ManagedRun, error: InexactRunError) -> ManagedRun:
        """Continues from the last checkpoint: in a new fork, unless that is the last update."""
        run, successor = state.stored, state
        record_replay(run, error.updates, error.reason)
        checkpoint = self._store.checkpoints.find_nearest(run.id, run.update)
        at = checkpoint.update if checkpoint else 0
        needs_fork = run.status in ACTIVE_STATUSES and at < run.update
        if needs_fork and not state.allows_fork:
            run.status, state.resume_fork_update = "paused", at
        elif needs_fork:
            name = format_fork_name(run.name, f"resumed from {at}")
            fork = StoredRun(name=name, pace=run.pace, journal=run.journal, sweep_id=run.sweep_id)
            fork.best_update = run.best_update  # It has a checkpoint, so it is not after `at`.
            is_stepping, run.status = run.status == "pausing", "paused"
            with suppress(ConflictError, StorageError):
                self._start_forks(run, [checkpoint] if checkpoint else [], [fork])
                successor = self.get_state(fork)
                run.status, run.continued_as = "stopped", fork.id
                run.notice = f"It cannot be replayed past update {at}, so it continues as “{name}”."
                if is_stepping and fork.status == "queued":
                    successor.apply_command("pause")
                    successor.apply_command("step")
        self.scheduler.handle_change(state)
        return successor


def _build_fork_journal(parent: StoredRun, at: int, changes: Changes) -> Journal:
    shared_journal = parent.journal.splice(parent.journal.count_through(at))
    return shared_journal.add(JournalEntry(from_update=at + 1, changes=changes))


def _read_evaluations(checkpoint: Checkpoint | None) -> EvaluationTracker:
    # Imported here so that listing runs does not load numpy.
    from ppo_core.checkpoint.trainer_state import deserialize_checkpoint

    return (
        deserialize_checkpoint(checkpoint.data).evaluations if checkpoint else EvaluationTracker()
    )
