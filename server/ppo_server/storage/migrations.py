"""The store's format versions, and the step from each to the next.

A new file is created as format 1 and migrated like any other, so there is one path to test. A step
uses only SQL and plain JSON, never today's classes, so that it keeps working when they change.
"""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import orjson


def _create_format_1(connection: sqlite3.Connection) -> None:
    # A history row belongs to the run that produced it (`source`, a run's number); `n` is its
    # update. `segments` lists the sources of each run's history, so a fork shares its past.
    for table in (
        "runs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, json BLOB)",
        "sweeps (id TEXT PRIMARY KEY, name TEXT NOT NULL)",
        "segments (run TEXT, source INTEGER, last INTEGER, PRIMARY KEY (run, last))",
        "records (source INTEGER, n INTEGER, timesteps INTEGER, fingerprint TEXT, scalars BLOB,"
        " episodes BLOB, PRIMARY KEY (source, n))",
        "histograms (source INTEGER, n INTEGER, data BLOB, PRIMARY KEY (source, n))",
        "blocks (source INTEGER, key TEXT, n INTEGER, data BLOB, PRIMARY KEY (source, key, n))",
        "checkpoints (source INTEGER, n INTEGER, seconds REAL, crc INTEGER, data BLOB,"
        " PRIMARY KEY (source, n))",
        "details (source INTEGER PRIMARY KEY, n INTEGER, data BLOB)",
    ):
        connection.execute(f"CREATE TABLE {table}")


def _rewrite_run_documents(connection: sqlite3.Connection) -> None:
    """Format 1 stored a dump of the API's model; format 2 stores `serialization.encode_run`."""
    renamed_keys = {
        "config": "settings",
        "promised": "committed_update",
        "imported_from": "import_source",
    }
    derived_keys = ("id", "number", "update", "timesteps")
    for number, data in connection.execute("SELECT number, json FROM runs").fetchall():
        document: dict[str, Any] = {"driver": "managed"} | {
            renamed_keys.get(key, key): value
            for key, value in orjson.loads(data).items()
            if key not in derived_keys
        }
        document["settings"]["mask_actions"] = "false"  # Format 1 runs ignored action masks.
        query = "UPDATE runs SET json = ? WHERE number = ?"
        connection.execute(query, (orjson.dumps(document), number))


def _index_metric_keys(connection: sqlite3.Connection) -> None:
    """`n` is the first of the source's updates that has the key."""
    connection.execute(
        "CREATE TABLE metric_keys (source INTEGER, key TEXT, n INTEGER, PRIMARY KEY (source, key))"
    )
    indexed: defaultdict[int, set[str]] = defaultdict(set)
    query = "SELECT source, n, scalars FROM records ORDER BY source, n"
    for source, update, scalars in connection.execute(query):
        for key in orjson.loads(scalars).keys() - indexed[source]:
            indexed[source].add(key)
            connection.execute("INSERT INTO metric_keys VALUES (?, ?, ?)", (source, key, update))


def _add_pinned_updates(connection: sqlite3.Connection) -> None:
    """The checkpoint at a run's `pinned_update` is never thinned out."""
    connection.execute("ALTER TABLE runs ADD COLUMN pinned_update INTEGER")


def _mark_format_1_updates(connection: sqlite3.Connection) -> None:
    """Format 1 seeded every episode, which the trainer no longer does."""
    reason = (
        "Release 0.1.0 trained it, and seeded environments differently, so it cannot be replayed. "
        "Checkpoints can still be forked, evaluated and exported."
    )
    query = (
        "SELECT coalesce(max((SELECT max(n) FROM records"
        " WHERE records.source = segments.source AND n <= last)), 0) FROM segments WHERE run = ?"
    )
    for run_id, data in connection.execute("SELECT id, json FROM runs").fetchall():
        document = orjson.loads(data)
        last_update = connection.execute(query, (run_id,)).fetchone()[0]
        reasons = {"format_1": reason, "replay_mismatch": document.pop("inexact", None)}
        document["inexact_ranges"] = [
            [1, last_update, cause, text] for cause, text in reasons.items() if text and last_update
        ]
        connection.execute(
            "UPDATE runs SET json = ? WHERE id = ?", (orjson.dumps(document), run_id)
        )


