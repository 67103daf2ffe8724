"""Adds a retune to a journal, leaving out whatever would change nothing."""

from collections.abc import Mapping

from ppo_core.spec.config import Config
from ppo_core.spec.journal import (
    Journal,
    JournalEntry,
    apply_changes,
    flatten_env_changes,
    merge_entries,
    nest_env_changes,
)


def add_retune(
    config: Config,
    journal: Journal,
    entry: JournalEntry,
    env_defaults: Mapping[str, object] | None = None,
) -> Journal:
    """Returns `journal` with those of `entry`'s changes that differ from the update before it.

    So setting a value back cancels a change of it that is still pending at the same update.
    `env_defaults` holds the values of the environment arguments that `config` does not set.
    """
    update = entry.from_update
    initial = apply_changes({"env_kwargs": dict(env_defaults or {})}, dict(config))
    previous = flatten_env_changes(apply_changes(initial, journal.get_changes(update - 1)))
    requested = flatten_env_changes(entry.changes)
    if previous["kl_target"]:
        del previous["kl_coef"]  # The trainer adapts it, so any value resets it.
    changes = {
        name: value
        for name, value in (flatten_env_changes(journal.get_changes_at(update)) | requested).items()
        if name not in requested or name not in previous or value != previous[name]
    }
    replacement = JournalEntry(from_update=update, changes=nest_env_changes(changes))
    later_entries = journal[journal.count_through(update) :]
    return journal.splice(
        journal.count_through(update - 1), merge_entries([replacement, *later_entries])
    )
