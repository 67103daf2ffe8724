"""Validates, starts, lists and controls sweeps."""

import asyncio
import secrets
from collections import defaultdict
from dataclasses import replace

from ppo_core.errors import Problem, SettingsError
from ppo_server.analysis.series import SeriesReader
from ppo_server.errors import NotFoundError
from ppo_server.runs.driver import StatusCommand
from ppo_server.runs.managed.fork_defaults import explain_exhausted_budget
from ppo_server.runs.service import RunService
from ppo_server.schemas.runs import ENDED_STATUSES
from ppo_server.schemas.sweeps import Sweep, SweepRequest
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from ppo_server.storage.sweep_repository import StoredSweep
from ppo_server.tuning.search.service import SearchService
from ppo_server.tuning.sweep_plans import (
    ForksPlan,
    SweepPlan,
    get_budget_at,
    plan_forks,
    plan_new_runs,
)
from ppo_server.tuning.sweep_progress import describe_sweep


class SweepService:
    """Searches are listed and controlled as sweeps too.

    A method given an unknown `sweep_id` raises NotFoundError.
    """

    def __init__(
        self, store: Store, runs: RunService, series: SeriesReader, searches: SearchService
    ) -> None:
        self._searches = searches
        self._store = store
        self._runs = runs
        self._series = series

    def plan(self, request: SweepRequest) -> SweepPlan:
        """Expands a request into its runs. Raises SettingsError."""
        if request.fork is None:
            config = self._runs.warm_starter.apply_defaults(request.config, request.init_from)
            return plan_new_runs(request.model_copy(update={"config": config}))
        self._runs.require_support(request.fork.run, "fork")
        return plan_forks(request, self._runs.get_run(request.fork.run), request.fork.at)

    async def validate(self, plan: SweepPlan) -> int:
        """Raises what `start` would. Returns the timesteps that the plan's runs will train."""
        if isinstance(plan, ForksPlan):
            return await self._validate_forks(plan)
        await self._runs.managed.prepare_runs(plan.runs)
        return sum(run.config.total_timesteps for run in plan.runs)

    async def start(self, plan: SweepPlan) -> Sweep:
        """Starts all of the plan's runs, or none."""
        sweep = StoredSweep(secrets.token_hex(6), plan.name)
        self._store.sweeps.add(sweep)
        try:
            if isinstance(plan, ForksPlan):
                await self._validate_forks(plan)
                forks = (replace(fork, sweep_id=sweep.id) for fork in plan.runs)
                await self._runs.fork(plan.parent.id, plan.at, *forks)
            else:
                await self._runs.create(*(replace(run, sweep_id=sweep.id) for run in plan.runs))
        except Exception:
            self._store.sweeps.delete(sweep.id)
            raise
        return self.get_sweep(sweep.id)

    def list_sweeps(self) -> list[Sweep]:
        """Returns the sweeps that have runs, oldest first."""
        members = defaultdict(list)
        for run in self._runs.registry:
            members[run.sweep_id].append(run)
        return [
            self._describe(sweep, members[sweep.id])
            for sweep in self._store.sweeps.load_all()
            if members[sweep.id]
        ]

    def get_sweep(self, sweep_id: str) -> Sweep:
        runs = self._get_members(sweep_id)
        stored = (sweep for sweep in self._store.sweeps.load_all() if sweep.id == sweep_id)
        sweep = next(stored, StoredSweep(sweep_id, "Damaged sweep"))
        return self._describe(sweep, runs)

    async def apply_command(
        self, sweep_id: str, command: StatusCommand, allow_fork: bool = True
    ) -> Sweep:
        """Applies `command` to each run that has not ended. A stop waits until they have."""
        runs = self._get_members(sweep_id)
        if runner := self._searches.find_runner(sweep_id):
            runner.apply_command(command)
            self._searches.request_advance()
            runs = runs if command == "stop" else runner.list_pending_runs()
        run_ids = [run.id for run in runs if run.status not in ENDED_STATUSES]
        for run_id in run_ids:
            self._runs.apply_command(run_id, command, allow_fork)
        if command == "stop":
            # A run may be deleted while this waits.
            await asyncio.gather(
                *map(self._runs.wait_until_settled, run_ids), return_exceptions=True
            )
        return self.get_sweep(sweep_id)

    def _describe(self, sweep: StoredSweep, members: list[StoredRun]) -> Sweep:
        description = describe_sweep(self._series, sweep, members, self._runs.get_run)
        return self._searches.describe_progress(description)

    def _get_members(self, sweep_id: str) -> list[StoredRun]:
        runs = [run for run in self._runs.registry if run.sweep_id == sweep_id]
        if not runs:
            raise NotFoundError(
                f"Sweep {sweep_id[:100]!r} not found. Its runs may have been deleted."
            )
        return runs

    async def _validate_forks(self, plan: ForksPlan) -> int:
        parent = self._runs.require_support(plan.parent.id, "fork")
        all_changes = await self._runs.managed.check_forks(parent, plan.at, plan.runs)
        inherited_steps = int(self._series.get_position(plan.parent, "timesteps", plan.at))
        inherited_budget = get_budget_at(plan.parent, plan.at)
        budgets = [
            int(changes.get("total_timesteps") or inherited_budget) for changes in all_changes
        ]
        if message := explain_exhausted_budget(min(budgets), inherited_steps, plan.at):
            raise SettingsError(Problem("total_timesteps", message, "out_of_range"))
        return sum(budgets) - inherited_steps * len(budgets)
