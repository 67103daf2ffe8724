"""A search as the server holds it in memory, and its JSON document."""

from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from ppo_core.spec.config import Config
from ppo_core.spec.journal import JournalEntry
from ppo_server.schemas.metrics import Direction
from ppo_server.schemas.searches import Choices, Range, Space, TrialStatus
from ppo_server.schemas.warm_start import InitFrom
from ppo_server.storage.validation import validate_as


@dataclass
class StoredTrial:
    values: dict[str, Any]
    run_id: str | None = None
    status: TrialStatus = "pending"
    rung_scores: list[float | None] = field(default_factory=list)
    """For each rung that it has reached; None where the metric had no value yet."""
    score: float | None = None
    error: str | None = None


@dataclass
class StoredCandidate:
    trial_index: int | None
    """None for the starting settings."""
    run_ids: list[str]


@dataclass(eq=False, kw_only=True)
class StoredSearch:
    """Its id and name are its sweep's. The other fields are as in `SearchRequest` and `Search`."""

    id: str
    name: str
    config: Config
    journal: list[JournalEntry]
    init_from: InitFrom | None
    pace: float | None
    project: str | None
    space: Space
    trial_count: int
    confirm_seeds: int
    metric: str
    direction: Direction
    prune: bool
    status: Literal["running", "paused", "ended"] = "running"
    error: str | None = None
    trials: list[StoredTrial] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)
    candidates: list[StoredCandidate] = field(default_factory=list)
    interrupted: bool = False
    """Not stored: a search that is loaded with the status `running` was interrupted."""


_FIELDS_BY_KEY = {
    "pace": "pace",
    "project": "project",
    "trial_count": "trial_count",
    "confirm_seeds": "confirm_seeds",
    "metric": "metric",
    "direction": "direction",
    "prune": "prune",
    "status": "status",
    "error": "error",
    "importances": "importances",
}


def encode_search(search: StoredSearch) -> bytes:
    document = {key: getattr(search, name) for key, name in _FIELDS_BY_KEY.items()}
    document["settings"] = search.config.model_dump(mode="json")
    document["journal"] = [[entry.from_update, entry.changes] for entry in search.journal]
    document["init_from"] = search.init_from and [search.init_from.run, search.init_from.update]
    document["space"] = {
        name: {"choices": item.values}
        if isinstance(item, Choices)
        else {"range": [item.low, item.high], "log": item.log, "integer": item.integer}
        for name, item in search.space.items()
    }
    document["trials"] = [
        [trial.values, trial.run_id, trial.status, trial.rung_scores, trial.score, trial.error]
        for trial in search.trials
    ]
    document["candidates"] = [[item.trial_index, item.run_ids] for item in search.candidates]
    return orjson.dumps(document)


def decode_search(search_id: str, name: str, data: bytes) -> StoredSearch:
    """Raises one of `DECODE_ERRORS` if `data` is damaged."""
    document = orjson.loads(data)
    source = document["init_from"]
    search = StoredSearch(
        id=search_id,
        name=name,
        config=Config.parse(document["settings"]),
        journal=[JournalEntry(from_update=at, changes=new) for at, new in document["journal"]],
        init_from=InitFrom(run=source[0], update=source[1]) if source else None,
        space={name: _decode_dimension(item) for name, item in document["space"].items()},
        trials=[
            StoredTrial(values, run_id, status, rung_scores, score, error)
            for values, run_id, status, rung_scores, score, error in document["trials"]
        ],
        candidates=[StoredCandidate(index, run_ids) for index, run_ids in document["candidates"]],
        interrupted=document["status"] == "running",
        **{name: document[key] for key, name in _FIELDS_BY_KEY.items()},
    )
    _validate_search(search)
    return search


def _validate_search(search: StoredSearch) -> None:
    nested_fields = {
        "trials": list(map(vars, search.trials)),
        "candidates": list(map(vars, search.candidates)),
    }
    validate_as(StoredSearch, vars(search) | nested_fields)
    if any(trial.values.keys() != search.space.keys() for trial in search.trials):
        raise ValueError("The keys of a trial's values are not those of the space.")
    valid_indices = {None, *range(len(search.trials))}
    if any(candidate.trial_index not in valid_indices for candidate in search.candidates):
        raise ValueError("A candidate's trial_index is out of range.")


def _decode_dimension(document: dict[str, Any]) -> Range | Choices:
    if "choices" in document:
        return Choices(values=document["choices"])
    low, high = document["range"]
    return Range(low=low, high=high, log=document["log"], integer=document["integer"])