def _create_code_tables(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE code_versions (version TEXT PRIMARY KEY, json TEXT)")
    connection.execute("CREATE TABLE source_files (digest TEXT PRIMARY KEY, text TEXT)")


def _move_journals(connection: sqlite3.Connection) -> None:
    """Each entry becomes a row of the source that its update belongs to, as a record is."""
    connection.execute(
        "CREATE TABLE journal_entries"
        " (source INTEGER, n INTEGER, changes BLOB, PRIMARY KEY (source, n))"
    )
    for run_id, data in connection.execute("SELECT id, json FROM runs").fetchall():
        document = orjson.loads(data)
        entries = [entry for entry in document.pop("journal") if entry["changes"]]
        document["journal_length"] = len({entry["from_update"] for entry in entries})
        connection.executemany(
            "INSERT OR IGNORE INTO journal_entries SELECT source, ?1, ?2 FROM segments"
            " WHERE run = ?3 AND last >= ?1 ORDER BY last LIMIT 1",
            [(entry["from_update"], orjson.dumps(entry["changes"]), run_id) for entry in entries],
        )
        connection.execute(
            "UPDATE runs SET json = ? WHERE id = ?", (orjson.dumps(document), run_id)
        )


def _add_searches(connection: sqlite3.Connection) -> None:
    """A sweep is a search if it has this JSON document."""
    connection.execute("ALTER TABLE sweeps ADD COLUMN search BLOB")


def _create_chart_layouts(connection: sqlite3.Connection) -> None:
    connection.execute(
        "CREATE TABLE chart_layouts"
        " (project TEXT, view TEXT, json BLOB, PRIMARY KEY (project, view))"
    )


def _create_summaries(connection: sqlite3.Connection) -> None:
    connection.execute(
        "CREATE TABLE summaries (run TEXT PRIMARY KEY, revision INTEGER, n INTEGER, json BLOB)"
    )
    connection.execute(
        "CREATE TRIGGER delete_summary AFTER DELETE ON runs"
        " BEGIN DELETE FROM summaries WHERE run = old.id; END"
    )


def _add_block_checksums(connection: sqlite3.Connection) -> None:
    """Unlike JSON, overwritten numbers would still decode."""
    connection.create_function(
        "append_crc", 1, lambda data: data + zlib.crc32(data).to_bytes(4, "little")
    )
    connection.execute("UPDATE blocks SET data = append_crc(data) WHERE typeof(data) = 'blob'")


def _create_damage_table(connection: sqlite3.Connection) -> None:
    connection.execute(
        "CREATE TABLE damage"
        " (source INTEGER, n INTEGER, part TEXT, data BLOB, PRIMARY KEY (source, n, part))"
    )


MIGRATIONS: dict[int, list[Callable[[sqlite3.Connection], None]]] = {
    1: [_create_format_1],
    2: [
        _rewrite_run_documents,
        _index_metric_keys,
        _add_pinned_updates,
        _mark_format_1_updates,
        _create_code_tables,
    ],
    3: [
        _move_journals,
        _create_damage_table,
        _add_block_checksums,
        _add_searches,
        _create_chart_layouts,
        _create_summaries,
    ],
}
"""The steps that produce each format from the one before. A released format's never change."""

FORMAT_VERSION = max(MIGRATIONS)


_DAMAGE_ERRORS = (ValueError, TypeError, LookupError, AttributeError)


def migrate(connection: sqlite3.Connection) -> None:
    """Upgrades a store to FORMAT_VERSION in one transaction; an error leaves it unchanged.

    A damaged row is carried over as it is, and marks its run when it is read.

    Args:
        connection: In autocommit mode, with no transaction open.
    """
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version == FORMAT_VERSION:
        return
    with suppress(*_DAMAGE_ERRORS), connection:
        connection.execute("BEGIN")
        _run_steps(connection, version)
        return
    with connection:
        connection.execute("BEGIN")
        with (
            _hide_damaged_rows(connection, "runs", "json", _is_run_document),
            _hide_damaged_rows(connection, "records", "scalars", lambda v: isinstance(v, dict)),
        ):
            _run_steps(connection, version)


def _run_steps(connection: sqlite3.Connection, version: int) -> None:
    for target_version in range(version + 1, FORMAT_VERSION + 1):
        for step in MIGRATIONS[target_version]:
            step(connection)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _is_run_document(document: Any) -> bool:
    """Whether it has what the steps read."""
    settings = document.get("config", document.get("settings", document.get("external_settings")))
    return isinstance(settings, dict) and all(
        isinstance(entry["from_update"], int) and isinstance(entry["changes"], dict)
        for entry in document["journal"]
    )


@contextmanager
def _hide_damaged_rows(
    connection: sqlite3.Connection, table: str, column: str, is_valid: Callable[[Any], bool]
) -> Iterator[None]:
    """Removes the rows whose JSON `column` is not valid, and inserts them again after the block."""

    def is_damaged(data: bytes) -> bool:
        with suppress(*_DAMAGE_ERRORS):
            return not is_valid(orjson.loads(data))
        return True

    connection.create_function("is_damaged", 1, is_damaged)
    cursor = connection.execute(f"DELETE FROM {table} WHERE is_damaged({column}) RETURNING *")
    names, rows = [name for name, *_ in cursor.description], cursor.fetchall()
    yield
    placeholders = ", ".join("?" * len(names))
    connection.executemany(
        f"INSERT INTO {table} ({', '.join(names)}) VALUES ({placeholders})", rows
    )
