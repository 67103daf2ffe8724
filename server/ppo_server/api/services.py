"""The objects that routes use. All of a server's state, caches included, is reachable from here."""

from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection, Request

from ppo_server.analysis.details import DetailLoader
from ppo_server.analysis.outcomes import OutcomeReader
from ppo_server.analysis.ratio_map import RatioMapReader
from ppo_server.analysis.series import SeriesReader
from ppo_server.analysis.table.rows import RowIndex
from ppo_server.api.pending_requests import PendingRequests
from ppo_server.exports.exporter import Exporter
from ppo_server.lessons.variance import VarianceLesson
from ppo_server.reports.report_writer import ReportWriter
from ppo_server.runs.history_importer import HistoryImporter
from ppo_server.runs.service import RunService
from ppo_server.storage.store import Store
from ppo_server.tuning.health_service import HealthService
from ppo_server.tuning.search.service import SearchService
from ppo_server.tuning.sweep_service import SweepService
from ppo_server.workers.job_pool import JobWorkerPool


class Services:
    def __init__(
        self,
        store: Store,
        runs: RunService,
        jobs: JobWorkerPool,
        data_path: Path,
        imports: Sequence[str],
    ) -> None:
        self.data_path = data_path
        self.imports = imports
        self.store = store
        self.storage_notice: str | None = None
        self.runs = runs
        self.jobs = jobs
        self.requests = PendingRequests(jobs)
        self.histories = HistoryImporter(store, runs.registry)
        self.series = SeriesReader(store)
        self.ratio_maps = RatioMapReader(store, self.series)
        self.outcomes = OutcomeReader(store)
        self.table_rows = RowIndex(store, runs)
        self.details = DetailLoader(runs, jobs)
        self.exporter = Exporter(store, runs, jobs)
        self.reports = ReportWriter(self.outcomes, self.series)
        self.variance_lesson = VarianceLesson(jobs)
        self.health = HealthService(store, runs)
        self.searches = SearchService(store, runs, jobs, self.outcomes)
        self.sweeps = SweepService(store, runs, self.series, self.searches)


async def _get_services(connection: HTTPConnection) -> AsyncIterator[Services]:
    """Every route that can run a job depends on this, and so has progress and can be cancelled."""
    services: Services = connection.app.state.services
    with (
        services.requests.track_request(connection)
        if isinstance(connection, Request)
        else nullcontext()
    ):
        yield services


ServicesDep = Annotated[Services, Depends(_get_services)]
