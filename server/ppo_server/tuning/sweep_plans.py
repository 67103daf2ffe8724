"""Which runs a sweep is made of. Nothing here starts one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice, product
from math import prod
from typing import Any

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import SETTINGS, Config, parse_values
from ppo_core.spec.journal import (
    ENV_KWARGS_PREFIX,
    JOURNALED_SETTINGS,
    JournalEntry,
    nest_env_changes,
    parse_changes,
    resolve_settings,
)
from ppo_server.analysis.groups import (
    CODE_SETTING,
    Group,
    find_split_update,
    get_seeds,
    group_runs,
)
from ppo_server.analysis.verdict import get_usable_runs
from ppo_server.errors import ConflictError
from ppo_server.importers.value_lists import parse_value_list
from ppo_server.importers.yaml_document import infer_types
from ppo_server.limits import MAX_NAME_LENGTH
from ppo_server.runs.managed.requests import NewFork, NewRun, check_journal_sizes
from ppo_server.runs.naming import format_value, shorten_setting_name
from ppo_server.schemas.runs import Run
from ppo_server.schemas.sweeps import MAX_SWEEP_RUNS, CombinationCount, SweepRequest
from ppo_server.schemas.warm_start import InitFrom

SEED_MODULUS = int(SETTINGS["seed"].high) + 1


@dataclass(frozen=True)
class NewRunsPlan:
    name: str
    runs: list[NewRun]


@dataclass(frozen=True)
class ForksPlan:
    name: str
    runs: list[NewFork]
    parent: Run
    at: int


SweepPlan = NewRunsPlan | ForksPlan


def plan_new_runs(request: SweepRequest) -> NewRunsPlan:
    first_seed = parse_values({"seed": request.config.get("seed", 0)})["seed"]
    runs = [
        NewRun(
            Config.parse(nest_env_changes(request.config | overrides)),
            format_run_name(overrides),
            request.pace,
            request.journal,
            init_from=request.init_from,
            project=request.project,
        )
        for overrides in _expand_grid(request, first_seed)
    ]
    return NewRunsPlan(_format_sweep_name(request, runs[0].config.env), runs)


def plan_forks(request: SweepRequest, parent: Run, at: int) -> ForksPlan:
    """Here `config` holds changes that all the forks share."""
    for name in ("journal", "init_from"):
        if getattr(request, name):
            raise SettingsError(Problem(name, "cannot be given: forks take over their parent's."))
    shared = parse_changes(parent.get_config(), request.config, JOURNALED_SETTINGS)
    runs = [
        NewFork(
            shared | overrides, format_run_name(overrides), request.pace, project=request.project
        )
        for overrides in _expand_grid(request, int(shared.get("seed") or 0))
    ]
    return ForksPlan(
        _format_sweep_name(request, f"{parent.name} from update {at}"), runs, parent, at
    )


def get_budget_at(run: Run, update: int) -> int:
    """The budget that a fork at this update takes over."""
    return resolve_settings(run.get_config(), run.journal, update, 0).total_timesteps


def plan_more_seeds(runs: Sequence[Run], seeds: int) -> SweepPlan:
    """Brings each group up to this many seeds, counted as the verdict counts them."""
    groups = group_runs(runs)
    if any(CODE_SETTING in group.experiment.settings for group in groups):
        raise ConflictError(
            "These runs have different code versions, and new seeds can use only the current code."
        )
    split = find_split_update(groups)
    missing = [max(seeds - len(get_usable_runs(group, split)), 0) for group in groups]
    if not any(missing):
        raise ConflictError(f"Each of these groups has {seeds} seeds already.")
    _check_size(sum(missing))
    check_journal_sizes([max(len(run.journal) for run in runs)] * sum(missing))
    first = min(get_seeds(run).get(split, 0) for run in runs)
    missing_runs = [
        (group, seed)
        for group, number in zip(groups, missing, strict=True)
        for seed in islice(_iterate_unused_seeds(group, split, first), number)
    ]
    name, longest_run = "More seeds", max(runs, key=lambda run: run.update)
    retuned_later = any(update > split for group in groups for update in group.experiment.retunes)
    if split and longest_run.update >= split - 1 and not retuned_later:
        forks = [
            _plan_reseeded_fork(group, seed, split, longest_run) for group, seed in missing_runs
        ]
        return ForksPlan(name, forks, longest_run, split - 1)
    return NewRunsPlan(
        name, [_plan_reseeded_run(group, seed, split) for group, seed in missing_runs]
    )


def _plan_reseeded_fork(group: Group, seed: int, split: int, parent: Run) -> NewFork:
    experiment = group.experiment
    changes = experiment.retunes.get(split, {}) | {"seed": seed}
    if experiment.budget != get_budget_at(parent, split - 1):
        changes["total_timesteps"] = experiment.budget
    return NewFork(changes, _format_sibling_name(group, seed), project=group.runs[0].project)


def _plan_reseeded_run(group: Group, seed: int, split: int) -> NewRun:
    template = group.runs[0]
    config = template.get_config()
    journal = [
        _remove_changes(entry, "total_timesteps", *["seed"] * (entry.from_update >= split))
        for entry in template.journal
    ]
    # From the start: with rollouts of another length, the first budget could run out earlier.
    if (budget := group.experiment.budget) != config.total_timesteps:
        journal.append(JournalEntry(from_update=1, changes={"total_timesteps": budget}))
    if split:
        journal.append(JournalEntry(from_update=split, changes={"seed": seed}))
    config = config if split else config.model_copy(update={"seed": seed})
    init_from = InitFrom.parse(template.init_from.reference) if template.init_from else None
    return NewRun(
        config,
        _format_sibling_name(group, seed),
        journal=journal,
        init_from=init_from,
        project=template.project,
    )


def _remove_changes(entry: JournalEntry, *names: str) -> JournalEntry:
    remaining = {name: value for name, value in entry.changes.items() if name not in names}
    return JournalEntry(from_update=entry.from_update, changes=remaining)


def _iterate_unused_seeds(group: Group, split: int, first: int) -> Iterator[int]:
    used = {get_seeds(run).get(split) for run in group.runs}
    return (seed % SEED_MODULUS for seed in count(first) if seed % SEED_MODULUS not in used)


def _expand_grid(request: SweepRequest, first_seed: int) -> list[dict[str, Any]]:
    """Seed by seed, so that a sweep that is cut short has tried every combination alike."""
    lists = {
        name: parse_list(name, values) if isinstance(values, str) else values
        for name, values in request.vary.items()
    }
    _check_size(request.seeds * prod(map(len, lists.values())))
    values = {name: read_varied(name, raw_values) for name, raw_values in lists.items()}
    return [
        dict(zip(values, combination, strict=True)) | {"seed": seed % SEED_MODULUS}
        for seed in range(first_seed, first_seed + request.seeds)
        for combination in product(*values.values())
    ]


def parse_list(name: str, text: str) -> list[Any]:
    values = parse_value_list(name, text)
    # No declaration gives the types of env_kwargs, so YAML's are used.
    return list(map(infer_types, values)) if name.partition(".")[0] == "env_kwargs" else values


def count_combinations(vary: Mapping[str, str]) -> CombinationCount:
    """Splits each typed list as a sweep would. The values themselves are not validated."""
    try:
        combination_count = prod(len(parse_value_list(name, text)) for name, text in vary.items())
    except SettingsError as error:
        return CombinationCount(count=None, problem=str(error))
    return CombinationCount(count=combination_count, problem=None)


def read_varied(name: str, raw_values: Sequence[Any]) -> list[Any]:
    if name == "seed":
        raise SettingsError(Problem(name, "is not varied: give the number of seeds instead."))
    values = []
    for raw_value in raw_values:
        is_env_argument = name.startswith(ENV_KWARGS_PREFIX)
        value = raw_value if is_env_argument else parse_values({name: raw_value})[name]
        if value in values:
            raise SettingsError(
                Problem(name, f"has the value {format_value(value)[:100]} twice.", "duplicate")
            )
        values.append(value)
    return values


def _check_size(runs: int) -> None:
    if runs > MAX_SWEEP_RUNS:
        message = f"times the combinations must be at most {MAX_SWEEP_RUNS} runs; got {runs}."
        raise SettingsError(Problem("seeds", message, "limit_exceeded"))


def format_run_name(overrides: Mapping[str, Any]) -> str:
    return " · ".join(
        f"{shorten_setting_name(name)} {format_value(value)}" for name, value in overrides.items()
    )[-MAX_NAME_LENGTH:]


def _format_sibling_name(group: Group, seed: int) -> str:
    stem = re.sub(r"( · |^)seed \d+$", "", group.runs[0].name)
    return f"{stem} · seed {seed}".removeprefix(" · ")[-MAX_NAME_LENGTH:]


def _format_sweep_name(request: SweepRequest, subject: str) -> str:
    automatic = f"{' × '.join(request.vary) or 'Seeds'} on {subject}"  # noqa: RUF001
    return (request.name or "").strip() or automatic[:MAX_NAME_LENGTH]
