"""The store as a whole: its state, and a consistent copy of it."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from ppo_server.api.services import ServicesDep
from ppo_server.errors import ReadOnlyStoreError
from ppo_server.schemas.base import ResponseModel

CHUNK_BYTES = 2**20
SQLITE_MEDIA_TYPE = "application/vnd.sqlite3"

router = APIRouter(prefix="/api", tags=["storage"])


class StorageStatus(ResponseModel):
    notice: str | None
    """Says that the data directory is read-only, or was damaged, deleted or replaced."""


@router.get("/storage")
async def get_storage_status(services: ServicesDep) -> StorageStatus:
    database = services.store.database
    reason = database.read_only_reason
    notices = (
        services.storage_notice,
        database.rebuild_notice,
        reason and ReadOnlyStoreError(reason),
    )
    return StorageStatus(notice=" ".join(str(notice) for notice in notices if notice) or None)


@router.get(
    "/backup",
    response_class=StreamingResponse,
    responses={200: {"content": {SQLITE_MEDIA_TYPE: {}}}},
)
async def download_backup(services: ServicesDep) -> StreamingResponse:
    """A consistent copy of `runs.sqlite`, with every update stored so far. Training continues."""
    with ExitStack() as on_failure:
        directory = on_failure.enter_context(TemporaryDirectory(prefix="pposcope-backup-"))
        path = Path(directory, "runs.sqlite")
        await asyncio.to_thread(services.store.database.write_backup, path)
        cleanup = on_failure.pop_all()

    def read_chunks() -> Iterator[bytes]:
        with cleanup, path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    headers = {
        "Content-Disposition": f'attachment; filename="{path.name}"',
        "Content-Length": str(path.stat().st_size),
    }
    return StreamingResponse(read_chunks(), media_type=SQLITE_MEDIA_TYPE, headers=headers)
