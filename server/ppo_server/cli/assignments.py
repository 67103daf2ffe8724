"""The values of --set, --vary and --space, which are written as in a settings file."""

from collections.abc import Iterable
from typing import Any

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import SETTINGS
from ppo_core.spec.foreign_names import suggest_setting
from ppo_core.spec.journal import ENV_KWARGS_PREFIX, apply_changes, flatten_env_changes
from ppo_server.importers.settings_file import read_entry
from ppo_server.importers.value_lists import parse_value_list
from ppo_server.importers.yaml_document import parse_yaml


def parse_set_options(assignments: Iterable[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, text = _split_assignment(assignment, "--set", "KEY=VALUE")
        values = apply_changes(values, read_entry({key: parse_yaml(text, key)}))
    return values


def parse_vary_options(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """Returns the values to try, by setting name or `env_kwargs.NAME`."""
    varied: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, text = _split_assignment(assignment, "--vary", "KEY=V1,V2")
        if key in varied:
            raise SettingsError(Problem(key, "is varied twice. List all its values in one --vary."))
        is_env_argument = key.startswith(ENV_KWARGS_PREFIX)
        if key not in SETTINGS and not is_env_argument:
            raise SettingsError(Problem(key, f"is not a setting.{suggest_setting(key, SETTINGS)}"))
        entries = (read_entry({key: value}) for value in parse_value_list(key, text))
        varied[key] = [
            (flatten_env_changes(entry) if is_env_argument else entry)[key] for entry in entries
        ]
    return varied


def parse_space_options(assignments: Iterable[str]) -> dict[str, str]:
    """Returns each setting's range or choices as text, which the server parses."""
    space: dict[str, str] = {}
    for assignment in assignments:
        key, text = _split_assignment(assignment, "--space", "KEY=LOW:HIGH or KEY=V1,V2")
        if key in space:
            raise SettingsError(Problem(key, "is given twice. Give it one --space."))
        space[key] = text
    if not space:
        message = "is needed, such as --space learning_rate=log:1e-5:1e-2."
        raise SettingsError(Problem("--space", message, "missing"))
    return space


def _split_assignment(assignment: str, option: str, form: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not (equals and key.strip()):
        raise SettingsError(Problem(option, f"takes {form}; got {assignment[:100]!r}."))
    return key.strip(), text.strip()
