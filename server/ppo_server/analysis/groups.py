"""Which runs are seeds of one experiment, and which of those count as independent."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import inf
from typing import Any, Self

from ppo_core.spec.journal import ENV_KWARGS_PREFIX, Changes, apply_changes, flatten_env_changes
from ppo_server.runs.naming import MINOR_SETTINGS, format_value, shorten_setting_name
from ppo_server.schemas.runs import Run

CODE_SETTING = "code_version"
"""Stands among an experiment's settings if the compared runs differ in an environment's code."""
UNRECORDED_CODE = "unrecorded"

CodeHistory = tuple[tuple[int, str], ...]
"""Each version with its first update, starting at 1."""


@dataclass(frozen=True)
class Experiment:
    """Everything that determines a run except its seeds, normalised so that it can be compared."""

    env: str | None
    settings: dict[str, Any]
    """Each environment argument is `env_kwargs.NAME`. `init_from` names the initial weights."""
    retunes: dict[int, Changes]
    """By first update, without those that change nothing."""
    budget: int
    """0 if the run does not declare `total_timesteps`."""
    env_kwargs: Any
    """After the last retune."""
    origin_label: str | None
    """`init_from`, with the source's name."""

    reward_version: str | None = None
    """The last code version, if the compared runs have several for this environment."""

    @classmethod
    def from_run(cls, run: Run) -> Self:
        settings = {name: value for name, value in run.get_settings().items() if name != "seed"}
        origin = run.init_from
        if run.config:
            settings["init_from"] = origin.reference if origin else None
        effective, retunes = dict(settings), {}
        for entry in run.journal:
            # An environment retune restarts the episodes, even if it repeats a value.
            changes = {
                name: value
                for name, value in flatten_env_changes(entry.changes).items()
                if name not in ("seed", "total_timesteps") and value != effective.get(name)
            }
            effective = apply_changes(effective, entry.changes)
            if changes:
                retunes[entry.from_update] = changes
        budget = effective.get("total_timesteps")
        return cls(
            run.env,
            flatten_env_changes(settings),
            retunes,
            int(budget) if isinstance(budget, int | float) else 0,
            effective.get("env_kwargs", {}),
            f"{origin.name}@{origin.update}" if origin else None,
        )

    def add_code(self, code_history: CodeHistory, rewards_may_differ: bool) -> Self:
        """Returns a copy in which the code is a setting, and its changes are retunes.

        Args:
            code_history: The run's.
            rewards_may_differ: The compared runs of this environment end with different versions.
        """
        (_, initial_version), *changes = code_history
        retunes = dict(self.retunes)
        for update, version in changes:
            retunes[update] = retunes.get(update, {}) | {CODE_SETTING: version}
        return replace(
            self,
            settings=self.settings | {CODE_SETTING: initial_version},
            retunes=retunes,
            reward_version=code_history[-1][1] if rewards_may_differ else None,
        )

    @cached_property
    def key(self) -> str:
        return _make_key([self.settings, self.retunes, self.budget])

    @cached_property
    def task_key(self) -> str:
        """Equal for experiments whose returns are comparable."""
        return _make_key([self.env, self.env_kwargs, self.reward_version])

    def has_setting(self, name: str) -> bool:
        """A managed run has a default for each environment argument that it does not set."""
        is_managed = "init_from" in self.settings
        return name in self.settings or (is_managed and name.startswith(ENV_KWARGS_PREFIX))

    def describe_setting(self, name: str) -> str:
        """Returns a setting's history as text, such as `0.2 → 0.1 from update 40`."""
        if name == "init_from" and self.origin_label:
            return self.origin_label
        is_default = name.startswith(ENV_KWARGS_PREFIX) and name not in self.settings
        initial = "default" if is_default else format_value(self.settings.get(name))
        if name == "total_timesteps" and self.budget != self.settings.get(name, 0):
            return f"{initial} → {self.budget}"
        if not (retunes := self._get_retunes(name)):
            return initial
        update, value = max(retunes.items())
        skipped = f"{len(retunes) - 1} more → " if len(retunes) > 1 else ""
        return f"{initial} → {skipped}{format_value(value)} from update {update}"

    def get_last_value(self, name: str) -> Any:
        if name == "total_timesteps":
            return self.budget
        return [self.settings.get(name), *self._get_retunes(name).values()][-1]

    @cached_property
    def changed_names(self) -> set[str]:
        """The settings that a retune or an extension changed."""
        is_extended = self.budget != self.settings.get("total_timesteps", 0)
        return set(["total_timesteps"] * is_extended).union(*self.retunes.values())

    @cached_property
    def history_keys(self) -> dict[str, Hashable]:
        """By setting; equal for experiments in which it has the same value at every update."""
        histories = {
            name: {"initial": self.settings.get(name), "last": self.get_last_value(name)}
            | {str(update): value for update, value in self._get_retunes(name).items()}
            for name in sorted(self.changed_names)
        }
        return {
            name: (_make_key(value),) if isinstance(value, list | dict) else value
            for name, value in (self.settings | histories).items()
        }

    def find_first_difference(self, other: Self) -> float:
        """Returns the first update that the two train differently; 0 if they start differently."""
        if self.settings != other.settings:
            return 0
        updates = self.retunes.keys() | other.retunes.keys()
        return min((u for u in updates if self.retunes.get(u) != other.retunes.get(u)), default=inf)

    def _get_retunes(self, name: str) -> dict[int, Any]:
        return {update: new[name] for update, new in self.retunes.items() if name in new}


