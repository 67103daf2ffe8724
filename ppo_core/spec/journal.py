"""The journal of changes to a run, and the settings that it gives each update."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, overload

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import RETUNABLE_SETTINGS, SETTINGS, Config, parse_values
from ppo_core.spec.schedules import LinearSchedule
from ppo_core.spec.setting import Setting

EnvChanges = dict[str, bool | int | float]
"""New values of some of the environment's arguments."""
_CHANGE_VALUE = int | float | EnvChanges | None
Changes = dict[str, Annotated[Any, GetPydanticSchema(lambda _, handler: handler(_CHANGE_VALUE))]]
"""New values by setting name. A value's static type depends on its name, so it is `Any`."""

ENV_KWARGS_PREFIX = "env_kwargs."
LIVE_SETTINGS = (*RETUNABLE_SETTINGS, "env_kwargs")
"""What a retune can change. `env_kwargs` changes only the arguments that it names."""

JOURNALED_SETTINGS = (*LIVE_SETTINGS, "total_timesteps", "seed")
"""A journal can also change the budget, and reseed the randomness that follows."""

ENV_ARGUMENT = Setting("Environment argument", "", "number", "Task", low=-(10**15), high=10**15)

_CHUNK_SIZE = 256


class JournalEntry(BaseModel):
    """Changes that hold from one update on. Of two entries for one update, the later wins."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    from_update: int = Field(ge=1)
    changes: Changes


def apply_changes(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `values` updated with `changes`. `env_kwargs` is merged argument by argument."""
    result = {**values, **changes}
    if "env_kwargs" in values and "env_kwargs" in changes:
        result["env_kwargs"] = values["env_kwargs"] | changes["env_kwargs"]
    return result


def merge_entries(journal: Iterable[JournalEntry]) -> list[JournalEntry]:
    """Returns the same changes in order, with one entry for each update that has any."""
    entries: dict[int, JournalEntry] = {}
    for entry in journal:
        if previous := entries.get(entry.from_update):
            entry = entry.model_copy(
                update={"changes": apply_changes(previous.changes, entry.changes)}
            )
        entries[entry.from_update] = entry
    return [entries[update] for update in sorted(entries) if entries[update].changes]


class _Item(NamedTuple):
    entry: JournalEntry
    cumulative_changes: Changes


