"""Drives one search: judges its trials as they train, starts new ones, and then confirms."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ppo_core.errors import SettingsError, format_suggestion
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.analysis.outcomes import OutcomeReader
from ppo_server.analysis.ranking import get_score_sign
from ppo_server.analysis.verdict import explain_no_value
from ppo_server.errors import JobError, RequestError, StorageError
from ppo_server.runs.driver import StatusCommand
from ppo_server.runs.managed.requests import NewRun
from ppo_server.runs.service import RunService
from ppo_server.schemas.runs import ENDED_STATUSES
from ppo_server.schemas.warm_start import InitFrom
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from ppo_server.storage.stored_search import StoredCandidate, StoredSearch, StoredTrial
from ppo_server.tuning.search import planning, pruning
from ppo_server.tuning.search.sampling import Proposal, ProposeTrials
from ppo_server.tuning.sweep_plans import SEED_MODULUS
from ppo_server.workers.job_pool import JobWorkerPool

MAX_INITIAL_FAILURES = 3
"""A search pauses when this many trials have failed before any has a score."""

PreparedRuns = tuple[list[StoredRun], dict[str, list[Checkpoint]]]


class SearchRunner:
    """Call `advance` after any run has changed. Everything happens on the event loop."""

    def __init__(
        self,
        search: StoredSearch,
        store: Store,
        runs: RunService,
        jobs: JobWorkerPool,
        outcomes: OutcomeReader,
    ) -> None:
        self.search = search
        self.metric = describe_metric(search.metric, search.direction)
        self.sign = get_score_sign(self.metric)
        self._store = store
        self._runs = runs
        self._jobs = jobs
        self._outcomes = outcomes
        self._launch_task: asyncio.Task[None] | None = None
        self._is_modified = False

    @property
    def is_settled(self) -> bool:
        """Whether `advance` has nothing more to do."""
        search = self.search
        has_pending_trial = any(trial.status == "pending" for trial in search.trials)
        return search.status == "ended" and not self._is_modified and not has_pending_trial

    def list_runs(self) -> list[StoredRun]:
        """Returns the trials' runs in order, and then the confirmation runs."""
        run_ids = [trial.run_id for trial in self.search.trials]
        return [*self._find_runs(run_ids), *self._list_confirmation_runs()]

    def list_pending_runs(self) -> list[StoredRun]:
        """Returns the runs that the search waits for. A pruned trial is the user's to resume."""
        run_ids = [trial.run_id for trial in self.search.trials if trial.status == "pending"]
        runs = [*self._find_runs(run_ids), *self._list_confirmation_runs()]
        return [run for run in runs if run.status not in ENDED_STATUSES]

    def find_run(self, run_id: str | None) -> StoredRun | None:
        """Returns the run, or the fork in which it has continued; None if it was deleted."""
        if run_id is None or run_id not in self._runs:
            return None
        run = self._runs.registry[run_id]
        return self.find_run(run.continued_as) or run

    def apply_command(self, command: StatusCommand) -> None:
        """Sets the search's own status. The caller passes the command on to its pending runs."""
        search = self.search
        if search.status != "ended":
            self.cancel_launch()
            search.status = (
                "running" if command == "resume" else "ended" if command == "stop" else "paused"
            )
            search.interrupted, search.error, self._is_modified = False, None, True

    def cancel_launch(self) -> None:
        if self._launch_task:
            self._launch_task.cancel()
        self._launch_task = None

    def advance(self) -> None:
        """Records new outcomes, and starts runs if there is room for them. Idempotent."""
        search = self.search
        if not search.candidates:
            for trial in search.trials:
                if trial.status in ("pending", "pruned"):
                    self._observe_trial(trial)
        pending_runs = self.list_pending_runs()
        search.interrupted &= not any(run.status in ("queued", "running") for run in pending_runs)
        if search.status != "ended" and search.candidates and not pending_runs:
            search.status, search.interrupted, self._is_modified = "ended", False, True
        is_running = search.status == "running" and not search.interrupted
        is_due = self._count_free_slots() if self._has_trials_left() else not pending_runs
        if is_running and is_due and not self._launch_task:
            self._launch_task = asyncio.create_task(self._launch_runs())
        if self._is_modified:
            with suppress(StorageError):  # The next change tries again.
                self._store.sweeps.save_search(search)
                self._is_modified = False

    async def launch_trials(self, count: int) -> None:
        """Starts `count` trials. One whose values are rejected has failed.

        Raises:
            SettingsError, RequestError: No run can start, whatever its values.
        """
        search = self.search
        proposal = await self._propose(count)
        for values in proposal.values:
            trial = StoredTrial(values)
            try:
                prepared = await self._prepare([planning.plan_trial(search, values)])
            except (SettingsError, JobError) as error:
                await self._prepare([planning.plan_run(search, {}, 0, "")])
                trial.status, trial.error, self._is_modified = "failed", str(error), True
            else:
                trial.run_id = self._start(prepared)[0]
            search.trials.append(trial)
            self._store.sweeps.save_search(search)

    async def _launch_runs(self) -> None:
        try:
            if self._has_trials_left():
                await self.launch_trials(self._count_free_slots())
            else:
                await self._launch_confirmation()
        except (SettingsError, RequestError) as error:
            self._pause(f"The search is paused, because it could not start a run: {error}")
        self._launch_task = None
        self.advance()

    async def _launch_confirmation(self) -> None:
        search = self.search
        starting_values = planning.get_starting_values(search)
        if not pruning.select_candidates(search.trials, self.sign):
            cause = next((trial.error for trial in reversed(search.trials) if trial.error), "")
            search.status, self._is_modified = "ended", True
            search.error = f"No trial has a score, so there is nothing to confirm. {cause}".strip()
            return
        await self._propose(0)
        indices = [*pruning.select_candidates(search.trials, self.sign, starting_values), None]
        # Seed by seed, so that a confirmation that is cut short has tried every candidate alike.
        new_runs = [
            planning.plan_confirmation_run(search, index, repeat)
            for repeat in range(search.confirm_seeds)
            for index in indices
        ]
        run_ids = self._start(await self._prepare(new_runs))
        search.candidates = [
            StoredCandidate(index, run_ids[position :: len(indices)])
            for position, index in enumerate(indices)
        ]
        self._is_modified = True

    async def _propose(self, count: int) -> Proposal:
        search = self.search
        seed = (search.config.seed + len(search.trials)) % SEED_MODULUS
        proposal = await self._jobs.run(
            ProposeTrials(search.space, search.trials, self.sign, seed, count)
        )
        search.importances = proposal.importances
        return proposal

    async def _prepare(self, new_runs: Sequence[NewRun]) -> PreparedRuns:
        runs = await self._runs.managed.prepare_runs(new_runs)
        sources = [new.init_from for new in new_runs]
        return runs, await self._runs.warm_starter.initialize_runs(runs, sources)

    def _start(self, prepared: PreparedRuns) -> list[str]:
        runs, checkpoints = prepared
        self._runs.managed.start_runs(runs, checkpoints)
        if origin := runs[0].init_from:  # "The latest update" would differ between trials.
            self.search.init_from = InitFrom.parse(origin.reference)
        return [run.id for run in runs]

    def _observe_trial(self, trial: StoredTrial) -> None:
        run = self.find_run(trial.run_id)
        is_retuned = run is not None and run.journal != self.search.journal
        previous = trial.status, len(trial.rung_scores)
        if trial.status == "pruned":
            if run and run.status == "finished" and not is_retuned:
                self._score_trial(trial, run)
        elif run is None:
            trial.status = "discarded"
            # Otherwise, deleting all of a search's runs would race with its new trials.
            self._pause("The search is paused, because one of its unfinished trials was deleted.")
        elif is_retuned:
            trial.status, trial.error = "discarded", "Its settings were changed while it trained."
        else:
            self._judge_trial(trial, run)
        self._is_modified |= previous != (trial.status, len(trial.rung_scores))

    def _judge_trial(self, trial: StoredTrial, run: StoredRun) -> None:
        search = self.search
        budget = search.config.total_timesteps
        while run.timesteps >= (rung_steps := pruning.get_next_rung_steps(trial, budget)):
            columns = self._store.records.read_columns(run.id, {"timesteps", search.metric})
            trial.rung_scores.append(
                pruning.compute_rung_score(columns["timesteps"], columns[search.metric], rung_steps)
            )
            can_prune = search.prune and run.status not in ENDED_STATUSES and run.timesteps < budget
            if can_prune and pruning.should_prune(trial, search.trials, self.sign):
                trial.status = "pruned"
                self._runs.apply_command(run.id, "stop")
                run.notice = (
                    f"Pruned by its search: its {search.metric} at {rung_steps:,.0f} steps was "
                    "not in the better half of the trials that got that far. It can be resumed."
                )
                self._runs.registry.recorder.save_run(run)
                return
        if run.status == "finished":
            self._score_trial(trial, run)
        elif run.status == "stopped":
            trial.status = "discarded"
        elif run.status == "failed":
            trial.status, trial.error = "diverged" if run.diverged else "failed", run.error
        if trial.status == "failed" and not pruning.select_candidates(search.trials, self.sign):
            failure_count = sum(t.status == "failed" and bool(t.run_id) for t in search.trials)
            if failure_count == MAX_INITIAL_FAILURES:
                self._pause(
                    f"The search is paused, because its first {failure_count} trials failed: "
                    f"{trial.error}"
                )

    def _score_trial(self, trial: StoredTrial, run: StoredRun) -> None:
        if curve := self._outcomes.read(self._runs.get_run(run.id), self.metric).curve:
            trial.status, trial.score = "complete", curve.final
        else:
            hint = format_suggestion(self.metric.key, run.metric_keys)
            trial.status, trial.error = "failed", f"{explain_no_value(self.metric)}.{hint}"

    def _pause(self, reason: str) -> None:
        """Trials that are training go on."""
        if self.search.status == "running":
            if self._launch_task is not asyncio.current_task():
                self.cancel_launch()
            self.search.status, self.search.error, self._is_modified = "paused", reason, True

    def _has_trials_left(self) -> bool:
        return len(self.search.trials) < self.search.trial_count

    def _count_free_slots(self) -> int:
        """A trial that waited in the queue would be sampled without the outcomes before it."""
        search = self.search
        cores_per_trial = max(search.config.threads, search.config.n_workers)
        slot_count = max(self._runs.managed.scheduler.pool.core_count // cores_per_trial, 1)
        pending_count = sum(trial.status == "pending" for trial in search.trials)
        # Waiting for a pruned trial's worker is faster than starting another.
        pruned_runs = self._find_runs([t.run_id for t in search.trials if t.status == "pruned"])
        free_count = slot_count - pending_count - sum(r.status == "pausing" for r in pruned_runs)
        return max(min(free_count, search.trial_count - len(search.trials)), 0)

    def _list_confirmation_runs(self) -> list[StoredRun]:
        return self._find_runs([id for item in self.search.candidates for id in item.run_ids])

    def _find_runs(self, run_ids: Sequence[str | None]) -> list[StoredRun]:
        return [run for run in map(self.find_run, run_ids) if run]
