"""The per-update history of runs: records, histograms, and the index of their scalar keys."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import orjson

from ppo_server.storage import serialization
from ppo_server.storage.damage_repository import MAX_GAP_UPDATES, DamageRepository
from ppo_server.storage.database import Database
from ppo_server.storage.lineage import OPEN_END, Lineage
from pposcope.records import Histogram, Histograms, Record

if TYPE_CHECKING:
    from ppo_server.storage.columns import Column, RecordRow

MAX_PAGE_BYTES = 2**22
"""Of episodes, and of everything else, in a page of more than one record."""

_NO_HISTOGRAMS = serialization.encode_histograms(Histograms([], Histogram(0, 0, []), None))
"""An imported update has no row in `histograms`."""


class RecordRepository:
    """`after` and `limit` select updates `after + 1` to `after + limit`; no limit means all.

    A read that meets a damaged row repairs the run's history, and returns what is readable.
    """

    def __init__(self, database: Database, lineage: Lineage, damage: DamageRepository) -> None:
        self._database = database
        self._lineage = lineage
        self._damage = damage

    def append(self, run_id: str, records: Sequence[Record]) -> None:
        """Stores records that follow the run's last update without a gap.

        Their scalars may have any keys; `update` and `timesteps` are reserved for the axes.
        """
        # Imported here so that listing runs does not load numpy.
        from ppo_server.storage.columns import BLOCK_SIZE, write_block

        first_updates: dict[str, int] = {}
        with self._database.transaction():
            source = self._lineage.get_own_source(run_id)
            for record in records:
                self._database.execute(
                    "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)",
                    *(source, record.update, record.timesteps, record.fingerprint),
                    *(orjson.dumps(record.scalars), serialization.encode_episodes(record.episodes)),
                )
                self._database.execute(
                    "INSERT INTO histograms VALUES (?, ?, ?)",
                    *(source, record.update, serialization.encode_histograms(record.histograms)),
                )
                first_updates = dict.fromkeys(record.scalars, record.update) | first_updates
                if record.update % BLOCK_SIZE == 0:
                    arguments = self._database, self._lineage, run_id, record.update, source
                    self._damage.read_with_repair(run_id, partial(write_block, *arguments))
            self._database.execute_many(
                "INSERT OR IGNORE INTO metric_keys VALUES (?, ?, ?)",
                [(source, key, update) for key, update in first_updates.items()],
            )

    def get_position(self, run_id: str) -> tuple[int, int]:
        """Returns the last stored update and the timesteps at its end; (0, 0) if there is none."""
        query = "SELECT n, timesteps FROM records WHERE source = ? AND n <= ? ORDER BY n DESC"
        segments = [(0, 0), *self._lineage.get_segments(run_id)]
        for (_, after), (source, last) in reversed(list(pairwise(segments))):
            if rows := self._database.execute(f"{query} LIMIT 2", source, last):
                (update, timesteps), (previous_update, _), *_ = *rows, (after, 0)
                if isinstance(timesteps, int) and update - previous_update < MAX_GAP_UPDATES:
                    return update, timesteps
                self._damage.repair_history(run_id)
                return self.get_position(run_id)
        return 0, 0

    def read_metric_keys(self, run_id: str) -> list[str]:
        """Returns the sorted scalar keys of the run's records, inherited ones included."""
        rows = self._lineage.select(run_id, "CAST(key AS TEXT) FROM metric_keys", 0, OPEN_END)
        return sorted({key for (key,) in rows})

    def read(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Record]:
        def read_records() -> list[Record]:
            rows, histograms = self._select(run_id, after, _get_last_update(after, limit), True)
            return [
                Record(
                    *(update, timesteps, fingerprint, serialization.decode_scalars(scalars)),
                    serialization.decode_episodes(episodes),
                    serialization.decode_histograms(histograms[update]),
                )
                for update, timesteps, fingerprint, scalars, episodes in rows
            ]

        return self._damage.read_with_repair(run_id, read_records)

    def fit_page(self, run_id: str, after: int, limit: int) -> int:
        """Returns `limit`, reduced until the page's episodes fit in MAX_PAGE_BYTES; at least 1."""
        selection = "n, coalesce(length(episodes), 0) FROM records"
        rows = self._lineage.select(run_id, selection, after, after + limit)
        count = bisect_right(list(accumulate(size for _, size in rows)), MAX_PAGE_BYTES)
        return limit if count == len(rows) else max(rows[count][0] - 1 - after, 1)

    def read_encoded(
        self, run_id: str, after: int, limit: int, all_histograms: bool
    ) -> list[dict[str, Any]]:
        """Returns a page for `orjson.dumps`, which MAX_PAGE_BYTES may end before `limit`.

        The stored JSON is passed through, which relies on the stored keys of episodes and
        histograms being those of the public API. Unless `all_histograms` is set, only the last
        record has its histograms.
        """

        def read_page() -> list[dict[str, Any]]:
            through = after + self.fit_page(run_id, after, limit)
            rows, compressed = self._select(run_id, after, through, all_histograms)
            page: list[dict[str, Any]] = []
            size = 0
            for update, timesteps, fingerprint, scalars, episodes in rows:
                serialization.decode_scalars(scalars)  # A damaged value would corrupt the page.
                serialization.decode_episodes(episodes)
                histograms = zlib.decompress(compressed[update]) if update in compressed else b""
                size += len(scalars) + len(histograms)
                if size > MAX_PAGE_BYTES and all_histograms and page:
                    break
                page.append(
                    {
                        "update": update,
                        "timesteps": timesteps,
                        "fingerprint": fingerprint,
                        "scalars": orjson.Fragment(scalars),
                        "episodes": orjson.Fragment(episodes),
                        "histograms": orjson.Fragment(histograms) if histograms else None,
                    }
                )
            return page

        return self._damage.read_with_repair(run_id, read_page)

    def read_columns(
        self, run_id: str, keys: Iterable[str], after: int = 0, limit: int | None = None
    ) -> dict[str, "Column"]:
        """Returns an array for each of `keys`, with a value per update and NaN where it is absent.

        A key is a scalar's, `update` or `timesteps`.
        """
        from ppo_server.storage.columns import read_columns

        key_list = list(keys)

        def read() -> dict[str, "Column"]:
            through = min(self.get_position(run_id)[0], _get_last_update(after, limit))
            return read_columns(self._lineage, run_id, key_list, min(after, through), through)

        return self._damage.read_with_repair(run_id, read)

    def read_histograms(self, run_id: str, update: int) -> Histograms:
        def read() -> Histograms:
            rows = self._lineage.select(run_id, "data FROM histograms", update - 1, update)
            return serialization.decode_histograms(rows[0][0] if rows else _NO_HISTOGRAMS)

        return self._damage.read_with_repair(run_id, read)

    def read_fingerprints(self, run_id: str, after: int, through: int) -> dict[int, str]:
        return dict(self._lineage.select(run_id, "n, fingerprint FROM records", after, through))

    def _select(
        self, run_id: str, after: int, through: int, all_histograms: bool
    ) -> tuple[list["RecordRow"], dict[int, bytes]]:
        """Returns the rows, and the compressed histograms of all of them or of the last."""
        from ppo_server.storage.columns import select_records

        with self._database.transaction():
            after, through = max(after, 0), min(through, self.get_position(run_id)[0])
            rows = select_records(self._lineage, run_id, after, through) if after < through else []
            has_labels = all(serialization.has_readable_labels(*row[1:3]) for row in rows)
            if len(rows) < through - after or not has_labels:
                raise ValueError(f"Run {run_id!r} has damaged rows through update {through}.")
            last = after + len(rows)
            first = after if all_histograms else max(last - 1, after)
            stored = self._lineage.select(run_id, "n, data FROM histograms", first, last)
            if (missing_count := last - first - len(stored)) and (
                self._damage.has_histograms(run_id)
                and missing_count > self._damage.count_lost_histograms(run_id, first, last)
            ):
                raise ValueError(f"Run {run_id!r} lacks histograms through update {last}.")
        return rows, dict.fromkeys(range(first + 1, last + 1), _NO_HISTOGRAMS) | dict(stored)


def _get_last_update(after: int, limit: int | None) -> int:
    return OPEN_END if limit is None else after + limit
