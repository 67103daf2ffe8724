"""The JSON documents of the current store format.

Every stored key is spelled out here, so renaming a class or a field cannot change what is on disk.
Changing a key needs a step in `migrations`. Setting names and scalar keys are public and stable.
"""

import zlib
from datetime import datetime
from functools import cache
from typing import Any, get_type_hints

import orjson
from pydantic import JsonValue

from ppo_core.spec.config import Config
from ppo_core.spec.journal import JournalEntry
from ppo_server.schemas.code import CodeEntry
from ppo_server.schemas.exactness import InexactRange
from ppo_server.schemas.warm_start import WeightOrigin
from ppo_server.storage.attachment import decode_attachment, encode_attachment
from ppo_server.storage.stored_run import RemedyTrial, StoredRun
from ppo_server.storage.validation import validate_as
from pposcope.records import Bins, Episodes, Histogram, Histograms

_RUN_FIELDS_BY_KEY = {
    "driver": "driver",
    "name": "name",
    "project": "project",
    "tags": "tags",
    "notes": "notes",
    "status": "status",
    "committed_update": "committed_update",
    "import_source": "import_source",
    "software_versions": "software_versions",
    "script_command": "script_command",
    "backend": "backend",
    "pace": "pace",
    "error": "error",
    "traceback": "traceback",
    "diverged": "diverged",
    "interrupted": "interrupted",
    "notice": "notice",
    "continued_as": "continued_as",
    "parent_id": "parent_id",
    "forked_at": "forked_at",
    "best_update": "best_update",
    "stop_reason": "stop_reason",
    "sweep_id": "sweep_id",
    "sparkline": "sparkline",
    "source_id": "source_id",
    "revision": "revision",
}
"""The stored key of each StoredRun field that is plain JSON. An absent key takes the default."""
_TRIAL_FIELDS_BY_KEY = {
    "finding": "finding",
    "label": "label",
    "metric": "metric",
    "total_timesteps": "total_timesteps",
    "remedy": "remedy_id",
    "control": "control_id",
    "remedy_retunes": "remedy_retune_count",
    "control_retunes": "control_retune_count",
}


def encode_run(run: StoredRun) -> bytes:
    document = {key: getattr(run, name) for key, name in _RUN_FIELDS_BY_KEY.items()}
    document["created_at"] = run.created_at.isoformat()
    document["journal_length"] = len(run.journal)
    if origin := run.init_from:
        document["init_from"] = {"run": origin.run, "update": origin.update, "name": origin.name}
    document["code_versions"] = [[entry.from_update, entry.version] for entry in run.code_versions]
    document["inexact_ranges"] = [
        [span.first_update, span.last_update, span.cause, span.reason]
        for span in run.inexact_ranges
    ]
    document["remedy_trials"] = [
        {key: getattr(trial, name) for key, name in _TRIAL_FIELDS_BY_KEY.items()}
        for trial in run.remedy_trials
    ]
    if run.attachment:
        document["attachment"] = encode_attachment(run.attachment)
    if run.config:
        document["settings"] = run.config.model_dump(mode="json")
    else:
        document["external_settings"] = run.external_settings
    return orjson.dumps(document)


def decode_plain_fields(document: dict[str, Any]) -> dict[str, Any]:
    """Returns the plain JSON fields that `document` has. Raises ValueError for a wrong type."""
    return {
        name: validate_as(_get_field_types()[name], document[key])
        for key, name in _RUN_FIELDS_BY_KEY.items()
        if key in document
    }


@cache
def _get_field_types() -> dict[str, Any]:
    return get_type_hints(StoredRun)


def decode_run(run_id: str, number: int, data: bytes) -> tuple[StoredRun, int]:
    """Returns the run without what other tables hold, and the length of its journal."""
    document = orjson.loads(data)
    required_key = {"managed": "settings", "attached": "attachment"}.get(document["driver"])
    if required_key and required_key not in document:
        raise KeyError(required_key)
    run = StoredRun(
        id=run_id,
        number=number,
        created_at=datetime.fromisoformat(document["created_at"]),
        config=Config.parse(document["settings"]) if "settings" in document else None,
        external_settings=validate_as(dict[str, JsonValue], document.get("external_settings", {})),
        attachment=decode_attachment(document["attachment"]) if "attachment" in document else None,
        init_from=WeightOrigin(**document["init_from"]) if "init_from" in document else None,
        code_versions=[
            CodeEntry(from_update=from_update, version=version)
            for from_update, version in document.get("code_versions", [])
        ],
        inexact_ranges=[
            InexactRange(first_update=first, last_update=last, cause=cause, reason=reason)
            for first, last, cause, reason in document["inexact_ranges"]
        ],
        remedy_trials=[
            validate_as(
                RemedyTrial, {name: trial[key] for key, name in _TRIAL_FIELDS_BY_KEY.items()}
            )
            for trial in document.get("remedy_trials", [])
        ],
        **decode_plain_fields(document),
    )
    return run, int(document["journal_length"])


def encode_changes(entry: JournalEntry) -> bytes:
    return orjson.dumps(entry.changes)


def decode_journal_entry(from_update: int, changes: bytes) -> JournalEntry:
    return JournalEntry(from_update=from_update, changes=orjson.loads(changes))


def decode_scalars(data: bytes) -> dict[str, float]:
    scalars: dict[str, float] = orjson.loads(data)
    if not set(map(type, scalars.values())) <= {float, int, type(None)}:
        raise TypeError("A stored scalar is not a number.")
    return scalars


def encode_episodes(episodes: Episodes) -> bytes:
    return orjson.dumps({"returns": episodes.returns, "lengths": episodes.lengths})


def decode_episodes(data: bytes) -> Episodes:
    document = orjson.loads(data)
    return Episodes(document["returns"], document["lengths"])


def encode_histograms(histograms: Histograms) -> bytes:
    """Returns JSON compressed with zlib."""
    value_targets = histograms.value_targets
    document = {
        "ratios": histograms.ratios,
        "advantages": _encode_histogram(histograms.advantages),
        "value_targets": value_targets and _encode_histogram(value_targets),
    }
    return zlib.compress(orjson.dumps(document), 1)


def decode_histograms(data: bytes) -> Histograms:
    document = orjson.loads(zlib.decompress(data))
    return Histograms(
        document["ratios"],
        _decode_histogram(document["advantages"]),
        document["value_targets"] and _decode_histogram(document["value_targets"]),
    )


def _encode_bins(bins: Bins) -> dict[str, object]:
    return {"low": bins.low, "high": bins.high, "counts": bins.counts}


def _encode_histogram(histogram: Histogram) -> dict[str, object]:
    inliers = histogram.inliers
    return _encode_bins(histogram) | {"inliers": inliers and _encode_bins(inliers)}


def _decode_histogram(document: dict[str, Any]) -> Histogram:
    """Earlier formats stored no `inliers`."""
    stored = document.get("inliers")
    inliers = stored and Bins(stored["low"], stored["high"], stored["counts"])
    return Histogram(document["low"], document["high"], document["counts"], inliers)


def has_readable_labels(timesteps: object, fingerprint: object) -> bool:
    """Whether these columns of a record have their types, which damage can change."""
    return isinstance(timesteps, int) and isinstance(fingerprint, str)
