"""Stores the spool files that scripts left in the data directory."""

import asyncio
import logging
from contextlib import closing, suppress
from pathlib import Path

from pydantic import TypeAdapter

from ppo_server.errors import LimitExceededError, RequestError, StorageError
from ppo_server.runs.attached.attached_driver import AttachedDriver
from ppo_server.schemas.attached import Event
from pposcope.spool import Spool, SpoolLockedError, encode_batch, list_spool_paths

SCAN_INTERVAL_SECONDS = 1.0


class SpoolAdopter:
    def __init__(self, driver: AttachedDriver, spool_directory: Path) -> None:
        self._driver = driver
        self._spool_directory = spool_directory

    async def scan_forever(self) -> None:
        while True:
            await asyncio.sleep(SCAN_INTERVAL_SECONDS)
            await self.scan()

    async def scan(self) -> None:
        """Adopts each unlocked file. A locked one proves that its script is alive."""
        for path in list_spool_paths(self._spool_directory):
            # A file that cannot be stored now is tried again by the next scan.
            with suppress(OSError, StorageError, LimitExceededError):
                try:
                    spool = Spool(path)
                except SpoolLockedError:
                    self._driver.note_contact(path.stem)
                    continue
                with closing(spool):
                    await self._adopt(spool)

    async def _adopt(self, spool: Spool) -> None:
        adapter = TypeAdapter(list[Event])
        if not spool.read_batch() and not self._driver.has_run(spool.run_id):
            spool.delete()
            return
        try:
            for batch in spool.drain():
                self._driver.handle_events(spool.run_id, adapter.validate_json(encode_batch(batch)))
                await asyncio.sleep(0)
        except (StorageError, LimitExceededError):
            raise
        except (ValueError, RequestError) as error:
            message = "Cannot read all of %s, which is kept: %.500s"
            logging.getLogger(__name__).warning(message, spool.reject(), error)
