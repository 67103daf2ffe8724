"""Health reports of runs, and trials that train a remedy beside a control."""

import asyncio
from collections.abc import Mapping
from weakref import WeakValueDictionary

from ppo_core.diagnostics.health import Finding, Suggestion, compute_report, select_columns
from ppo_core.spec.config import Config
from ppo_server.errors import ConflictError
from ppo_server.runs.managed.requests import NewFork, NewRun, format_fork_name
from ppo_server.runs.service import RunService
from ppo_server.schemas.health import ActionableFinding, RemedyAction, RunHealth, TrialReport
from ppo_server.schemas.runs import Run
from ppo_server.schemas.warm_start import InitFrom
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import RemedyTrial
from ppo_server.tuning.sweep_plans import get_budget_at
from ppo_server.tuning.trial_results import count_retunes, judge_trial


class HealthService:
    """A method given an unknown `run_id` raises RunNotFoundError."""

    def __init__(self, store: Store, runs: RunService) -> None:
        self._store = store
        self._runs = runs
        self._start_locks = WeakValueDictionary[str, asyncio.Lock]()

    def get_health(self, run_id: str) -> RunHealth:
        """Diagnoses a run of any driver, and judges its trials."""
        run = self._runs.get_run(run_id)
        columns = self._store.records.read_columns(run_id, select_columns(run.metric_keys))
        report = compute_report(columns, run.get_settings(), run.journal)
        trials = [self._judge_trial(trial) for trial in reversed(self._get_trials(run_id))]
        findings = [
            ActionableFinding(
                **vars(finding),
                action=_select_action(run, finding.suggestion),
                can_try=_explain_no_trial(run, finding, trials) is None,
            )
            for finding in report.findings
        ]
        return RunHealth(
            status=report.status, summary=report.summary, findings=findings, trials=trials
        )

    async def start_trial(self, run_id: str, finding_key: str) -> TrialReport:
        """Trains a finding's remedy and a control, unthrottled, to the run's current budget.

        The control is the run continued unchanged, or the run itself if it cannot continue.

        Raises:
            ConflictError: The run has no such finding, or its suggestion cannot be tried now.
        """
        # Without the lock, two clicks at once would start two trials.
        async with self._start_locks.setdefault(run_id, asyncio.Lock()):
            health, run = self.get_health(run_id), self._runs.get_run(run_id)
            finding = next((found for found in health.findings if found.key == finding_key), None)
            if finding is None:
                raise ConflictError(f"Run {run_id!r} has no finding {finding_key!r} at present.")
            if reason := _explain_no_trial(run, finding, health.trials):
                raise ConflictError(f"The remedy of {finding_key!r} cannot be tried: {reason}.")
            started = [await self._start_remedy(run, finding.suggestion)]
            try:
                if run.status != "finished" and not run.diverged:
                    # A fork at the remedy's update would drop the later retunes that it blames.
                    started.append(await self._fork(run, run.update, "control", {}))
                remedy, control = [*started, run][:2]
                trial = RemedyTrial(
                    finding=finding.key,
                    label=finding.suggestion.label,
                    metric="success_rate" if finding.metric == "success_rate" else "episode_return",
                    total_timesteps=_get_trial_budget(run),
                    remedy_id=remedy.id,
                    control_id=control.id,
                    remedy_retune_count=count_retunes(remedy),
                    control_retune_count=count_retunes(control),
                )
                trials = [*self._get_trials(run_id), trial]
                self._runs.registry.recorder.commit(
                    self._runs.registry[run_id], remedy_trials=trials
                )
            except Exception:
                for orphan in self._runs.find_runs(arm.id for arm in started):
                    self._runs.delete(orphan.id)
                raise
        return self._judge_trial(trial)

    def _get_trials(self, run_id: str) -> list[RemedyTrial]:
        trials = self._runs.registry[run_id].remedy_trials
        return [t for t in trials if t.remedy_id in self._runs and t.control_id in self._runs]

    def _judge_trial(self, trial: RemedyTrial) -> TrialReport:
        remedy, control = map(self._runs.get_run, (trial.remedy_id, trial.control_id))
        return judge_trial(self._store, trial, remedy, control)

    async def _start_remedy(self, run: Run, suggestion: Suggestion) -> Run:
        if suggestion.kind != "new_run":
            at = run.update if suggestion.fork_at is None else suggestion.fork_at
            return await self._fork(run, at, "remedy", suggestion.changes)
        budget = {"total_timesteps": _get_trial_budget(run)}
        config = Config.parse(run.get_settings() | suggestion.changes | budget)
        init_from = InitFrom.parse(run.init_from.reference) if run.init_from else None
        new_run = NewRun(
            config, format_fork_name(run.name, "remedy"), init_from=init_from, project=run.project
        )
        return (await self._runs.create(new_run))[0]

    async def _fork(self, run: Run, at: int, label: str, changes: Mapping[str, object]) -> Run:
        if (budget := _get_trial_budget(run)) != get_budget_at(run, at):
            changes = {**changes, "total_timesteps": budget}
        fork = NewFork(changes, format_fork_name(run.name, f"{label} from {at}"))
        return (await self._runs.fork(run.id, at, fork))[0]


def _get_trial_budget(run: Run) -> int:
    """A run that finished early is its own control, so the trial ends where it did."""
    budget = int(run.current["total_timesteps"] or 0)
    return min(budget, run.timesteps) if run.status == "finished" else budget


def _select_action(run: Run, suggestion: Suggestion) -> RemedyAction | None:
    if suggestion.kind == "manual":
        return None
    if suggestion.kind == "new_run":
        return "new_run" if run.config else None
    tunables = run.script_controls.tunables if run.script_controls else []
    is_tunable = run.config is not None or suggestion.changes.keys() <= set(tunables)
    if suggestion.kind == "retune" and "retune" in run.allowed_commands and is_tunable:
        return "retune"
    return "fork" if "fork" in run.allowed_commands else None


def _explain_no_trial(run: Run, finding: Finding, trials: list[TrialReport]) -> str | None:
    if run.config is None:
        return f"the run is {run.driver}, so PPO Scope cannot train a copy of it"
    if finding.suggestion.kind == "manual":
        return "it is advice, and changes no setting"
    for trial in (trial for trial in trials if trial.finding == finding.key):
        if trial.outcome == "unfinished":
            return "its trial is unfinished"
        if trial.label == finding.suggestion.label and trial.outcome != "inconclusive":
            return "it has been tried"
    return None
