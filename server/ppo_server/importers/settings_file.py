"""From a file's text to clean settings and a journal, or to the problems that prevent it."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ppo_core.errors import Problem, SettingsError, format_suggestion
from ppo_core.spec.config import SETTINGS, Config, parse_values
from ppo_core.spec.journal import JOURNALED_SETTINGS, JournalEntry, nest_env_changes, parse_changes
from ppo_core.spec.setting import Setting
from ppo_server.importers import rl_zoo
from ppo_server.importers.yaml_document import Node, infer_types, parse_yaml
from ppo_server.limits import MAX_JOURNAL_ENTRIES, check_env_kwargs
from ppo_server.schemas.base import ResponseModel
from ppo_server.schemas.warm_start import InitFrom

MAX_PROBLEMS = 20
_RECIPE_KEYS = ("name", "settings", "journal", "init_from")
_KNOWN_KEYS = {*SETTINGS, *rl_zoo.KEYS, *_RECIPE_KEYS}
_FROM_UPDATE = Setting("From update", "", "integer", "Journal", low=1, high=10**12)


class SettingsFile(ResponseModel):
    settings: dict[str, Any]
    """Only those that the file sets."""
    journal: list[JournalEntry] = Field([])
    name: str | None = None
    init_from: InitFrom | None = None
    """The source of a warm-started run's weights."""
    notes: list[str] = Field([])
    """What the user should know about how the file was read."""

    def request(
        self, name: str | None, pace: float | None, project: str | None
    ) -> dict[str, object]:
        """The body that starts a run, or a sweep, with these settings."""
        journal = [entry.model_dump() for entry in self.journal]
        return {
            "config": self.settings,
            "journal": journal,
            "name": name or self.name,
            "pace": pace,
            "project": project,
            "init_from": self.init_from.model_dump() if self.init_from else None,
        }


def read_settings(source: str | bytes, env: str | None = None) -> SettingsFile:
    """Reads a file's content. `env` picks the entry of a file that is keyed by environment."""
    document = parse_yaml(source)
    if not isinstance(document, dict) or not document:
        message = "must hold settings, each as `key: value` with a space after the colon."
        raise SettingsError(Problem("file", message))
    if all(key not in _KNOWN_KEYS and isinstance(document[key], dict) for key in document):
        return _read_keyed(document, env)
    return _read_recipe(document)


def read_entry(entry: Mapping[str, object]) -> dict[str, Any]:
    """Clean settings from parsed ones, under our names or RL Zoo's."""
    values, problems = rl_zoo.translate_entry(nest_env_changes(entry))
    if len(values) > len(SETTINGS) + MAX_PROBLEMS:
        raise SettingsError(Problem("file", "has more keys than there are settings."))
    if "env_kwargs" in values:
        values["env_kwargs"] = infer_types(values["env_kwargs"])
    try:
        settings = parse_values(values)
        check_env_kwargs(settings.get("env_kwargs", {}))
    except SettingsError as error:
        problems += error.problems
    if problems:
        raise SettingsError(*problems[:MAX_PROBLEMS])
    return settings


def _read_keyed(document: dict[str, Node], env: str | None) -> SettingsFile:
    env = parse_values({"env": env})["env"] if env else None
    key, note = rl_zoo.choose_entry(list(document), env)
    entry = {"env": env or key} | _require_mapping(document[key], key)
    settings = rl_zoo.add_algorithm_defaults(read_entry(entry))
    return SettingsFile(settings=settings, notes=[note] if note else [])


def _read_recipe(document: dict[str, Node]) -> SettingsFile:
    """Settings stand at the top or under `settings`, beside `name`, `journal` and `init_from`."""
    entry = {key: value for key, value in document.items() if key not in _RECIPE_KEYS}
    if "settings" in document:
        if unexpected_key := next(iter(entry), None):
            message = (
                "must be indented under settings."
                if unexpected_key in _KNOWN_KEYS
                else f"is not a key of a recipe.{format_suggestion(unexpected_key, _RECIPE_KEYS)}"
            )
            raise SettingsError(Problem(unexpected_key[:100], message))
        entry = _require_mapping(document["settings"], "settings")
    settings = read_entry(entry)
    name = document.get("name", "")
    if not isinstance(name, str):
        raise SettingsError(Problem("name", "must be text."))
    init_from = document.get("init_from", "")
    if not isinstance(init_from, str):
        raise SettingsError(Problem("init_from", "must be a run's id, as in RUN or RUN@UPDATE."))
    return SettingsFile(
        settings=settings,
        journal=_read_journal(document.get("journal") or [], Config.parse(settings)),
        name=None if infer_types(name) is None else name.strip() or None,
        init_from=None if infer_types(init_from) in (None, "") else InitFrom.parse(init_from),
    )


def _read_journal(entries: Node, config: Config) -> list[JournalEntry]:
    if not isinstance(entries, list) or len(entries) > MAX_JOURNAL_ENTRIES:
        raise SettingsError(Problem("journal", f"must list at most {MAX_JOURNAL_ENTRIES} entries."))
    journal = []
    for number, entry in enumerate(entries, start=1):
        try:
            journal.append(_read_journal_entry(entry, config))
        except SettingsError as error:
            causes = (
                f"entry {number}: {problem.field} {problem.message}" for problem in error.problems
            )
            raise SettingsError(*(Problem("journal", cause) for cause in causes)) from None
    return sorted(journal, key=lambda entry: entry.from_update)


def _read_journal_entry(entry: Node, config: Config) -> JournalEntry:
    if not isinstance(entry, dict) or set(entry) != {"from_update", "changes"}:
        raise SettingsError(Problem("it", "must have from_update and changes, and nothing else."))
    try:
        from_update = _FROM_UPDATE.parse(entry["from_update"])
    except ValueError as error:
        raise SettingsError(Problem("from_update", str(error))) from None
    changes = _require_mapping(entry["changes"], "changes")
    if len(changes) > len(SETTINGS):
        raise SettingsError(Problem("changes", "has more keys than there are settings."))
    typed_changes = nest_env_changes(changes)
    if "env_kwargs" in typed_changes:
        typed_changes["env_kwargs"] = infer_types(typed_changes["env_kwargs"])
    return JournalEntry(
        from_update=from_update, changes=parse_changes(config, typed_changes, JOURNALED_SETTINGS)
    )


def _require_mapping(node: Node, field: str) -> dict[str, Node]:
    if not isinstance(node, dict):
        raise SettingsError(Problem(field, "must be a mapping of settings to values."))
    return node
