"""Generated run names. They lead with what differs, because lists truncate the end of a name."""

import json
from collections.abc import Reversible
from typing import Any

from ppo_core.spec.config import SETTINGS
from ppo_core.spec.journal import ENV_KWARGS_PREFIX, flatten_env_changes
from ppo_server.limits import MAX_NAME_LENGTH
from ppo_server.storage.stored_run import StoredRun

MAX_NAMED_SETTINGS = 2
MAX_SETTING_LENGTH = 40
MINOR_SETTINGS = ("total_timesteps", "eval_freq", "n_eval_episodes")
"""They seldom tell experiments apart, so they never lead a name or a label that has others."""


def format_value(value: Any) -> str:
    """Returns a setting's value as a user would type it."""
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def shorten_setting_name(name: str) -> str:
    """Drops the `env_kwargs.` prefix, unless what remains is the name of a setting."""
    short_name = name.removeprefix(ENV_KWARGS_PREFIX)
    return name if short_name in SETTINGS else short_name


def prefix_differences(run: StoredRun, earlier_runs: Reversible[StoredRun]) -> str:
    """Returns `run.name` after the settings in which the run differs from its predecessor.

    Args:
        run: A new run with its default name.
        earlier_runs: Oldest first. The predecessor is the last with the same project, environment
            and driver.
    """
    kind = run.project, run.env, run.driver
    previous = next(
        (
            other
            for other in reversed(earlier_runs)
            if (other.project, other.env, other.driver) == kind
        ),
        None,
    )
    if previous is None:
        return run.name
    previous_settings = _get_settings(previous)
    settings = _get_settings(run)
    changed_names = [name for name in settings if settings[name] != previous_settings.get(name)]
    names = [name for name in changed_names if name not in MINOR_SETTINGS] or changed_names
    differences = [
        f"{shorten_setting_name(name)} {format_value(settings[name])}"
        for name in sorted(names, key=lambda name: name == "seed")
    ]
    named = [text for text in differences if len(text) <= MAX_SETTING_LENGTH][:MAX_NAMED_SETTINGS]
    if named and len(differences) > len(named):
        named[-1] += f" (+{len(differences) - len(named)})"
    return " · ".join([*named, run.name])[:MAX_NAME_LENGTH]


def _get_settings(run: StoredRun) -> dict[str, Any]:
    return flatten_env_changes(run.config.model_dump() if run.config else run.external_settings)
