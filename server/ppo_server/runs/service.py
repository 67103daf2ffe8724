"""The entry point to runs for the layers above. It dispatches each command to the run's driver."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import Config
from ppo_core.spec.presets import PRESETS
from ppo_server.errors import ConflictError, UnsupportedCommandError
from ppo_server.limits import MAX_TAGS
from ppo_server.runs.attached.attached_driver import AttachedDriver
from ppo_server.runs.driver import RunDriver, StatusCommand
from ppo_server.runs.imported import ImportedDriver
from ppo_server.runs.managed.managed_driver import ManagedDriver
from ppo_server.runs.managed.requests import NewFork, NewRun
from ppo_server.runs.managed.warm_start import WarmStarter
from ppo_server.runs.registry import RunRegistry
from ppo_server.runs.view_cache import ViewCache
from ppo_server.schemas.base import UpdateSelector
from ppo_server.schemas.run_table import BulkEdit
from ppo_server.schemas.runs import DriverName, Retuned, Run, RunCommand
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.launcher import Launcher
from ppo_server.workers.replay_plan import ReplayPlan

DRIVER_TYPES: dict[DriverName, type[RunDriver]] = {
    "managed": ManagedDriver,
    "attached": AttachedDriver,
    "imported": ImportedDriver,
    "damaged": ImportedDriver,
}
READING_COMMANDS: tuple[RunCommand, ...] = ("inspect", "evaluate", "export_policy", "export_recipe")
"""Those that a read-only store allows."""


def describe_stored_runs(store: Store) -> list[Run]:
    """Returns the runs as a server would list them right after start-up, without starting one."""
    runs = store.runs.load_all()
    for run in runs:
        DRIVER_TYPES[run.driver].recover(run)
    return [DRIVER_TYPES[run.driver].describe_stored(run) for run in runs]


class RunService:
    """Call it on the event loop only, which means from `async` routes.

    A method given an unknown `run_id` raises RunNotFoundError, and a command that the run's driver
    or status rules out raises CommandNotAllowedError.
    """

    def __init__(
        self, store: Store, jobs: JobWorkerPool, launcher: Launcher, imports: Sequence[str]
    ) -> None:
        """Loads and recovers the stored runs.

        Args:
            store: The open store, of which this service is the only writer of runs.
            jobs: Runs environment checks and replays.
            launcher: Starts training workers.
            imports: The server's `--import` values.
        """
        self.registry = RunRegistry(store)
        for run in self.registry:
            DRIVER_TYPES[run.driver].recover(run)
        self.managed = ManagedDriver(store, self.registry, jobs, launcher, bool(imports))
        self.warm_starter = WarmStarter(self.registry, jobs, self.plan_replay)
        self.attached = AttachedDriver(store, self.registry)
        self._drivers: dict[DriverName, RunDriver] = {
            "managed": self.managed,
            "attached": self.attached,
            "imported": ImportedDriver(),
            "damaged": ImportedDriver(),
        }
        self._views = ViewCache(self.registry, self._build_view)
        self._database = store.database

    def __contains__(self, run_id: str) -> bool:
        return run_id in self.registry

    def list_runs(self) -> list[Run]:
        """Returns every run, oldest first."""
        return [self._describe(run) for run in self.registry]

    def encode_runs(self, run_ids: Iterable[str]) -> list[orjson.Fragment]:
        """Returns each run's JSON, which is cached while the run is unchanged."""
        return [orjson.Fragment(self._views.get_view(self.registry[id]).json) for id in run_ids]

    async def encode_patches(self) -> list[orjson.Fragment]:
        """See `ViewCache.encode_patches`."""
        return await self._views.encode_patches()

    def get_run(self, run_id: str) -> Run:
        return self._describe(self.registry[run_id])

    def find_runs(self, run_ids: Iterable[str]) -> list[Run]:
        """Skips unknown and repeated ids: a page may ask before it learns of a deletion."""
        return [self.get_run(run_id) for run_id in dict.fromkeys(run_ids) if run_id in self]

    def require_support(self, run_id: str, command: RunCommand) -> StoredRun:
        """Returns the run, or raises UnsupportedCommandError if its driver lacks `command`."""
        run = self.registry[run_id]
        if command not in self._drivers[run.driver].supported_commands:
            raise UnsupportedCommandError(run.driver, command)
        if command not in READING_COMMANDS:
            self._database.check_writable()
        return run

    def apply_command(self, run_id: str, command: StatusCommand, allow_fork: bool = True) -> Run:
        """Pauses, resumes, steps or stops a run, and returns it or the fork that continues it.

        With `allow_fork` False, a run that cannot be replayed pauses with a `resume_fork_update`.
        """
        run = self.require_support(run_id, command)
        if run.driver == "managed":
            self.managed.get_state(run).allows_fork = allow_fork
        return self._describe(self._drivers[run.driver].apply_command(run, command))

    def resume_interrupted(self, allow_fork: bool) -> list[Run]:
        """Resumes the interrupted runs that can continue, and returns them."""
        resumed = []
        for run in self.registry:
            if run.interrupted:
                with suppress(ConflictError):
                    resumed.append(self.apply_command(run.id, "resume", allow_fork))
        return resumed

    async def retune(self, run_id: str, changes: Mapping[str, Any]) -> Retuned:
        """Changes settings, given as values or as typed text, from the next ungranted update."""
        run = self.require_support(run_id, "retune")
        if not changes:
            message = "must name a setting, such as clip_range."
            raise SettingsError(Problem("changes", message, "missing"))
        if run.driver == "managed":
            entry = await self.managed.check_and_retune(run, changes)
        else:
            entry = self._drivers[run.driver].retune(run, changes)
        return Retuned(
            from_update=entry.from_update, changes=entry.changes, run=self._describe(run)
        )

    def edit(self, run_id: str, **fields: Any) -> Run:
        """Sets those of `name`, `project`, `tags`, `notes` and `pace` that are given."""
        run = (
            self.require_support(run_id, "set_pace") if "pace" in fields else self.registry[run_id]
        )
        previous_pace = run.pace
        self.registry.recorder.commit(run, **fields)
        if run.pace != previous_pace:
            self._drivers[run.driver].handle_pace_change(run, previous_pace)
        return self._describe(run)

    def edit_many(self, edit: BulkEdit) -> None:
        """Moves or tags the runs that still exist, all or none."""
        changes: dict[StoredRun, dict[str, Any]] = {}
        for run in (self.registry[run_id] for run_id in edit.runs if run_id in self):
            kept_tags = [tag for tag in run.tags if tag not in edit.remove_tags]
            tags = list(dict.fromkeys([*kept_tags, *edit.add_tags]))
            if len(tags) > MAX_TAGS:
                message = f"would give {run.name!r} more than {MAX_TAGS} tags."
                raise SettingsError(Problem("add_tags", message, "limit_exceeded"))
            changes[run] = {"tags": tags} | edit.model_dump(include={"project"}, exclude_unset=True)
        self.registry.recorder.commit_many(changes)

    def delete(self, run_id: str) -> None:
        run = self.registry[run_id]
        self.registry.remove(run)
        self._views.discard(run_id)
        self._drivers[run.driver].handle_deletion(run)

    async def wait_until_settled(self, run_id: str) -> Run:
        """Returns the run once its status is no longer `pausing`."""
        with self.registry.feed.subscribe() as subscription:
            while (run := self.get_run(run_id)).status == "pausing":
                await subscription.wakeup.wait()
                subscription.wakeup.clear()
        return run

    async def get_latest_detail(self, run_id: str) -> bytes | None:
        """Returns the samples of the run's latest update, if they are available without replay."""
        run = self.require_support(run_id, "inspect")
        return await self._drivers[run.driver].get_latest_detail(run)

    async def create(self, *new_runs: NewRun) -> list[Run]:
        """Starts managed runs, all or none. Raises what `ManagedDriver.prepare_runs` does."""
        runs = await self.managed.prepare_runs(new_runs)
        sources = [new.init_from for new in new_runs]
        self.managed.start_runs(runs, await self.warm_starter.initialize_runs(runs, sources))
        return await self._describe_once_scheduled(runs)

    async def create_demo(self) -> Run:
        """The demo needs no environment check, and so does not wait for a job worker."""
        demo = PRESETS["demo"]
        run = StoredRun(config=Config.parse(demo.settings), name=demo.label, pace=demo.pace)
        self.managed.start_runs([run])
        return (await self._describe_once_scheduled([run]))[0]

    async def fork(self, run_id: str, at: int, *forks: NewFork) -> list[Run]:
        """Starts forks that share updates 1 to `at`, all or none. See `ManagedDriver.fork`."""
        runs = await self.managed.fork(self.require_support(run_id, "fork"), at, forks)
        return await self._describe_once_scheduled(runs)

    def extend(
        self, run_id: str, steps: int, changes: Mapping[str, Any], allow_fork: bool = True
    ) -> Run:
        """Adds `steps` timesteps, and retunes `changes`. A finished or stopped run continues."""
        run = self.require_support(run_id, "extend")
        self.managed.get_state(run).allows_fork = allow_fork
        return self._describe(self.managed.extend(run, steps, changes))

    async def plan_replay(
        self, run_id: str, update: UpdateSelector | None = None, include_last: bool = False
    ) -> ReplayPlan:
        """Returns the plan with which a job gets a run's trainer. See `ReplayPlanner.plan`."""
        run = self.registry[run_id]
        if run.driver != "managed":
            raise UnsupportedCommandError(run.driver, "replay")
        return await self.managed.planner.plan(self.managed.get_state(run), update, include_last)

    async def close(self) -> None:
        for driver in self._drivers.values():
            await driver.close()
        self.registry.recorder.close()

    def _build_view(self, run: StoredRun) -> Run:
        view = self._drivers[run.driver].describe(run)
        if self._database.read_only_reason:
            view.allowed_commands = [c for c in view.allowed_commands if c in READING_COMMANDS]
        return view

    def _describe(self, run: StoredRun) -> Run:
        return self._views.get_view(run).run

    async def _describe_once_scheduled(self, runs: Sequence[StoredRun]) -> list[Run]:
        await asyncio.sleep(0)
        return [self.get_run(run.id) for run in runs]
