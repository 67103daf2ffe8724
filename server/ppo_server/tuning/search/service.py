"""Starts and describes searches. A search is a sweep that chooses its runs as it goes."""

import asyncio

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.journal import ENV_KWARGS_PREFIX
from ppo_server.analysis.outcomes import OutcomeReader
from ppo_server.errors import NotFoundError
from ppo_server.runs.service import RunService
from ppo_server.schemas.runs import ACTIVE_STATUSES
from ppo_server.schemas.searches import Search, SearchRequest, Trial
from ppo_server.schemas.sweeps import Sweep
from ppo_server.storage.store import Store
from ppo_server.storage.stored_search import StoredSearch
from ppo_server.storage.sweep_repository import StoredSweep
from ppo_server.tuning.search.confirmation import summarize_confirmation
from ppo_server.tuning.search.planning import plan_extreme_runs, plan_search
from ppo_server.tuning.search.pruning import CANDIDATE_COUNT, rank_trials
from ppo_server.tuning.search.runner import SearchRunner
from ppo_server.workers.job_pool import JobWorkerPool


class SearchService:
    def __init__(
        self, store: Store, runs: RunService, jobs: JobWorkerPool, outcomes: OutcomeReader
    ) -> None:
        self._store = store
        self._runs = runs
        self._jobs = jobs
        self._outcomes = outcomes
        self._runners = {
            search.id: self._create_runner(search) for search in store.sweeps.load_searches()
        }
        self._advance_handle: asyncio.Handle | None = None
        runs.registry.feed.listeners.append(self.request_advance)

    def find_runner(self, sweep_id: str) -> SearchRunner | None:
        """Returns None for a sweep that is not a search."""
        return self._runners.get(sweep_id)

    async def start(self, request: SearchRequest) -> str:
        """Validates every bound and choice, starts the first trial, and returns the search's id.

        Raises:
            SettingsError, RequestError: Nothing was started.
        """
        settings = self._runs.warm_starter.apply_defaults(request.config, request.init_from)
        search = plan_search(request, settings)
        await self._runs.managed.prepare_runs(plan_extreme_runs(search))
        runner = self._create_runner(search)
        self._store.sweeps.add(StoredSweep(search.id, search.name))
        try:
            while not runner.list_runs():
                if len(search.trials) == search.trial_count:
                    message = f"gave no valid trial: {search.trials[-1].error}"
                    raise SettingsError(Problem("space", message))
                # Only one, so that no request sees the run before the runner is registered.
                await runner.launch_trials(1)
        finally:
            if runner.list_runs():
                self._runners[search.id] = runner
                self.request_advance()
            else:
                self._store.sweeps.delete(search.id)
        return search.id

    def request_advance(self) -> None:
        """Defers the work, so that a command to many runs is applied to all of them first."""
        if self._runners and self._advance_handle is None:
            self._advance_handle = asyncio.get_running_loop().call_soon(self._advance_all)

    def close(self) -> None:
        """Call it before the runs are interrupted, so that no trial is started in their place."""
        for runner in self._runners.values():
            runner.cancel_launch()
        self._runners.clear()

    def describe_progress(self, sweep: Sweep) -> Sweep:
        """Returns `sweep`; for a search, with the runs that it has yet to start accounted for."""
        if not (runner := self.find_runner(sweep.id)):
            return sweep
        search, pending_runs = runner.search, runner.list_pending_runs()
        is_training = any(run.status in ACTIVE_STATUSES for run in pending_runs)
        is_launching = search.status == "running" and not search.interrupted and not pending_runs
        has_ended = search.status == "ended" and not pending_runs
        candidate_count = len(search.candidates) or CANDIDATE_COUNT + 1
        run_count = search.trial_count + candidate_count * search.confirm_seeds
        started_count = run_count if search.candidates else len(search.trials)
        budget = search.config.total_timesteps
        remaining = sum(max(1 - run.timesteps / budget, 0) for run in pending_runs)
        status = "running" if is_training or is_launching else "ended" if has_ended else "paused"
        pruned_runs = (runner.find_run(t.run_id) for t in search.trials if t.status == "pruned")
        changes = {
            "kind": "search",
            "status": status,
            "run_ids": [run.id for run in runner.list_runs()],
            "pruned_count": sum(run.status == "stopped" for run in pruned_runs if run),
            "progress": 1 if has_ended else (started_count - remaining) / run_count,
            "seconds_left": sweep.seconds_left if search.candidates else None,
        }
        return sweep.model_copy(update=changes)

    async def describe(self, sweep: Sweep) -> Search:
        """Raises NotFoundError if `sweep` is not a search."""
        if not (runner := self.find_runner(sweep.id)):
            raise NotFoundError(f"Sweep {sweep.id!r} is not a search.")
        search = runner.search
        runs_by_candidate = [
            self._runs.find_runs(run.id for run in map(runner.find_run, item.run_ids) if run)
            for item in search.candidates
        ]
        fields = {
            "phase": "confirming" if search.candidates else "tuning",
            "interrupted": search.interrupted,
            "error": search.error,
            "trials": _describe_trials(runner),
            "importances": search.importances,
        }
        is_on_rewards = runner.metric.depends_on_reward and any(
            name.startswith(ENV_KWARGS_PREFIX) for name in search.space
        )
        notice = (
            f"Environment arguments are searched, which may change the scale of {search.metric}. "
            "There will be a verdict only for a metric that is independent of the reward."
        )
        confirmation = await summarize_confirmation(self._outcomes, search, runs_by_candidate)
        return Search(
            **dict(sweep),
            **fields,
            **vars(confirmation),
            notice=notice if is_on_rewards else None,
            metric=runner.metric,
            space=search.space,
            trial_count=search.trial_count,
            confirm_seeds=search.confirm_seeds,
        )

    def _create_runner(self, search: StoredSearch) -> SearchRunner:
        return SearchRunner(search, self._store, self._runs, self._jobs, self._outcomes)

    def _advance_all(self) -> None:
        self._advance_handle = None
        for runner in [item for item in self._runners.values() if not item.is_settled]:
            if runner.list_runs():
                runner.advance()
            else:  # Its sweep was deleted with its last run.
                self._runners.pop(runner.search.id).cancel_launch()


def _describe_trials(runner: SearchRunner) -> list[Trial]:
    ranks, trials = rank_trials(runner.search.trials, runner.sign), []
    for index, trial in enumerate(runner.search.trials):
        run = runner.find_run(trial.run_id)
        scores = [score for score in (*trial.rung_scores, trial.score) if score is not None]
        trials.append(
            Trial(
                number=index + 1,
                values=trial.values,
                run_id=run.id if run else None,
                status=trial.status,
                score=trial.score,
                last_score=scores[-1] if scores else None,
                rank=ranks.get(index),
                timesteps=run.timesteps if run else 0,
                error=trial.error,
            )
        )
    return trials
