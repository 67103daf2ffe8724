"""A run's journal in a response: whole if it is short, and otherwise an excerpt and an outline."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from ppo_core.spec.journal import Journal, JournalEntry
from ppo_server.schemas.base import ResponseModel

MAX_EXCERPT_ENTRIES = 200
MAX_SAMPLED_ENTRIES = 100
WHOLE_JOURNAL = {"whole_journal": True}
"""The serialization `context` with which a run has all of its entries."""

JournalField = Annotated[
    Journal,
    GetPydanticSchema(
        lambda _, handler: core_schema.no_info_after_validator_function(
            Journal, handler(list[JournalEntry])
        )
    ),
]


class JournalOutline(ResponseModel):
    """What views need to know about the entries that an excerpt omits."""

    retuned_settings: list[str]
    """Those that an entry through the run's last update has changed."""
    updates: list[int]
    """The `from_update` of entries spread over the whole run."""


def select_excerpt(journal: Journal, update: int) -> Sequence[JournalEntry]:
    """Returns up to MAX_EXCERPT_ENTRIES entries: the latest through `update`, and the next."""
    stop = min(journal.count_through(update) + MAX_EXCERPT_ENTRIES // 2, len(journal))
    stop = max(stop, MAX_EXCERPT_ENTRIES)
    return journal[stop - MAX_EXCERPT_ENTRIES : stop]


def sample_entries(journal: Journal, update: int) -> Sequence[JournalEntry]:
    """Returns the entries through `update`; if they are many, the first of each interval."""
    count = journal.count_through(update)
    if count <= MAX_SAMPLED_ENTRIES:
        return journal[:count]
    # A power of two, so that the selection rarely changes while the run advances.
    interval = 1 << (update // MAX_SAMPLED_ENTRIES).bit_length()
    indices = {journal.count_through(after) for after in range(0, update, interval)}
    return [journal[index] for index in sorted(indices) if index < count]


def build_outline(journal: Journal, update: int) -> JournalOutline | None:
    """Returns None if the excerpt is the whole journal."""
    if len(journal) <= MAX_EXCERPT_ENTRIES:
        return None
    return JournalOutline(
        retuned_settings=list(journal.get_changes(update)),
        updates=[entry.from_update for entry in sample_entries(journal, update)],
    )
