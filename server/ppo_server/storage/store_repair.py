"""Makes the tables of a salvaged store agree again, and marks the runs that have lost rows."""

from ppo_server.storage.damage_repository import DamageRepository, Part
from ppo_server.storage.damaged_document import decode_damaged_run
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import OPEN_END, Lineage
from ppo_server.storage.salvage import LostKeys

_PARTS_BY_TABLE: dict[str, Part] = {"histograms": "histogram", "checkpoints": "checkpoint"}
_DAMAGED_ID = "*[^!-~]*"
_HISTORY_TABLES = ("records", "blocks", "metric_keys", *_PARTS_BY_TABLE)


def repair_store(database: Database, lost_keys: LostKeys) -> None:
    lineage = Lineage(database)
    damage = DamageRepository(database, lineage)
    with database.repair_transaction():
        _restore_run_rows(database, lost_keys)
        relinked_ids = _restore_segments(database, lineage)
        database.execute_many(
            "INSERT OR IGNORE INTO sweeps (id, name) VALUES (?, 'Damaged sweep')",
            [(key["id"],) for key in lost_keys["sweeps"] or ()],
        )
        for table, part in _PARTS_BY_TABLE.items():
            for key in lost_keys[table] or ():
                damage.add(key["source"], key["n"], part)
        for key in lost_keys["records"] or ():
            damage.add(key["source"], key["n"], "record")
        for key in lost_keys["blocks"] or ():  # The repair rewrites an unreadable block.
            query = "INSERT OR IGNORE INTO blocks VALUES (?, ?, ?, NULL)"
            database.execute(query, key["source"], key["key"], key["n"])
        history_keys = [lost_keys.get(table, []) for table in _HISTORY_TABLES]
        sources = {key["source"] for keys in history_keys for key in keys or ()}
        affected_ids = {
            run_id
            for run_id, source in database.execute("SELECT run, source FROM segments")
            if source in sources or None in history_keys
        }
        for run_id in affected_ids | relinked_ids:
            damage.repair_history(run_id)


def _restore_run_rows(database: Database, lost_keys: LostKeys) -> None:
    """A row without a document is loaded as a damaged run."""
    database.execute("DELETE FROM segments WHERE run GLOB ?", _DAMAGED_ID)
    database.execute(
        "UPDATE OR IGNORE runs SET id = run FROM segments"
        " WHERE source = number AND last = ? AND id GLOB ?",
        *(OPEN_END, _DAMAGED_ID),
    )
    query = "INSERT OR IGNORE INTO runs (number, id) "
    database.execute_many(
        f"{query} VALUES (?, ?)", [(key["rowid"], key["id"]) for key in lost_keys["runs"] or ()]
    )
    database.execute(f"{query} SELECT source, run FROM segments WHERE last = ?", OPEN_END)
    # A deleted run's number must not be reused while its forks share its rows.
    query = (
        "SELECT seq AS number FROM sqlite_sequence WHERE name = 'runs'"
        " UNION SELECT source FROM segments UNION SELECT max(source) FROM records"
    )
    [(last_number,)] = database.execute(f"SELECT coalesce(max(number), 0) FROM ({query})")
    database.execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
    database.execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", last_number)


def _restore_segments(database: Database, lineage: Lineage) -> set[str]:
    """Links the runs that have lost their own segment to their history, and returns their ids."""
    database.execute(
        "DELETE FROM segments WHERE run NOT IN (SELECT id FROM runs)"
        " OR last = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run AND number = source)",
        OPEN_END,
    )
    query = (
        "SELECT id, number, json FROM runs"
        " WHERE id NOT IN (SELECT run FROM segments WHERE last = ?) ORDER BY number"
    )
    rows = database.execute(query, OPEN_END)
    for run_id, number, data in rows:
        run = decode_damaged_run(run_id, number, data)
        database.execute("DELETE FROM segments WHERE run = ?", run_id)
        has_parent = database.execute("SELECT 1 FROM segments WHERE run = ?", run.parent_id)
        is_fork = has_parent and run.forked_at is not None
        lineage.add(run_id, number, run.parent_id if is_fork else None, run.forked_at or 0)
    return {run_id for run_id, *_ in rows}