@dataclass(frozen=True)
class Group:
    experiment: Experiment
    runs: list[Run]
    """Oldest first."""

    @property
    def id(self) -> str:
        return self.runs[0].id

    def get_independent_runs(self, split: int | None = None) -> list[Run]:
        """Returns one run for each seed in effect at update `split`, by default the group's own.

        A copy of a run, a control, or a fork reseeded after the split shares its randomness with
        another member, and counting both would make every interval too narrow.
        """
        update = find_split_update([self]) if split is None else split
        runs_by_seed: dict[tuple[int, int], Run] = {}
        for run in sorted(self.runs, key=_rank_by_progress):
            runs_by_seed.setdefault(_get_seed_at(run, update), run)
        return sorted(runs_by_seed.values(), key=lambda run: run.number)


def group_runs(runs: Iterable[Run]) -> list[Group]:
    """Groups runs that differ only in their seeds."""
    groups: dict[Hashable, Group] = {}
    runs = sorted(runs, key=lambda run: run.number)
    code_histories: defaultdict[str | None, set[CodeHistory]] = defaultdict(set)
    for run in (run for run in runs if run.config):
        code_histories[run.env].add(_get_code_history(run))
    for run in runs:
        experiment = Experiment.from_run(run)
        if run.config and len(histories := code_histories[run.env]) > 1:
            last_versions = {history[-1][1] for history in histories} - {UNRECORDED_CODE}
            experiment = experiment.add_code(_get_code_history(run), len(last_versions) > 1)
        key = get_group_key(run, experiment)
        groups.setdefault(key, Group(experiment, [])).runs.append(run)
    return list(groups.values())


def get_group_key(run: Run, experiment: Experiment) -> Hashable:
    """Equal for runs that differ only in their seeds. A run with no known seed has its own."""
    if run.initial_seed is None:
        return run.id
    return run.driver, experiment.key, _get_code_history(run)


def count_setting_values(experiments: Sequence[Experiment]) -> dict[str, Counter[Hashable]]:
    """For each setting that differs among the experiments that have it, counts its history keys."""
    counts: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
    pairs = chain.from_iterable(experiment.history_keys.items() for experiment in experiments)
    for (name, key), count in Counter(pairs).items():
        counts[name][key] = count
    for name in (name for name in counts if name.startswith(ENV_KWARGS_PREFIX)):
        counts[name].update(
            None for item in experiments if name not in item.history_keys and item.has_setting(name)
        )
    return {name: counter for name, counter in counts.items() if len(counter) > 1}


def format_group_labels(groups: Sequence[Group]) -> dict[str, str]:
    """Returns each group's label by its id.

    A label has the environment, if there are several, and then the settings that differ among that
    environment's groups, led by the values that the fewest of them share.
    """
    groups_by_env = defaultdict(list)
    for group in groups:
        groups_by_env[group.experiment.env].append(group)
    labels = {}
    for env, env_groups in groups_by_env.items():
        differing = count_setting_values([group.experiment for group in env_groups])
        env_parts = [env] if env and len(groups_by_env.keys() - {None}) > 1 else []
        for group in env_groups:
            label = ", ".join([*env_parts, *_describe_differences(group.experiment, differing)])
            if (first_run := group.runs[0]).driver != "managed":
                label = f"{label or first_run.name} ({first_run.driver})"
            labels[group.id] = label or env or ""
    return labels


def _describe_differences(
    experiment: Experiment, differing: Mapping[str, Counter[Hashable]]
) -> list[str]:
    names = sorted(
        filter(experiment.has_setting, differing),
        key=lambda name: (
            name in MINOR_SETTINGS or name not in experiment.history_keys,
            differing[name][experiment.history_keys.get(name)],
        ),
    )
    return [f"{shorten_setting_name(name)} {experiment.describe_setting(name)}" for name in names]


def find_split_update(groups: Sequence[Group]) -> int:
    """Returns the update from which the groups' seeds count: 0 for their initial seeds.

    It is later only when every run is the same up to a reseeding, as in a sweep from a fork point.
    """
    runs = [run for group in groups for run in group.runs]
    updates = sorted({update for run in runs for update in get_seeds(run)})
    split = next((at for at in updates if len({_get_seed_at(run, at) for run in runs}) > 1), 0)
    first = groups[0].experiment
    is_shared = all(first.find_first_difference(group.experiment) >= split for group in groups)
    return split if is_shared else 0


def get_seeds(run: Run) -> dict[int, int]:
    """Returns each seed by the update from which it applies; 0 for the initial seed."""
    return {0: run.initial_seed or 0} | {
        entry.from_update: int(entry.changes["seed"] or 0)
        for entry in run.journal
        if "seed" in entry.changes
    }


def _make_key(value: Any) -> str:
    """Equal for equal JSON values. One run may hold 1 where another holds 1.0."""
    return repr(json.loads(json.dumps(value, sort_keys=True), parse_int=float))


def _get_code_history(run: Run) -> CodeHistory:
    entries = {entry.from_update: entry.version for entry in run.code_versions}
    return tuple(({1: UNRECORDED_CODE} | entries).items())


def _get_seed_at(run: Run, update: int) -> tuple[int, int]:
    return max(seeding for seeding in get_seeds(run).items() if seeding[0] <= update)


def _rank_by_progress(run: Run) -> tuple[float, int]:
    """Among duplicates, a finished run is preferred, then the one with the most updates."""
    return -inf if run.status == "finished" else -run.update, run.number
