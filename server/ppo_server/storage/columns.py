"""Scalars as columns. Each full block of updates is also stored key by key, to be read in bulk."""

import zlib
from collections.abc import Iterable
from math import isnan, nan

import numpy as np
import orjson
from numpy.typing import NDArray

from ppo_server.schemas.history import History, SparseColumn
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import Lineage
from ppo_server.storage.serialization import encode_episodes
from pposcope.records import Episodes

Column = NDArray[np.float64]
RecordRow = tuple[int, int, str, bytes, bytes]
"""An update, its timesteps and fingerprint, and its scalars and episodes as JSON."""

BLOCK_SIZE = 128
_STORED_DTYPE = np.dtype("<f8")
_BLOCK_DTYPE = np.dtype([("values", _STORED_DTYPE, BLOCK_SIZE), ("crc", "<u4")])
_CRC_RESIDUE = 0x2144DF1C
"""The CRC-32 of any data followed by its own little-endian CRC-32."""
NO_EPISODES = encode_episodes(Episodes([], []))


def encode_block(block: Column) -> bytes:
    data = block.tobytes()
    return data + zlib.crc32(data).to_bytes(4, "little")


def decode_blocks(*blocks: bytes) -> Column:
    """Returns a row for each block. Raises ValueError or TypeError if one is damaged."""
    if set(map(zlib.crc32, blocks)) != {_CRC_RESIDUE}:
        raise ValueError("A block's checksum does not match.")
    return np.frombuffer(b"".join(blocks), _BLOCK_DTYPE)["values"]


def write_block(database: Database, lineage: Lineage, run_id: str, last: int, source: int) -> None:
    """Writes the block that ends at update `last` from its rows, for each key that lacks it."""
    rows = _read_rows(lineage, run_id, last - BLOCK_SIZE, last)
    positions = [int(row["update"]) - 1 - last + BLOCK_SIZE for row in rows]
    keys = list(set().union(*rows))
    blocks = np.full((len(keys), BLOCK_SIZE), nan, _STORED_DTYPE)
    blocks[:, positions] = [[row.get(key, nan) for row in rows] for key in keys]
    database.execute_many(
        "INSERT OR IGNORE INTO blocks VALUES (?, ?, ?, ?)",
        ((source, key, last, encode_block(block)) for key, block in zip(keys, blocks, strict=True)),
    )


def write_blocks(
    database: Database, lineage: Lineage, run_id: str, after: int, history: History
) -> None:
    """Writes the blocks that `history` completes. Its rows are stored, from update `after + 1`."""
    start = -after % BLOCK_SIZE
    source = lineage.get_own_source(run_id)
    if 0 < start <= len(history):
        write_block(database, lineage, run_id, after + start, source)
    block_count = max(len(history) - start, 0) // BLOCK_SIZE
    aligned = history.slice_rows(start, start + block_count * BLOCK_SIZE)
    rows, first_end = np.arange(len(aligned)), after + start + BLOCK_SIZE
    axes = {"update": rows + after + start + 1.0, "timesteps": aligned.timesteps.astype(float)}
    columns = {key: SparseColumn(rows, values) for key, values in axes.items()}
    for key, column in (columns | dict(aligned.columns)).items():
        block_indices, positions = np.unique(column.rows // BLOCK_SIZE, return_inverse=True)
        blocks = np.full((len(block_indices), BLOCK_SIZE), nan, _STORED_DTYPE)
        blocks[positions, column.rows % BLOCK_SIZE] = column.values
        ends = (first_end + block_indices * BLOCK_SIZE).tolist()
        database.execute_many(
            "INSERT INTO blocks VALUES (?, ?, ?, ?)",
            (
                (source, key, end, encode_block(block))
                for end, block in zip(ends, blocks, strict=True)
            ),
        )


def read_columns(
    lineage: Lineage, run_id: str, keys: Iterable[str], after: int, through: int
) -> dict[str, Column]:
    """Updates past `after` up to `through`, all of which exist."""
    tail_start = max(after, through - through % BLOCK_SIZE)
    tail = _read_rows(lineage, run_id, tail_start, through)
    if len(tail) < through - tail_start:  # An import has stored these only in their block.
        tail = []
    columns = {key: _read_blocks(lineage, run_id, key, after, through) for key in keys}
    for key, column in columns.items():
        column[len(column) - len(tail) :] = [row.get(key, nan) for row in tail]
        if key in ("update", "timesteps") and np.isnan(column).any():
            raise ValueError(f"Run {run_id!r} has a gap in updates {after + 1} to {through}.")
    return columns


def select_records(lineage: Lineage, run_id: str, after: int, through: int) -> list[RecordRow]:
    """Returns the stored updates past `after` up to `through`, in order.

    Those that an import has stored only in blocks are rebuilt from them.
    """
    selection = "n, timesteps, fingerprint, scalars, episodes FROM records"
    rows = lineage.select(run_id, selection, after, through)
    if len(rows) == through - after:
        return rows
    # A block's last update always has a row.
    block_end = lineage.select(run_id, "n FROM records", through, through + -through % BLOCK_SIZE)
    last = through if block_end else rows[-1][0] if rows else after
    if len(rows) == last - after:
        return rows
    key_rows = lineage.select(run_id, "CAST(key AS TEXT) FROM metric_keys", 0, last)
    keys = sorted(key for (key,) in key_rows)
    columns = [_read_blocks(lineage, run_id, key, after, last) for key in ("timesteps", *keys)]
    rows_by_update = {row[0]: row for row in rows}
    for update, (timesteps, *values) in enumerate(np.transpose(columns).tolist(), after + 1):
        if update not in rows_by_update:
            scalars = {key: v for key, v in zip(keys, values, strict=True) if not isnan(v)}
            rows.append((update, int(timesteps), "", orjson.dumps(scalars), NO_EPISODES))
    return sorted(rows)


def _read_blocks(lineage: Lineage, run_id: str, key: str, after: int, through: int) -> Column:
    """Returns NaN where no block has a value."""
    start, end = after - after % BLOCK_SIZE, through + -through % BLOCK_SIZE
    column = np.full(end - start, nan)
    if blocks := lineage.select(run_id, "n, data FROM blocks", start, end, "AND key = ?", key):
        ends, data = zip(*blocks, strict=True)
        values = decode_blocks(*data)
        column.reshape(-1, BLOCK_SIZE)[(np.array(ends) - start) // BLOCK_SIZE - 1] = values
    return column[after - start : through - start]


def _read_rows(lineage: Lineage, run_id: str, after: int, through: int) -> list[dict[str, float]]:
    rows = lineage.select(run_id, "n, timesteps, scalars FROM records", after, through)
    return [
        orjson.loads(scalars) | {"update": update, "timesteps": timesteps}
        for update, timesteps, scalars in rows
    ]
