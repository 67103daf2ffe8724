"""One open database, with a repository for each kind of stored object."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ppo_server.storage.chart_layout_repository import ChartLayoutRepository
from ppo_server.storage.checkpoint_repository import CheckpointRepository
from ppo_server.storage.code_repository import CodeRepository
from ppo_server.storage.damage_repository import DamageRepository
from ppo_server.storage.database import Database
from ppo_server.storage.detail_repository import DetailRepository
from ppo_server.storage.lineage import Lineage
from ppo_server.storage.record_repository import RecordRepository
from ppo_server.storage.run_repository import RunRepository
from ppo_server.storage.store_repair import repair_store
from ppo_server.storage.summary_repository import SummaryRepository
from ppo_server.storage.sweep_repository import SweepRepository

if TYPE_CHECKING:
    from ppo_server.storage.history_repository import HistoryRepository


class Store:
    """Any thread may read. A method given an unknown run id raises RunNotFoundError."""

    def __init__(self, path: Path) -> None:
        """Opens the SQLite file at `path`, creating or migrating it as needed.

        Raises:
            StartError: The file is not a whole store, has a newer format, or cannot be migrated.
        """
        self.database = database = Database(path, repair_store)
        lineage = Lineage(database)
        self._damage = damage = DamageRepository(database, lineage)
        self.records = RecordRepository(database, lineage, damage)
        self.runs = RunRepository(database, lineage, self.records, damage)
        self._database, self._lineage = database, lineage
        self.checkpoints = CheckpointRepository(database, lineage, damage)
        self.details = DetailRepository(database, lineage)
        self.code = CodeRepository(database)
        self.summaries = SummaryRepository(database)
        self.sweeps = SweepRepository(database)
        self.chart_layouts = ChartLayoutRepository(database)
        self.transaction = database.transaction
        self.close = database.close

    @cached_property
    def histories(self) -> "HistoryRepository":
        # Imported here so that listing runs does not load numpy.
        from ppo_server.storage.history_repository import HistoryRepository

        return HistoryRepository(self._database, self._lineage, self.records, self._damage)
