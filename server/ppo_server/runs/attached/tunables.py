"""The numbers that a script lets users change: their declarations, and the parsing of retunes."""

from collections.abc import Mapping
from typing import Any

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import RETUNABLE_SETTINGS, SETTINGS
from ppo_core.spec.foreign_names import suggest_setting
from ppo_core.spec.journal import Changes
from ppo_core.spec.setting import Setting
from ppo_server.storage.attachment import Attachment

_MAX_MAGNITUDE = 10**15


def declare_tunable(name: str, initial_value: float | None) -> Setting:
    """Returns the declared setting of that name, or one that suits `initial_value`."""
    if name in RETUNABLE_SETTINGS:
        return SETTINGS[name]
    description = "Defined by the script."
    if isinstance(initial_value, bool):
        return Setting(name, description, "boolean", "Script", retunable=True)
    value, is_integer = initial_value or 0, isinstance(initial_value, int)
    is_logarithmic = value > 0 and not is_integer
    ends = (value / 10, value * 10) if is_logarithmic else (int(value > 0), 4 * value or 1)
    return Setting(
        name,
        description,
        "integer" if is_integer else "number",
        "Script",
        low=-_MAX_MAGNITUDE if value < 0 else 0,
        high=_MAX_MAGNITUDE,
        optional=initial_value is None,
        retunable=True,
        slider=(min(ends), max(ends)),
        log_scale=is_logarithmic,
    )


def parse_retune(
    attachment: Attachment, settings: Mapping[str, Any], changes: Mapping[str, Any]
) -> Changes:
    """Returns `changes`, which may be text, as numbers.

    Raises:
        SettingsError: A name is not one of the script's tunables, or a value is invalid.
    """
    parsed, problems, tunables = {}, [], attachment.initial_values
    for name, value in changes.items():
        try:
            if name not in tunables:
                hint = suggest_setting(name, tunables) or f" It has: {', '.join(tunables)}."
                raise ValueError(f"is not a tunable of this script.{hint if tunables else ''}")
            parsed[name] = declare_tunable(name, tunables[name]).parse(value)
            if isinstance(parsed[name], str):
                raise ValueError("must be a number here, not a schedule.")
            if name == "batch_size":
                _check_batch_size(parsed[name], settings, attachment.min_minibatch_size)
        except ValueError as error:
            problems.append(Problem(name[:100], str(error)))
    if problems:
        raise SettingsError(*problems)
    return parsed


def _check_batch_size(batch_size: int, settings: Mapping[str, Any], minimum: int) -> None:
    match settings:
        case {"n_steps": int(step_count), "n_envs": int(env_count)}:
            sample_count = step_count * env_count
            if (smallest := sample_count % batch_size or batch_size) < minimum:
                raise ValueError(
                    f"would leave a minibatch of {smallest} of the {sample_count} samples, and"
                    f" this script's advantage normalization needs at least {minimum}."
                )
