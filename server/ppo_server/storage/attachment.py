"""The stored state of the exchange with an attached script."""

from dataclasses import dataclass, field
from typing import Any

from ppo_server.storage.validation import validate_as

_FIELDS_BY_KEY = {
    "initial_values": "initial_values",
    "values": "values",
    "has_details": "has_details",
    "min_minibatch_size": "min_minibatch_size",
    "segment": "segment",
    "has_ended": "has_ended",
    "update_offset": "update_offset",
    "revision": "revision",
    "paused": "paused",
    "stopped": "stopped",
    "step_count": "step_count",
    "pause_revision": "pause_revision",
    "waiting_revision": "waiting_revision",
    "pending_changes": "pending_changes",
}


@dataclass(kw_only=True)
class Attachment:
    initial_values: dict[str, Any] = field(default_factory=dict)
    """Each tunable, as the script declared it."""
    values: dict[str, Any] = field(default_factory=dict)
    """Each tunable, as the latest update used it."""
    has_details: bool = False
    min_minibatch_size: int = 1
    segment: int = 0
    has_ended: bool = False
    """The script reported the segment's end. A run that only lost contact can come back."""
    update_offset: int = 0
    """The script's update number minus the run's; above 0 only if the store has lost records."""

    revision: int = 0
    paused: bool = False
    stopped: bool = False
    step_count: int = 0
    pause_revision: int = 0
    """The revision of the latest pause or step command."""
    waiting_revision: int = -1
    """The latest revision at which the script reported that it was waiting."""
    pending_changes: dict[str, tuple[int, Any]] = field(default_factory=dict)
    """The revision and the value of each retune that no record has confirmed yet."""


def encode_attachment(attachment: Attachment) -> dict[str, Any]:
    return {key: getattr(attachment, name) for key, name in _FIELDS_BY_KEY.items()}


def decode_attachment(document: dict[str, Any]) -> Attachment:
    return validate_as(Attachment, {name: document[key] for key, name in _FIELDS_BY_KEY.items()})
