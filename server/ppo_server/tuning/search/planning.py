"""Validates a search's request, and builds the requests for its runs. Nothing here starts one."""

import secrets
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from ppo_core.errors import Problem, SettingsError, format_suggestion
from ppo_core.spec.config import Config
from ppo_core.spec.journal import flatten_env_changes, nest_env_changes
from ppo_core.spec.metrics import METRICS
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.limits import MAX_NAME_LENGTH
from ppo_server.runs.managed.requests import NewRun, read_journal
from ppo_server.schemas.runs import DECLARED_SCALARS
from ppo_server.schemas.searches import SearchRequest
from ppo_server.storage.stored_search import StoredSearch, StoredTrial
from ppo_server.tuning.search.space import list_extreme_values, parse_space
from ppo_server.tuning.sweep_plans import SEED_MODULUS, format_run_name


def plan_search(request: SearchRequest, settings: Mapping[str, Any]) -> StoredSearch:
    """Returns a search without trials. Raises SettingsError.

    Args:
        request: Its `config` is ignored.
        settings: The starting settings, with a warm start's defaults.
    """
    config, space = Config.parse(settings), parse_space(request.space)
    metric = describe_metric(request.metric.strip(), request.direction)
    _check_metric(metric.key, config)
    default_name = f"Search of {', '.join(space)} on {config.env}"
    return StoredSearch(
        id=secrets.token_hex(6),
        name=(request.name or "").strip() or default_name[:MAX_NAME_LENGTH],
        config=config,
        journal=list(read_journal(config, request.journal)),
        init_from=request.init_from,
        pace=request.pace,
        project=request.project,
        space=space,
        trial_count=request.trials,
        confirm_seeds=request.confirm_seeds,
        metric=metric.key,
        direction=metric.direction,
        prune=request.prune,
    )


def plan_extreme_runs(search: StoredSearch) -> list[NewRun]:
    """Returns the starting settings, and those with each bound and choice in turn, to validate."""
    all_values = [
        {name: value} for name, item in search.space.items() for value in list_extreme_values(item)
    ]
    return [plan_run(search, values, 0, "") for values in ({}, *all_values)]


def plan_trial(search: StoredSearch, values: Mapping[str, Any]) -> NewRun:
    """Returns the trial that follows `search.trials`."""
    name = f"trial {len(search.trials) + 1} · {format_run_name(values)}"
    return plan_run(search, values, compute_seed_offset(search.trials, values), name)


def compute_seed_offset(earlier_trials: Sequence[StoredTrial], values: Mapping[str, Any]) -> int:
    """Trials share a seed, so that they differ by their values and not by their start states.

    One that repeats earlier values takes the next seed, or it would repeat that run exactly.
    """
    return sum(trial.values == values for trial in earlier_trials)


def plan_confirmation_run(search: StoredSearch, trial_index: int | None, repeat: int) -> NewRun:
    """Every candidate gets the same seeds, which follow those of the trials."""
    values = {} if trial_index is None else search.trials[trial_index].values
    seed_offset = search.trial_count + repeat
    seed = (search.config.seed + seed_offset) % SEED_MODULUS
    name = f"confirm {format_candidate_label(trial_index).lower()} · seed {seed}"
    return plan_run(search, values, seed_offset, name)


def plan_run(
    search: StoredSearch, values: Mapping[str, Any], seed_offset: int, name: str
) -> NewRun:
    """Raises SettingsError if `values` conflict with each other or with the starting settings."""
    seed = (search.config.seed + seed_offset) % SEED_MODULUS
    config = Config.parse(nest_env_changes({**dict(search.config), **values, "seed": seed}))
    return NewRun(
        config,
        name[:MAX_NAME_LENGTH],
        search.pace,
        search.journal,
        sweep_id=search.id,
        init_from=search.init_from,
        project=search.project,
    )


def get_starting_values(search: StoredSearch) -> dict[str, Any]:
    """An environment argument that is left to its constructor's default is absent."""
    settings = flatten_env_changes(search.config.model_dump(mode="json"))
    return {name: settings[name] for name in search.space if name in settings}


def format_candidate_label(trial_index: int | None) -> str:
    return "Starting settings" if trial_index is None else f"Trial {trial_index + 1}"


def _check_metric(key: str, config: Config) -> None:
    if key not in DECLARED_SCALARS and not key.startswith(("info/", "final_info/")):
        message = f"must be a built-in metric, info/KEY or final_info/KEY; got {key!r}."
        raise SettingsError(Problem("metric", message + format_suggestion(key, METRICS)))
    if key.startswith("eval_") and (config.eval_freq or inf) > config.total_timesteps:
        message = f"{key} needs evaluations. Set eval_freq, to at most total_timesteps."
        raise SettingsError(Problem("metric", message))
