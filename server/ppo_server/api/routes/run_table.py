"""The runs table, edits of many runs, and a run's summary and reproduction."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from ppo_server.analysis.table.columns import list_columns
from ppo_server.analysis.table.query import build_table
from ppo_server.api.services import ServicesDep
from ppo_server.exports.reproduction import describe_reproduction
from ppo_server.schemas.run_table import BulkEdit, Reproduction, RunSummary, RunTable, TableQuery

router = APIRouter(prefix="/api", tags=["runs"])


@router.get("/run-table", response_model=RunTable)
async def get_run_table(query: Annotated[TableQuery, Query()], services: ServicesDep) -> Response:
    """A row for each run that matches the filter, with its settings and final values."""
    table = build_table(await services.table_rows.list_rows(query.project), query)
    return Response(table, media_type="application/json")


@router.patch("/runs", status_code=204)
async def edit_runs(body: BulkEdit, services: ServicesDep) -> None:
    """Moves or tags runs, all or none. Runs that have been deleted are skipped."""
    services.runs.edit_many(body)


@router.get("/runs/{run_id}/summary")
async def get_summary(run_id: str, services: ServicesDep) -> RunSummary:
    row = services.table_rows.get_summarized_row(run_id)
    final_values = [
        {"column": column.describe(is_default=False), "value": value}
        for column in list_columns([row]).values()
        if column.kind == "metric" and (value := column.get_value(row)) is not None
    ]
    versions = services.runs.registry[run_id].software_versions
    return RunSummary.model_validate({"final_values": final_values, "versions": versions})


@router.get("/runs/{run_id}/reproduction")
async def get_reproduction(run_id: str, services: ServicesDep) -> Reproduction:
    """The commands that train the run again. They hold local paths."""
    return describe_reproduction(services.runs, run_id, services.data_path, services.imports)
