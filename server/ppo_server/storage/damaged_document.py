"""Reads what it can from a run's document that is not valid as a whole."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import JsonValue

from ppo_server.storage.serialization import decode_plain_fields
from ppo_server.storage.stored_run import StoredRun
from ppo_server.storage.validation import validate_as

_KEPT_KEYS = ("name", "project", "tags", "notes", "parent_id", "forked_at", "sparkline")
_SETTINGS_KEYS = ("settings", "external_settings", "config")
"""The last is format 1's, since a damaged document is not migrated."""


def decode_damaged_run(run_id: str, number: int, data: object) -> StoredRun:
    """Returns a run with the `damaged` driver, and each field whose value is still readable."""
    text = data.decode(errors="replace") if isinstance(data, bytes) else str(data)
    fields: dict[str, Any] = {
        "name": f"Run #{number}",
        "created_at": datetime.fromtimestamp(0, UTC),
    }
    for key in _KEPT_KEYS:
        with suppress(ValueError):
            fields |= decode_plain_fields({key: _find_value(text, key)})
    with suppress(ValueError, TypeError):
        fields["created_at"] = datetime.fromisoformat(_find_value(text, "created_at"))
    for key in _SETTINGS_KEYS:
        with suppress(ValueError):
            settings = validate_as(dict[str, JsonValue], _find_value(text, key))
            fields.setdefault("external_settings", settings)
    return StoredRun(id=run_id, number=number, driver="damaged", status="stopped", **fields)


def _find_value(text: str, key: str) -> Any:
    """Returns the JSON value after the first occurrence of `key`. Raises ValueError."""
    label = f'"{key}":'
    return json.JSONDecoder().raw_decode(text[text.index(label) + len(label) :].lstrip())[0]
