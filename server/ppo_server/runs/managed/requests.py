"""Requests for new runs and forks, and their validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import SETTINGS, Config
from ppo_core.spec.journal import (
    JOURNALED_SETTINGS,
    Changes,
    Journal,
    JournalEntry,
    flatten_env_changes,
    parse_changes,
)
from ppo_core.spec.wrapper_calls import parse_wrapper_calls
from ppo_server.limits import (
    MAX_JOURNAL_ENTRIES,
    MAX_JOURNAL_ENTRIES_AT_ONCE,
    MAX_NAME_LENGTH,
    MAX_UPDATE,
    check_env_kwargs,
)
from ppo_server.runs.naming import shorten_setting_name
from ppo_server.schemas.warm_start import InitFrom
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.environments import CheckEnvironments, EnvOrigin

_ENV_INDEPENDENT_SETTINGS = {"seed", "total_timesteps"} | {
    name for name, setting in SETTINGS.items() if setting.kind == "number"
}


@dataclass(frozen=True)
class NewRun:
    config: Config
    name: str | None = None
    pace: float | None = None
    journal: Sequence[JournalEntry] = ()
    sweep_id: str | None = None
    init_from: InitFrom | None = None
    project: str | None = None


@dataclass(frozen=True)
class NewFork:
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Retunable settings, `env_kwargs`, `total_timesteps` or `seed`."""
    name: str | None = None
    pace: float | None = None
    sweep_id: str | None = None
    project: str | None = None
    """By default its parent's."""


def check_journal_sizes(sizes: Sequence[int]) -> None:
    if max(sizes, default=0) > MAX_JOURNAL_ENTRIES or sum(sizes) > MAX_JOURNAL_ENTRIES_AT_ONCE:
        message = (
            f"may have at most {MAX_JOURNAL_ENTRIES} entries, "
            f"and {MAX_JOURNAL_ENTRIES_AT_ONCE} over all the runs of a sweep."
        )
        raise SettingsError(Problem("journal", message, "limit_exceeded"))


def read_journal(config: Config, journal: Sequence[JournalEntry]) -> Journal:
    if any(entry.from_update > MAX_UPDATE for entry in journal):
        raise SettingsError(Problem("journal", f"has an entry past update {MAX_UPDATE}."))
    return Journal(
        entry.model_copy(
            update={"changes": parse_changes(config, entry.changes, JOURNALED_SETTINGS)}
        )
        for entry in journal
    )


def check_plain_arguments(config: Config) -> None:
    """Applies `check_env_kwargs` to the arguments of the environment and of its wrappers."""
    check_env_kwargs(config.env_kwargs)
    for call in parse_wrapper_calls(config.env_wrapper):
        check_env_kwargs(call.arguments, "env_wrapper")


async def check_environments(
    jobs: JobWorkerPool, configs: Sequence[Config]
) -> dict[str, EnvOrigin]:
    """Raises for settings that an environment cannot take. See `CheckEnvironments`."""
    distinct = {}
    for config in configs:
        check_plain_arguments(config)
        distinct[config.model_dump_json(exclude=_ENV_INDEPENDENT_SETTINGS)] = config
    return await jobs.run(CheckEnvironments(list(distinct.values())))


def format_fork_name(parent: str, label: str) -> str:
    """The label comes first, because lists truncate the end of a name."""
    return f"{label} · {parent}"[:MAX_NAME_LENGTH]


def format_fork_label(at: int, changes: Changes) -> str:
    settings = ", ".join(
        f"{shorten_setting_name(name)} {value:{'g' if isinstance(value, float) else ''}}"
        for name, value in flatten_env_changes(changes).items()
        if name != "total_timesteps"
    )
    return f"{settings or 'control'} from {at}"
