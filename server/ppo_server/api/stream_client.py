"""One websocket client: a cursor into the store for each run that it watches.

Nothing is queued for it. When it is slow, its next message simply holds more.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

import orjson

from ppo_server.runs.feed import Subscription
from ppo_server.runs.service import RunService
from ppo_server.schemas.stream import Watch
from ppo_server.storage.store import Store

RECORDS_PER_MESSAGE = 500
SEND_INTERVAL_SECONDS = 0.004
"""Between two sends, per connected client, so that many cost no more than a few."""
PROGRESS_INTERVAL_SECONDS = 0.25


class StreamClient:
    def __init__(
        self,
        store: Store,
        runs: RunService,
        subscription: Subscription,
        send: Callable[[str], Awaitable[None]],
    ) -> None:
        self._store = store
        self._runs = runs
        self._subscription = subscription
        self._send = send
        self._cursors: dict[str, int] = {}
        self._revisions: dict[str, int] = {}
        self._progress_due = 0.0

    def set_watched_runs(self, watch: Watch) -> None:
        self._cursors = {
            run_id: max(after, self._cursors.get(run_id, 0))
            for run_id, after in watch.after.items()
        }
        self._subscription.wakeup.set()

    async def send_forever(self, compact: bool) -> None:
        """With `compact`, the first message is a `RunPatchesMessage`."""
        if compact:
            message = {"type": "run_patches", "patches": await self._runs.encode_patches()}
            await self._send(orjson.dumps(message).decode())
        else:
            await self._send_runs({run.id for run in self._runs.registry}, complete=True)
        loop = asyncio.get_running_loop()
        while True:
            await self._subscription.wakeup.wait()
            self._subscription.wakeup.clear()
            for run_id in list(self._cursors):
                await self._send_records(run_id)
            changed, self._subscription.changed = self._subscription.changed, set()
            if self._subscription.progressed and loop.time() >= self._progress_due:
                changed |= self._subscription.progressed
                self._subscription.progressed = set()
                self._progress_due = loop.time() + PROGRESS_INTERVAL_SECONDS
                loop.call_later(
                    PROGRESS_INTERVAL_SECONDS + SEND_INTERVAL_SECONDS, self._subscription.wakeup.set
                )
            if changed:
                await self._send_runs(changed)
            await asyncio.sleep(SEND_INTERVAL_SECONDS * len(self._runs.registry.feed))

    async def _send_records(self, run_id: str) -> None:
        after = self._cursors.get(run_id)
        if after is None or run_id not in self._runs:
            return
        run = self._runs.registry[run_id]
        if self._revisions.get(run_id, 0) != run.revision:
            self._revisions[run_id] = run.revision
            after = self._cursors[run_id] = min(after, max(run.update - 1, 0))
        if after >= run.update:
            return
        records = self._store.records.read_encoded(run_id, after, RECORDS_PER_MESSAGE, False)
        self._cursors[run_id] = records[-1]["update"]
        if records[-1]["update"] < run.update:
            self._subscription.wakeup.set()
        arrival_time = self._runs.registry.recorder.arrival_times.get(run_id) or time.time()
        message = {
            "type": "records",
            "run_id": run_id,
            "revision": run.revision,
            "records": records,
            "stored_at": arrival_time,
        }
        await self._send(orjson.dumps(message).decode())
        await asyncio.sleep(0)  # A send that does not block does not yield to the event loop.

    async def _send_runs(self, run_ids: set[str], complete: bool = False) -> None:
        """Sends a `RunsMessage`."""
        deleted = {run_id for run_id in run_ids if run_id not in self._runs}
        ordered_ids = sorted(run_ids - deleted, key=lambda id: self._runs.registry[id].number)
        runs = self._runs.encode_runs(ordered_ids)
        message = {"type": "runs", "complete": complete, "runs": runs, "deleted": list(deleted)}
        await self._send(orjson.dumps(message).decode())