class Journal(Sequence[JournalEntry]):
    """An immutable list of entries in order, with one for each update that has changes.

    A lookup takes logarithmic time. A derived journal shares the chunks before its first change, so
    a run can add an entry on every update. `entries` are merged as by `merge_entries`.
    """

    def __init__(self, entries: Iterable[JournalEntry] = ()) -> None:
        self._chunks: list[list[_Item]] = []
        self._length = 0
        if isinstance(entries, Journal):
            self._chunks, self._length = entries._chunks, entries._length
        else:
            self._extend(merge_entries(entries))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[JournalEntry]:
        return (item.entry for chunk in self._chunks for item in chunk)

    @overload
    def __getitem__(self, index: int) -> JournalEntry: ...
    @overload
    def __getitem__(self, index: slice) -> list[JournalEntry]: ...
    def __getitem__(self, index: int | slice) -> JournalEntry | list[JournalEntry]:
        indices = range(self._length)
        if isinstance(index, slice):
            return [self._get_item(position).entry for position in indices[index]]
        return self._get_item(indices[index]).entry

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Journal | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Journal({list(self)!r})"

    def __reduce__(self) -> tuple[type["Journal"], tuple[list[JournalEntry]]]:
        return Journal, (list(self),)

    def count_through(self, update: int) -> int:
        """Returns the number of entries whose `from_update` is at most `update`."""
        chunk_count = bisect_right(self._chunks, update, key=lambda c: c[0].entry.from_update)
        if not chunk_count:
            return 0
        chunk = self._chunks[chunk_count - 1]
        count_in_chunk = bisect_right(chunk, update, key=lambda item: item.entry.from_update)
        return (chunk_count - 1) * _CHUNK_SIZE + count_in_chunk

    def count_shared(self, other: "Journal") -> int:
        """Returns how many leading entries the two have kept from a common ancestor."""
        indices = range(min(len(self), len(other)))
        return bisect_left(indices, True, key=lambda i: self._get_item(i) is not other._get_item(i))

    def get_changes(self, update: int) -> Changes:
        """Returns the combined changes of the entries through `update`."""
        count = self.count_through(update)
        return dict(self._get_item(count - 1).cumulative_changes) if count else {}

    def get_changes_at(self, update: int) -> Changes:
        """Returns the changes that start at exactly `update`."""
        entries = self.select_entries(update, update)
        return entries[0].changes if entries else {}

    def get_env_changes(self, update: int) -> EnvChanges:
        """Returns the environment arguments that have been retuned through `update`."""
        return dict(self.get_changes(update).get("env_kwargs") or {})

    def select_entries(self, first_update: int, last_update: int) -> list[JournalEntry]:
        """Returns the entries from `first_update` through `last_update`."""
        return self[self.count_through(first_update - 1) : self.count_through(last_update)]

    def add(self, entry: JournalEntry) -> "Journal":
        """Returns a journal with `entry` merged in."""
        kept_count = self.count_through(entry.from_update - 1)
        return self.splice(kept_count, merge_entries([*self[kept_count:], entry]))

    def splice(self, kept_count: int, entries: Iterable[JournalEntry] = ()) -> "Journal":
        """Returns the first `kept_count` entries and then `entries`, which must be merged."""
        journal = Journal()
        chunk_count, item_count = divmod(kept_count, _CHUNK_SIZE)
        journal._chunks, journal._length = self._chunks[:chunk_count], kept_count
        if item_count:
            journal._chunks.append(self._chunks[chunk_count][:item_count])
        journal._extend(entries)
        return journal

    def _get_item(self, index: int) -> _Item:
        return self._chunks[index // _CHUNK_SIZE][index % _CHUNK_SIZE]

    def _extend(self, entries: Iterable[JournalEntry]) -> None:
        changes = self._chunks[-1][-1].cumulative_changes if self._chunks else {}
        for entry in entries:
            if self._length % _CHUNK_SIZE == 0:
                self._chunks.append([])
            changes = apply_changes(changes, entry.changes)
            self._chunks[-1].append(_Item(entry, changes))
            self._length += 1


def parse_changes(
    config: Config, changes: Mapping[str, Any], allowed: Iterable[str] = LIVE_SETTINGS
) -> Changes:
    """Returns `changes` in canonical form.

    Args:
        config: The run's initial settings, against which the result is validated.
        changes: Values by setting name, possibly as text. `env_kwargs.NAME` is one argument.
        allowed: The settings that may change.

    Raises:
        SettingsError: A setting may not change, or a value is invalid.
    """
    changes = nest_env_changes(changes)
    immutable = [name for name in changes if name in SETTINGS and name not in allowed]
    if immutable:
        raise SettingsError(*(Problem(name, _explain_immutable(name)) for name in immutable))
    parsed = parse_values(changes)
    scheduled = [name for name, value in parsed.items() if isinstance(value, str)]
    if scheduled:
        message = "must be a number here: a schedule can only be set when a run starts."
        raise SettingsError(*(Problem(name, message) for name in scheduled))
    if env_changes := parsed.pop("env_kwargs", None):
        parsed["env_kwargs"] = {name: parse_env_value(name, v) for name, v in env_changes.items()}
    Config.parse(dict(config) | parsed)
    return parsed


def flatten_env_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `changes` with each argument in `env_kwargs` under `env_kwargs.NAME` instead."""
    flat: dict[str, Any] = {}
    for name, value in changes.items():
        if name == "env_kwargs" and isinstance(value, dict):
            flat |= {f"{ENV_KWARGS_PREFIX}{key}": argument for key, argument in value.items()}
        else:
            flat[name] = value
    return flat


def nest_env_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `changes` with each `env_kwargs.NAME` merged into `env_kwargs`."""
    nested = {name: v for name, v in changes.items() if not name.startswith(ENV_KWARGS_PREFIX)}
    for name in (name for name in changes if name not in nested):
        argument = {name.removeprefix(ENV_KWARGS_PREFIX): changes[name]}
        nested["env_kwargs"] = (
            parse_values({"env_kwargs": nested.get("env_kwargs")})["env_kwargs"] | argument
        )
    return nested


def parse_env_value(name: str, value: Any) -> bool | int | float:
    """Keeps an integer an integer, since the environment may need one."""
    field = f"{ENV_KWARGS_PREFIX}{name}"[:100]
    if not (isinstance(name, str) and name.isidentifier()):
        raise SettingsError(Problem(field, "is not the name of an argument."))
    if (spelling := str(value).strip().lower()) in ("true", "false"):
        return spelling == "true"
    try:
        number: float = ENV_ARGUMENT.parse(value)
    except ValueError as error:
        raise SettingsError(Problem(field, str(error))) from None
    return int(number) if re.fullmatch(r"[-+]?\d+", spelling) else number


def _explain_immutable(name: str) -> str:
    if name == "total_timesteps":
        return "cannot be retuned: extend the run instead."
    if name == "seed":
        return "cannot be retuned: fork the run with another seed instead."
    subjects = {
        "Network": "networks",
        "Rollout": "rollouts",
        "Method": "method",
        "Task": "task",
        "Evaluation": "evaluations",
    }
    return (
        f"cannot change once a run has started, as it defines the run's "
        f"{subjects.get(SETTINGS[name].group, 'loss')}. Start a copy of the run instead."
    )


def resolve_settings(config: Config, journal: Journal, update: int, steps_before: int) -> Config:
    """Returns the settings in effect for one update, with each schedule evaluated.

    Args:
        config: The run's initial settings.
        journal: Its changes.
        update: The update's number, from 1.
        steps_before: The timesteps taken before that update.
    """
    changes = apply_changes({"env_kwargs": config.env_kwargs}, journal.get_changes(update))
    # Past the original budget a schedule holds the value of that budget's last update.
    last_start = (config.total_timesteps - 1) // config.rollout_steps * config.rollout_steps
    within_budget = steps_before < config.total_timesteps
    elapsed_steps = steps_before if within_budget else last_start
    progress_remaining = 1 - elapsed_steps / config.total_timesteps
    for name in RETUNABLE_SETTINGS:
        value = getattr(config, name)
        if isinstance(value, LinearSchedule) and name not in changes:
            changes[name] = value.get_value(progress_remaining)
    return config.model_copy(update=changes)
