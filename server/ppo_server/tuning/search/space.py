"""Parses a search space: for each setting, a range or a list of choices."""

import re
from collections.abc import Mapping
from typing import Any

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import SETTINGS, parse_values
from ppo_core.spec.journal import ENV_KWARGS_PREFIX, parse_env_value
from ppo_server.schemas.searches import MAX_CHOICES, Choices, Range, Space
from ppo_server.tuning.sweep_plans import parse_list, read_varied

_FIXED_SETTINGS = {
    "seed": "each trial has a seed of its own",
    "total_timesteps": "trials are compared at one budget",
    "env": "trials are compared on one environment",
    "env_kwargs": "name each argument, as env_kwargs.NAME",
}
_SYNTAX = "LOW:HIGH, log:LOW:HIGH, or at least two choices such as A, B"


def parse_space(space: Mapping[str, list[Any] | str]) -> Space:
    """Raises SettingsError, under the setting's name, for an invalid range or choice."""
    if not space:
        raise SettingsError(Problem("space", "must name at least one setting.", "missing"))
    return {name: _parse_dimension(name, value) for name, value in space.items()}


def list_extreme_values(dimension: Range | Choices) -> list[Any]:
    """Returns a range's bounds, or every choice."""
    if isinstance(dimension, Choices):
        return dimension.values
    return [(int if dimension.integer else float)(x) for x in (dimension.low, dimension.high)]


def _parse_dimension(name: str, value: list[Any] | str) -> Range | Choices:
    if name in _FIXED_SETTINGS:
        raise SettingsError(Problem(name, f"cannot be searched: {_FIXED_SETTINGS[name]}."))
    if isinstance(value, str):
        is_numeric = name not in SETTINGS or SETTINGS[name].kind in ("integer", "number")
        if is_numeric and ":" in value and "{" not in value:
            return _parse_range(name, value)
        value = parse_list(name, value)
    if len(value) > MAX_CHOICES:
        message = f"may have at most {MAX_CHOICES} choices; got {len(value)}."
        raise SettingsError(Problem(name, message, "limit_exceeded"))
    if len(choices := read_varied(name, value)) < 2:
        raise SettingsError(Problem(name, f"must be {_SYNTAX}; got one value."))
    return Choices(values=choices)


def _parse_range(name: str, text: str) -> Range:
    if not (match := re.fullmatch(r"(log\s*:)?([^:]+):([^:]+)", text.strip(), re.IGNORECASE)):
        raise SettingsError(Problem(name, f"must be {_SYNTAX}; got {text[:100]!r}."))
    is_log = bool(match[1])
    low, high = (_parse_bound(name, bound) for bound in match.group(2, 3))
    is_integer = isinstance(low, int) and isinstance(high, int)
    if low >= high:
        raise SettingsError(Problem(name, f"needs LOW below HIGH; got {low:g} and {high:g}."))
    if is_log and low <= 0:
        raise SettingsError(Problem(name, f"needs a positive LOW on a log scale; got {low:g}."))
    if is_integer and high - low == 1 and name not in SETTINGS:
        message = f"is ambiguous. Write {low}.0:{high}.0 for a range, or {low}, {high} for choices."
        raise SettingsError(Problem(name, message))
    return Range(low=low, high=high, log=is_log, integer=is_integer)


def _parse_bound(name: str, text: str) -> float:
    if name.startswith(ENV_KWARGS_PREFIX):
        bound = parse_env_value(name.removeprefix(ENV_KWARGS_PREFIX), text)
    else:
        bound = parse_values({name: text})[name]
    if isinstance(bound, bool) or not isinstance(bound, int | float):
        raise SettingsError(Problem(name, f"needs numbers as bounds; got {text[:100]!r}."))
    return bound
