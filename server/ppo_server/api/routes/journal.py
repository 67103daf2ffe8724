"""A run's journal, a page at a time."""

from typing import Annotated

from fastapi import APIRouter, Query

from ppo_core.spec.journal import JournalEntry
from ppo_server.api.services import ServicesDep
from ppo_server.limits import MAX_PAGE
from ppo_server.schemas.base import UpdateNumber

router = APIRouter(prefix="/api", tags=["runs"])


@router.get("/runs/{run_id}/journal")
async def list_journal_entries(
    run_id: str,
    services: ServicesDep,
    after: UpdateNumber = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 500,
) -> list[JournalEntry]:
    """A page of the entries whose `from_update` is past `after`. It is empty at the end."""
    journal = services.runs.get_run(run_id).journal
    start = journal.count_through(after)
    return journal[start : start + limit]
