"""Copies what is readable in a store with damaged pages to a new file, whatever its tables."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ppo_server.storage import database_file
from ppo_server.storage.page_reader import PageReader, Value

LostKeys = dict[str, list[dict[str, Any]] | None]
"""By table, the unique key of each lost row; None if the table's index is unreadable too."""

_TYPES_BY_DECLARATION: dict[str, tuple[type, ...]] = {
    "INTEGER": (int,),
    "REAL": (int, float),
    "TEXT": (str, bytes),
}


def salvage_rows(
    source: sqlite3.Connection, read_bytes: Callable[[int, int], bytes], destination: Path
) -> LostKeys:
    """Writes a store of the same format version to `destination`.

    Args:
        source: The damaged store, with an empty log.
        read_bytes: Reads its file, given an offset and a size.
        destination: A new file.

    Raises:
        sqlite3.DatabaseError: The schema itself is damaged.
    """
    page_size, page_count, version = (
        source.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_size", "page_count", "user_version")
    )
    reader = PageReader(read_bytes, page_size, page_count)
    query = "SELECT type, name, rootpage, sql FROM sqlite_master WHERE sql NOT NULL"
    schema = source.execute(query).fetchall()
    lost_keys: LostKeys = {}
    with closing(database_file.open_connection(destination)) as target:
        target.executescript(
            f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA user_version = {version}; BEGIN"
        )
        for kind, name, root_page, definition in schema:
            if name == "sqlite_sequence":  # SQLite creates it.
                target.execute("DELETE FROM sqlite_sequence")
            else:
                target.execute(definition)
            if kind == "table":
                _copy_rows(reader, root_page, target, name)
                lost_keys[name] = _find_lost_keys(source, target, name)
        target.execute("COMMIT")
    return lost_keys


def _copy_rows(reader: PageReader, root_page: int, target: sqlite3.Connection, table: str) -> None:
    columns = target.execute("SELECT name, type, pk FROM pragma_table_info(?)", (table,)).fetchall()
    key_types = [declaration for _, declaration, is_key in columns if is_key]
    for rowid, values in reader.read_rows(root_page):
        # A row that predates an added column is shorter.
        row: dict[str, Value] = {"rowid": rowid}
        for (name, declaration, is_key), value in zip(columns, values, strict=False):
            if is_key and key_types == ["INTEGER"]:  # The column is the rowid.
                continue
            is_valid = isinstance(value, _TYPES_BY_DECLARATION.get(declaration, object))
            row[f'"{name}"'] = value if is_valid else None
            if is_key and not is_valid:
                break
        else:
            names, placeholders = ", ".join(row), ", ".join("?" * len(row))
            query = f'INSERT OR IGNORE INTO "{table}" ({names}) VALUES ({placeholders})'
            target.execute(query, tuple(row.values()))


def _find_lost_keys(
    source: sqlite3.Connection, target: sqlite3.Connection, table: str
) -> list[dict[str, Any]] | None:
    """An index has pages of its own, so it still lists the rows of a damaged table page."""
    query = 'SELECT name FROM pragma_index_list(?) WHERE "unique"'
    with suppress(sqlite3.DatabaseError):
        for (index,) in target.execute(query, (table,)).fetchall():
            rows = target.execute("SELECT name FROM pragma_index_info(?)", (index,))
            names = ["rowid", *(name for (name,) in rows)]
            selection = ", ".join(f'"{name}"' for name in names)
            lookup = f'SELECT 1 FROM "{table}" WHERE rowid = ?'
            return [
                dict(zip(names, key, strict=True))
                for key in source.execute(f'SELECT {selection} FROM "{table}" INDEXED BY "{index}"')
                if not target.execute(lookup, key[:1]).fetchone()
            ]
        return []
    return None
